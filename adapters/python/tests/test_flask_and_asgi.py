from datetime import UTC, datetime
from uuid import uuid4

import flask
import flask_login
import pytest
from edge_session import Edge, LoginKey, MemoryEdge, Unstorable
from edge_session.asgi import SessionMiddleware
from edge_session.flask import EdgeSession
from fastapi import FastAPI, Request, WebSocket
from markupsafe import Markup
from starlette.authentication import requires
from starlette.responses import JSONResponse
from starlette.testclient import TestClient


class User(flask_login.UserMixin):
    def __init__(self, key):
        self.id = key


def flask_app(edge, login_key=None):
    app = flask.Flask(__name__)
    app.secret_key = "test"
    app.test_client_class = flask_login.FlaskLoginClient
    EdgeSession(app, edge, login_key)
    flask_login.LoginManager(app).user_loader(User)
    app.get("/")(lambda: [flask_login.current_user.get_id(), flask.session.user])
    return app


def test_flasks_test_client_logs_in_with_no_edge():
    app = flask_app(MemoryEdge(), LoginKey(to_name={"7": "alice"}.get, from_name={"alice": "7"}.get))
    assert app.test_client(user=User(7)).get("/").json == ["7", "alice"]


def test_flasks_own_types_are_read_back():
    values = {"t": (1, [2]), "b": b"\xff", "m": Markup("<b>"), "u": uuid4(), "d": datetime(2020, 1, 1, tzinfo=UTC)}
    client = flask_app(MemoryEdge()).test_client()
    with client.session_transaction() as session:
        session.update(values)
    with client.session_transaction() as session:
        assert dict(session) == values and isinstance(session["m"], Markup)


def test_an_old_remember_cookie_is_deleted_and_logs_nobody_in():
    app = flask_app(MemoryEdge())
    client = app.test_client()
    with app.app_context():
        client.set_cookie("remember_token", flask_login.encode_cookie("alice"))
    assert client.get("/").json == [None, None]
    assert client.get_cookie("remember_token") is None


def test_a_remembered_login_is_fresh_until_the_browser_closes():
    app = flask_app(MemoryEdge())
    app.add_url_rule("/login", "login", lambda: [flask_login.login_user(User("alice"), remember=True)])
    app.add_url_rule("/confirm", "confirm", lambda: [flask_login.confirm_login()])
    app.add_url_rule("/fresh", "fresh", lambda: [flask_login.current_user.id, flask_login.login_fresh()])
    client = app.test_client()
    for path in ["/login", "/confirm"]:
        client.get(path)
        assert client.get("/fresh").json == ["alice", True]
        client.delete_cookie("fresh_login")
        assert client.get("/fresh").json == ["alice", False]


def asgi_app(edge):
    app = FastAPI()
    app.add_middleware(SessionMiddleware, edge=edge, login_key=LoginKey("user"))

    @app.get("/admin")
    @requires("ROLE_ADMIN")
    async def admin(request: Request):
        return JSONResponse(request.session)

    @app.post("/user")
    async def change_user(request: Request, name: str | None = None):
        request.session["user"] = name
        return request.session.user

    @app.websocket("/socket")
    async def socket(websocket: WebSocket):
        await websocket.accept()
        with pytest.raises(Unstorable):
            websocket.session["cart"] = "mug"
        await websocket.send_json(websocket.session)

    return app


def test_starlette_sees_the_user_and_a_socket_only_reads():
    edge = MemoryEdge()
    client = TestClient(asgi_app(edge), cookies=edge.login("alice", ["ROLE_ADMIN"], {"cart": "tea"}))
    assert client.get("/admin").json() == {"cart": "tea", "user": "alice"}
    with client.websocket_connect("/socket") as socket:
        assert socket.receive_json() == {"cart": "tea", "user": "alice"}
    assert TestClient(asgi_app(edge), cookies=edge.login("bob")).get("/admin").status_code == 403


def test_an_apps_own_login_key_logs_in_and_out():
    client = TestClient(asgi_app(Edge("http://127.0.0.1:3000", insecure_trust_any_caller=True)))
    assert client.post("/user?name=alice").headers["edge-session-update"] == '{"login":{"user":"alice","roles":[]}}'
    response = client.post("/user", headers={"edge-session": '{"handle":"h","user":"alice"}'})
    assert response.headers["edge-session-update"] == '{"logout":true}'
