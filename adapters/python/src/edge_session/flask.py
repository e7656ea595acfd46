"""Flask's session interface, under which Flask-Login's login and logout are the edge's."""

import json
import secrets
from collections.abc import Iterable
from typing import Any

from flask import Flask, Request, Response
from flask import request as current_request
from flask.json.provider import DefaultJSONProvider
from flask.sessions import SessionInterface, SessionMixin, session_json_serializer

from .edge import Edge
from .errors import SessionError
from .memory import MemoryEdge
from .responses import checked, private, refusal
from .session import PRIVATE_PREFIX, LoginKey, Session
from .state import State

REFUSAL = "edge_session.refusal"
# A remembered login is fresh only until the browser closes, which ends a cookie that matches this record.
FRESH_COOKIE = "fresh_login"
FRESH_RECORD = PRIVATE_PREFIX + "flask.fresh"


class FlaskSession(Session, SessionMixin):
    """Flask-Login's remember cookie would undo a revocation, so the edge's `remember` takes its place."""

    local_keys = frozenset({"_remember"})
    is_saved = False
    modified = False
    fresh_token: str | None = None

    def __init__(self, state: State, login_key: LoginKey | None, app: Flask, request: Request) -> None:
        super().__init__(state, login_key)
        self.new = state.handle is None
        self._lifetime = app.permanent_session_lifetime
        self._has_logged_in = False
        self._has_remember_cookie = False
        if manager := getattr(app, "login_manager", None):
            self._has_remember_cookie = app.config.get("REMEMBER_COOKIE_NAME", "remember_token") in request.cookies
            self._drop_remember_cookie()
            if self.get("_fresh") and state.get(FRESH_RECORD) not in (None, request.cookies.get(FRESH_COOKIE)):
                dict.__setitem__(self, "_fresh", False)
            if state.user is not None and "_id" not in self:
                # Without this mark, Flask-Login's session protection takes another app's login for a theft.
                dict.__setitem__(self, "_id", manager._session_identifier_generator())
                if state.handle is None or state.context.get("read_only"):
                    # A bearer token has no session to store it in, and a gateway would drop it.
                    self.local_keys |= {"_id"}

    def encode(self, value: Any) -> Any:
        return json.loads(json.dumps(session_json_serializer.tag(value), default=DefaultJSONProvider.default))

    def decode(self, value: Any) -> Any:
        return json.loads(json.dumps(value), object_hook=session_json_serializer.untag)

    def login(self, user: str, roles: Iterable[str] | None = None) -> None:
        super().login(user, roles)
        self._has_logged_in = True
        self._drop_remember_cookie()

    def logout(self) -> None:
        super().logout()
        self.modified = True
        self._drop_remember_cookie()

    def __setitem__(self, name: str, value: Any) -> None:
        if name == "_remember" and value == "set":
            # REMEMBER_COOKIE_REFRESH_EACH_REQUEST asks for this on every request.
            if self._has_logged_in:
                self.remember()
                self._renew_fresh_token()
            return
        if name == "_fresh" and value and self.state.has(FRESH_RECORD):
            self._renew_fresh_token()
        if name == "_remember_seconds":
            self.set_timeout(value)
        if name == "_permanent" and value and not self.permanent:
            self.remember()
            self.set_timeout(self._lifetime.total_seconds())
        super().__setitem__(name, value)
        self.modified = True

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self.modified = True

    def _renew_fresh_token(self) -> None:
        self.fresh_token = secrets.token_urlsafe(16)
        self.state.set(FRESH_RECORD, self.fresh_token)

    def _drop_remember_cookie(self) -> None:
        if self._has_remember_cookie and not self.state.is_closed:
            dict.__setitem__(self, "_remember", "clear")


class EdgeSession(SessionInterface):
    """The extension: `EdgeSession(app, edge)`, or `EdgeSession(edge=edge).init_app(app)`."""

    def __init__(self, app: Flask | None = None, edge: Edge | None = None, login_key: LoginKey | None = None) -> None:
        if edge is None:
            raise TypeError("EdgeSession needs an Edge")
        self.edge = edge
        self.login_key = login_key or LoginKey()
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask) -> None:
        app.session_interface = self
        # An exception in `open_session` would be a 500, so the refusal waits for the first hook.
        app.before_request_funcs.setdefault(None, []).insert(0, _refuse_stranger)

    def open_session(self, app: Flask, request: Request) -> FlaskSession:
        try:
            state = self.edge.open(request.headers.get, request.path)
        except SessionError as error:
            request.environ[REFUSAL] = error
            state = State({}, lambda _link: {})
        session = FlaskSession(state, self.login_key, app, request)
        # A stranger is shown no update, whatever the app's hooks change.
        session.is_saved = REFUSAL in request.environ
        return session

    def save_session(self, app: Flask, session: SessionMixin, response: Response) -> None:
        assert isinstance(session, FlaskSession)
        if session.accessed:
            response.vary.add("Edge-Session")
        # Flask calls this again for its error page if the first call raises.
        if session.is_saved:
            return
        session.is_saved = True
        session.flush_and_close()
        if header := self.edge.response_header(session.state):
            response.headers.add(*header)
            response.headers["Cache-Control"] = private(",".join(response.headers.getlist("Cache-Control")))
        if session.fresh_token:
            secure = self.get_cookie_secure(app)
            response.set_cookie(FRESH_COOKIE, session.fresh_token, secure=secure, httponly=True, samesite="Lax")
        if response.is_streamed and not response.direct_passthrough:
            if close := getattr(response.response, "close", None):
                response.call_on_close(close)
            response.response = checked(response.response, session)
        elif isinstance(self.edge, MemoryEdge):
            # A test calls get_flashed_messages, which changes the session, inside `with client:` after its request.
            session.state.is_closed = False


def _refuse_stranger() -> Response | None:
    if error := current_request.environ.get(REFUSAL):
        status, text = refusal(error)
        return Response(text, status, mimetype="text/plain")
    return None
