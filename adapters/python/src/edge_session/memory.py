"""Sessions with no edge in front."""

import json
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from .edge import Edge, HeaderReader
from .state import State


class MemoryEdge(Edge):
    """Takes the place of `Edge` in an app's tests. Sessions stay in this process and never expire."""

    def __init__(self, cookie_name: str = "sessionid") -> None:
        self.cookie_name = cookie_name
        self._contexts: dict[str, str] = {}

    def login(self, user: str, roles: Iterable[str] = (), data: Mapping[str, Any] | None = None) -> dict[str, str]:
        """Starts a session of that user, and returns its cookie for a test client."""
        state = self.load(None)
        state.login(user, roles)
        for name, value in (data or {}).items():
            state.set(name, value)
        return {self.cookie_name: self.store(state) or ""}

    @property
    def may_block(self) -> bool:
        return False

    def open(self, header: HeaderReader, path: str) -> State:
        pairs = (pair.strip().partition("=") for pair in (header("cookie") or "").split(";"))
        return self.load(next((value for name, _, value in pairs if name == self.cookie_name), None))

    def response_header(self, state: State) -> tuple[str, str] | None:
        if not state.header():
            return None
        session_id = self.store(state)
        ending = "" if session_id else "; Max-Age=0"
        return "Set-Cookie", f"{self.cookie_name}={session_id or ''}; Path=/; HttpOnly; SameSite=Lax{ending}"

    def load(self, session_id: str | None) -> State:
        return State(json.loads(self._contexts.get(session_id or "", "{}")), self._fetch)

    def store(self, state: State) -> str | None:
        """Returns the session's id, which is also its handle here, or None if no session is left."""
        self._contexts.pop(state.context.get("handle", ""), None)
        if not (state.handle or state.user or state.data):
            return None
        needs_new_id = state.is_sending("login") or state.is_sending("rotate")
        session_id = state.handle if state.handle and not needs_new_id else secrets.token_hex(16)
        context = {"handle": session_id, "user": state.user, "roles": state.roles, "data": state.data}
        self._contexts[session_id] = json.dumps(context)
        return session_id
