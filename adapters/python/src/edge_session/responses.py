"""What every framework's responses have in common."""

import logging

from .errors import NotFromEdge, SessionError

logger = logging.getLogger("edge_session")


def refusal(error: SessionError) -> tuple[int, str]:
    """Logs why a request's session could not be opened, and gives the status and text to answer with."""
    logger.warning("Refused a request: %s", error)
    if isinstance(error, NotFromEdge):
        return 403, "This request did not come through the edge.\n"
    return 503, "The session is unavailable.\n"


def private(cache_control: str) -> str:
    """A cache between the app and the edge must not replay one user's update to another."""
    directives = [directive.strip() for directive in cache_control.split(",")]
    kept = [one for one in directives if one and one.lower().partition("=")[0] not in ("public", "private", "s-maxage")]
    return ", ".join(["private", *kept])
