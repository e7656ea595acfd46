"""Where the edge is, and how a request proves that it came from there."""

import base64
import hmac
import http.client
import json
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

from .errors import NotFromEdge, Unreadable
from .state import State

HeaderReader = Callable[[str], str | None]


class Edge:
    """The edge in front of this app.

    url: where this app reaches the edge, to fetch large attributes and public keys.
    secret: the edge's `origin_secret`, which every request must then carry.
    audience: this app's `origin` in the edge's settings. Every request must then be signed for it.
    insecure_trust_any_caller: check neither. Only for an app that nothing but the edge can reach.
    open_paths: paths that anyone may ask for, such as a health check. They get an empty, read-only session.
    timeout: how many seconds a call to the edge may stall.
    """

    def __init__(
        self,
        url: str,
        *,
        secret: str | None = None,
        audience: str | None = None,
        insecure_trust_any_caller: bool = False,
        open_paths: Iterable[str] = (),
        timeout: float = 5,
    ) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("url must be the edge's address, such as http://127.0.0.1:3000")
        # A secret that was read from a file often ends in a newline, which no header can.
        self._secret = (secret or "").strip().encode()
        if not self._secret and not audience and insecure_trust_any_caller is not True:
            raise ValueError("give secret or audience, or else insecure_trust_any_caller=True")
        self._open_paths = frozenset([open_paths] if isinstance(open_paths, str) else open_paths)
        self._timeout = timeout
        self._verify: Callable[[str], dict[str, Any]] | None = None
        if audience:
            from .signature import Verifier

            self._verify = Verifier(audience, lambda: self._get("jwks.json", "keys", {})).verify

    @property
    def may_block(self) -> bool:
        """Whether `open` may call the edge."""
        return self._verify is not None

    def open(self, header: HeaderReader, path: str) -> State:
        """Reads a request's session. `header` takes a name in lower case, and gives its value as Latin-1."""
        try:
            return State(self._context(header), self._fetch)
        except NotFromEdge:
            if path not in self._open_paths:
                raise
        state = State({}, self._fetch)
        state.is_closed = True
        return state

    def response_header(self, state: State) -> tuple[str, str] | None:
        """The header that stores the request's changes, if it made any."""
        update = state.header()
        return ("Edge-Session-Update", update) if update else None

    def _context(self, header: HeaderReader) -> dict[str, Any]:
        sent = (header("edge-session-secret") or "").encode("latin-1", errors="replace")
        if self._secret and not hmac.compare_digest(sent, self._secret):
            raise NotFromEdge("Edge-Session-Secret is missing or wrong")
        text = header("edge-session") or "{}"
        if self._verify:
            return self._verify(text)
        try:
            # An edge that signs for other origins may sign for this one too.
            is_plain = text.startswith("{")
            context = json.loads(text if is_plain else base64.urlsafe_b64decode(text.split(".")[1] + "=="))
        except (ValueError, IndexError, RecursionError):
            context = None
        if not isinstance(context, dict):
            raise NotFromEdge("Edge-Session is malformed")
        return context

    def _fetch(self, link: str) -> dict[str, Any]:
        return self._get("session", "data", {"Authorization": f"Bearer {link}"})

    def _get(self, path: str, member: str, headers: dict[str, str]) -> dict[str, Any]:
        # http.client follows no redirect and uses no proxy, so the link goes to the edge alone.
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        connection = connect(self._url.netloc, timeout=self._timeout)
        target = f"{self._url.path.rstrip('/')}/.edge-session/{path}"
        try:
            connection.request("GET", target, headers=headers)
            response = connection.getresponse()
            if response.status != 200:
                raise Unreadable(f"the edge answered GET {target} with {response.status}")
            answer = json.load(response)
            if not isinstance(answer, dict) or member not in answer:
                raise Unreadable(f"the edge's answer to GET {target} has no {member}")
            return answer
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Unreadable(f"GET {target} at the edge failed: {error}") from None
        finally:
            connection.close()
