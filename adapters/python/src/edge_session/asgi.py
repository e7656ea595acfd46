"""ASGI middleware in place of Starlette's SessionMiddleware, for Starlette and FastAPI."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import Any

from .edge import Edge
from .errors import SessionError
from .responses import private, refusal
from .session import LoginKey, Session

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]


@dataclass(frozen=True)
class Visitor:
    """Serves as Starlette's `request.user` and `request.auth`."""

    session: Session

    @property
    def is_authenticated(self) -> bool:
        self.session.mark_accessed()
        return self.session.state.is_authenticated

    @property
    def identity(self) -> str:
        self.session.mark_accessed()
        return self.session.user or ""

    @property
    def display_name(self) -> str:
        return self.identity

    @property
    def scopes(self) -> list[str]:
        return ["authenticated", *self.session.roles] if self.is_authenticated else []


class SessionMiddleware:
    """Provides `request.session`. A WebSocket can read its session, and can't change it."""

    def __init__(self, app: App, edge: Edge, login_key: LoginKey | None = None) -> None:
        self.app = app
        self.edge = edge
        self.login_key = login_key

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        try:
            session = await self._open(scope)
        except SessionError as error:
            return await _refuse(scope, send, error)
        scope["session"] = session
        scope.setdefault("user", Visitor(session))
        scope.setdefault("auth", Visitor(session))
        if scope["type"] == "websocket":
            session.state.is_closed = True
        has_failed = False

        async def send_with_update(message: Message) -> None:
            nonlocal has_failed
            if has_failed:
                return await send(message)
            has_failed = True
            if message["type"] == "http.response.start":
                message = {**message, "headers": self._close(session, list(message.get("headers", ())))}
            elif message["type"] == "http.response.body" and not message.get("more_body"):
                session.flush()
            has_failed = False
            await send(message)

        await self.app(scope, receive, send_with_update)
        # A background task or a WebSocket may have edited a value in place.
        if session.state.is_closed and not has_failed:
            session.flush()

    async def _open(self, scope: Message) -> Session:
        headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in scope["headers"]}
        if self.edge.may_block:
            state = await asyncio.to_thread(self.edge.open, headers.get, scope["path"])
        else:
            state = self.edge.open(headers.get, scope["path"])
        # A dict's lookup can't be awaited, so fetching on first use would stall the event loop.
        if state.can_fetch:
            await asyncio.to_thread(state.fetch)
        return Session(state, self.login_key)

    def _close(self, session: Session, headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        session.flush_and_close()
        if session.accessed:
            headers.append((b"vary", b"Edge-Session"))
        if header := self.edge.response_header(session.state):
            caching = b",".join(value for name, value in headers if name.lower() == b"cache-control")
            headers = [(name, value) for name, value in headers if name.lower() != b"cache-control"]
            headers.append((b"cache-control", private(caching.decode("latin-1")).encode("latin-1")))
            headers.append((header[0].lower().encode(), header[1].encode()))
        return headers


async def _refuse(scope: Message, send: Send, error: SessionError) -> None:
    status, text = refusal(error)
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"text/plain")]})
    await send({"type": "http.response.body", "body": text.encode()})
