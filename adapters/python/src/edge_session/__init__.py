"""Sessions from edge-session. The modules `django`, `flask` and `asgi` connect them to a framework."""

from .edge import Edge
from .errors import NotFromEdge, SessionError, Unreadable, Unstorable
from .memory import MemoryEdge
from .session import LoginKey, Session

__all__ = ["Edge", "LoginKey", "MemoryEdge", "NotFromEdge", "Session", "SessionError", "Unreadable", "Unstorable"]
