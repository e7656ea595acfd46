"""An ordinary Flask app with Flask's own cookie session. It knows nothing of the edge."""

import hmac
import os

from flask import Flask, abort, redirect, render_template_string, request, session
from werkzeug.wrappers import Response

app = Flask(__name__)
app.secret_key = os.environ["SECRET_KEY"]

PAGE = """<!doctype html><title>Flask</title>
{% if user %}
<p>Hello, {{ user }}</p>
<form method="post" action="/logout"><button>Log out</button></form>
{% else %}
<form method="post" action="/login" autocomplete="off">
<input name="user"><input name="password" type="password"><button>Log in</button>
</form>
{% endif %}
"""


@app.get("/")
def home() -> str:
    return render_template_string(PAGE, user=session.get("user"))


@app.post("/login")
def log_in() -> Response:
    if not hmac.compare_digest(request.form["password"].encode(), b"s3cret"):
        abort(403)
    session["user"] = request.form["user"]
    return redirect("/")


@app.post("/logout")
def log_out() -> Response:
    session.clear()
    return redirect("/")
