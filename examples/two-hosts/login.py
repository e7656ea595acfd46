"""The one login. It redirects to `/`, and the edge sends the user on to the tool that they came from."""

import json
import os
from hmac import compare_digest

from flask import Flask, redirect, render_template_string, request
from werkzeug import Response

app = Flask(__name__)

FORM = """<!doctype html><title>Log in</title>
<form method="post" action="/login" autocomplete="off">
  <label>Name <input name="user" required></label>
  <label>Password <input name="password" type="password" required></label>
  <button>Log in</button>
</form>"""
HOME = """<!doctype html><title>Tools</title>
<p>You are logged in as {{ user }}.</p>
<form method="post" action="/logout"><button>Log out</button></form>"""


def home_with(update: dict[str, object]) -> Response:
    response = redirect("/", 303)
    response.headers["Edge-Session-Update"] = json.dumps(update)
    return response


@app.get("/")
@app.get("/login")
def home() -> str:
    user = json.loads(request.headers.get("Edge-Session", "{}")).get("user")
    return render_template_string(HOME if user else FORM, user=user)


@app.post("/login")
def log_in() -> Response | tuple[str, int]:
    if not compare_digest(request.form["password"].encode(), os.environ["PASSWORD"].encode()):
        return FORM, 403
    return home_with({"login": {"user": request.form["user"], "roles": ["ROLE_STAFF"]}})


@app.post("/logout")
def log_out() -> Response:
    return home_with({"logout": True})
