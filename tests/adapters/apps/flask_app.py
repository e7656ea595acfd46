from datetime import timedelta

import flask_login
from common import EDGE, late, run
from edge_session.flask import EdgeSession
from flask import Flask, Response, flash, get_flashed_messages, request, session, stream_with_context

app = Flask(__name__)
app.secret_key = "for Flask-Login's own cookie"
EdgeSession(app, EDGE)
manager = flask_login.LoginManager(app)
manager.session_protection = "strong"


class User(flask_login.UserMixin):
    def __init__(self, name):
        self.id = name


manager.user_loader(lambda name: None if name.startswith("unknown") else User(name))


def remember(seconds):
    flask_login.login_user(User(flask_login.current_user.id), remember=True, duration=timedelta(seconds=seconds))


@app.post("/run")
def steps():
    own = {
        "register": lambda name: None,
        "login": lambda name: flask_login.login_user(User(name)) and None,
        "logout": lambda: flask_login.logout_user() and None,
        "user": lambda: flask_login.current_user.get_id(),
        "flash": flash,
        "flashes": get_flashed_messages,
        "remember": remember,
    }
    return run(request.json, session, session, **own)


@app.get("/late")
def stream():
    return Response(stream_with_context(late(session, "nested" in request.args)))


@app.get("/health")
def health():
    return flask_login.current_user.get_id() or "ok"
