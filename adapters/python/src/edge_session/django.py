"""Django's session engine and middleware. The setting EDGE_SESSION holds the `Edge`."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib import auth
from django.contrib.sessions import middleware
from django.contrib.sessions.backends.base import VALID_KEY_CHARS, SessionBase
from django.core.exceptions import ImproperlyConfigured
from django.http import FileResponse, HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.cache import patch_vary_headers
from django.utils.crypto import get_random_string
from django.utils.module_loading import import_string

from . import django_auth
from .edge import Edge
from .errors import SessionError
from .memory import MemoryEdge
from .responses import checked, checked_async, private, refusal
from .session import PRIVATE_PREFIX, Session
from .state import State

# Apps expect a session's key at once, but the edge gives a handle only when it has stored the session.
OWN_KEY = PRIVATE_PREFIX + "key"
EXPIRY = "_session_expiry"


def _edge() -> Edge:
    edge = getattr(settings, "EDGE_SESSION", None)
    if not isinstance(edge, Edge):
        raise ImproperlyConfigured('Set EDGE_SESSION = edge_session.Edge("http://…", secret=…).')
    return edge


class DjangoSession(Session):
    """The dict inside a SessionStore, and `request.session.edge`."""

    local_keys = frozenset(django_auth.KEYS)

    def __init__(self, state: State) -> None:
        self._serializer = import_string(settings.SESSION_SERIALIZER)()
        # The keys of django.contrib.auth as they were last read or written. Reading them may take a query.
        self._auth_keys: dict[str, str] | None = None
        self._is_logging_in = False
        self._has_new_expiry = False
        super().__init__(state)
        expiry = self.get(EXPIRY)
        if isinstance(expiry, str) and _seconds_left(expiry) <= 0:
            self.logout()

    def encode(self, value: Any) -> Any:
        return json.loads(self._serializer.dumps({"value": value}))["value"]

    def decode(self, value: Any) -> Any:
        return self._serializer.loads(json.dumps({"value": value}).encode())["value"]

    def prepare(self, name: str | None) -> None:
        if self._auth_keys is None and (name is None or name in self.local_keys):
            self._auth_keys = django_auth.read_keys(self.state)
            dict.update(self, self._auth_keys)
        super().prepare(name)

    def logout(self) -> None:
        super().logout()
        self._auth_keys = {}
        self._is_logging_in = self._has_new_expiry = False

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self._is_logging_in |= name == auth.SESSION_KEY
        self._has_new_expiry |= name == EXPIRY

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._has_new_expiry |= name == EXPIRY
        if name == auth.SESSION_KEY:
            self.logout()

    def flush(self) -> None:
        if not self.state.is_closed:
            self._flush_login()
            self._flush_expiry()
        super().flush()

    def _flush_login(self) -> None:
        keys = {key: value for key, value in dict.items(self) if key in self.local_keys}
        if self._is_logging_in:
            identity = django_auth.identify(keys)
            if identity is None:
                return self.logout()
            self.login(*identity)
        if auth.SESSION_KEY in keys and (self._is_logging_in or keys != self._auth_keys):
            django_auth.write_keys(self.state, keys)
            self._auth_keys = keys
        self._is_logging_in = False

    def _flush_expiry(self) -> None:
        if not self._has_new_expiry:
            return
        self._has_new_expiry = False
        expiry = self.get(EXPIRY)
        if expiry is None:
            self.set_timeout(settings.SESSION_COOKIE_AGE)
        elif expiry != 0:
            seconds = _seconds_left(expiry) if isinstance(expiry, str) else expiry
            if seconds <= 0:
                return self.logout()
            self.remember()
            self.set_timeout(seconds)


def _seconds_left(expiry: str) -> float:
    return datetime.fromisoformat(expiry).timestamp() - timezone.now().timestamp()


def _in_thread(name: str) -> Any:
    """The async twin of a method that may call the edge or the database."""

    async def twin(self: SessionBase, *args: Any, **kwargs: Any) -> Any:
        return await sync_to_async(getattr(self, name))(*args, **kwargs)

    return twin


class SessionStore(SessionBase):
    """A request's session. One that is opened by its key, as Django's test client does, needs a MemoryEdge."""

    def __init__(self, session_key: str | None = None, *, state: State | None = None) -> None:
        super().__init__(session_key)
        self.is_saved = False
        self._is_by_key = state is None
        self._id = session_key
        self._edge_session = DjangoSession(state or _memory().load(session_key))

    @property
    def edge(self) -> DjangoSession:
        """What Django's sessions lack: `user`, `roles`, `increment`, `append`, `merge` and more."""
        self.accessed = True
        return self._edge_session

    _session = edge

    async def _aget_session(self, no_load: bool = False) -> DjangoSession:
        return self.edge

    @property
    def session_key(self) -> str | None:
        """Names the session for its whole life. It is not the id in the cookie, and opens nothing."""
        state = self._edge_session.state
        if self._is_by_key:
            return self._id if state.handle else None
        key: str | None = state.get(OWN_KEY)
        return key or state.handle

    def is_empty(self) -> bool:
        return not self.session_key and not self._edge_session

    def clear(self) -> None:
        self.edge.logout()
        self.modified = True

    def flush(self) -> None:
        self.clear()
        self._store_by_key()

    def cycle_key(self) -> None:
        self.edge.rotate()
        self._ensure_key()
        self._store_by_key()

    def create(self) -> None:
        self.cycle_key()
        self.modified = True

    def save(self, must_create: bool = False) -> None:
        """Raises an error now if the changes can't be stored. They are stored when the response leaves."""
        self._ensure_key()
        self._edge_session.flush()
        self._edge_session.state.header()
        self.is_saved = True
        self._store_by_key()

    def load(self) -> dict[str, Any]:
        """The attributes as they are stored, without this request's changes."""
        return dict(DjangoSession(self._edge_session.state.as_received()))

    def exists(self, session_key: str | None) -> bool:
        if self._is_by_key:
            return _memory().load(session_key).handle is not None
        return session_key is not None and session_key == self.session_key

    def delete(self, session_key: str | None = None) -> None:
        if session_key is None or session_key == self.session_key:
            self.flush()
        elif self._is_by_key:
            SessionStore(session_key).flush()
        else:
            raise NotImplementedError("Another session is ended through the edge's API, or with revoke_others().")

    @classmethod
    def clear_expired(cls) -> None:
        """The edge does that by itself."""

    aget = _in_thread("get")
    aset = _in_thread("__setitem__")
    apop = _in_thread("pop")
    asetdefault = _in_thread("setdefault")
    aupdate = _in_thread("update")
    ahas_key = _in_thread("has_key")
    aflush = _in_thread("flush")
    acycle_key = _in_thread("cycle_key")

    async def akeys(self) -> Any:
        return (await sync_to_async(self.edge.copy)()).keys()

    async def avalues(self) -> Any:
        return (await sync_to_async(self.edge.copy)()).values()

    async def aitems(self) -> Any:
        return (await sync_to_async(self.edge.copy)()).items()

    def _ensure_key(self) -> None:
        state = self._edge_session.state
        if not (state.handle or state.has(OWN_KEY)):
            state.set(OWN_KEY, get_random_string(32, VALID_KEY_CHARS))

    def _store_by_key(self) -> None:
        if self._is_by_key:
            self._edge_session.flush()
            self._id = _memory().store(self._edge_session.state)
            self._edge_session = DjangoSession(_memory().load(self._id))

    # SessionBase's constructor assigns the key, and its other methods read it.
    _session_key = property(lambda self: self.session_key, lambda self, key: None)


