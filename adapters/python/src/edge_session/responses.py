"""What every framework's responses have in common."""

import logging
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from .errors import NotFromEdge, SessionError
from .session import Session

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


def checked(body: Iterable[Any], session: Session) -> Iterator[Any]:
    """Breaks off a streamed response if its generator has edited a value in place."""
    yield from body
    session.flush()


async def checked_async(body: AsyncIterator[bytes], session: Session) -> AsyncIterator[bytes]:
    async for chunk in body:
        yield chunk
    session.flush()