def _memory() -> MemoryEdge:
    edge = _edge()
    if not isinstance(edge, MemoryEdge):
        raise ImproperlyConfigured("Only a request has a session. In tests, set EDGE_SESSION = MemoryEdge().")
    return edge


class SessionMiddleware(middleware.SessionMiddleware):
    """Takes the place of Django's own, from which it inherits because the admin checks for that."""

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        super().__init__(get_response)
        _edge()

    def process_request(self, request: HttpRequest) -> HttpResponse | None:  # type: ignore[override]
        try:
            request.session = SessionStore(state=_edge().open(request.headers.get, request.path))
        except SessionError as error:
            status, text = refusal(error)
            return HttpResponse(text, status=status, content_type="text/plain")
        return None

    def process_response(self, request: HttpRequest, response: Any) -> Any:
        store = getattr(request, "session", None)
        if not isinstance(store, SessionStore):
            return response
        # Django's cache must tell users apart even where the edge keeps the cookie from this app.
        if store.accessed:
            patch_vary_headers(response, ("Cookie", "Edge-Session"))
        session = store.edge
        # As in Django, a failed request's changes are dropped, unless the app has saved them itself.
        has_failed = response.status_code >= 500
        if has_failed:
            if not store.is_saved:
                session.state.keep_only_logout()
            session.state.is_closed = True
        else:
            session.flush_and_close()
        if header := _edge().response_header(session.state):
            _add_header(response, *header)
            response["Cache-Control"] = private(response.get("Cache-Control", ""))
        if isinstance(response, StreamingHttpResponse) and not isinstance(response, FileResponse) and not has_failed:
            check: Any = checked_async if response.is_async else checked
            response.streaming_content = check(response.streaming_content, session)
        return response


def _add_header(response: HttpResponse, name: str, value: str) -> None:
    if name == "Set-Cookie":
        response.cookies.load(value)
    else:
        response[name] = f"{response[name]},{value}" if name in response else value
