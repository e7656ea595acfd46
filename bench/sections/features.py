"""What a feature costs the read that uses it, and the read that does not."""

import subprocess

from .. import hosts
from ..clones import Template
from ..load import Load
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import Rig, ensure
from ..rounds import Row, measure, show
from ..store import Store
from ..web import Client

ROUTES = """
[[route]]
prefix = "/account"
require = "login"
csrf = true

[[route]]
prefix = "/admin"
require_roles = ["ROLE_ADMIN"]
login_url = "/login"

[[route]]
prefix = "/legacy"
vault = ["*"]

[[route]]
prefix = "/reports"
user_header = "X-User"
roles_header = "X-Roles"
"""


def run(rig: Rig, report: Report) -> None:
    origin, store = Origin(rig), Store(rig)
    generate = ["openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"]
    key = subprocess.check_output(generate, text=True)
    plain = hosts.wasm(rig, origin, store.url, config=hosts.NO_TOUCHES)
    signing = hosts.wasm(rig, origin, store.url, config=hosts.NO_TOUCHES, signing_key=key)
    routing = hosts.wasm(rig, origin, store.url, config=hosts.NO_TOUCHES + ROUTES)
    cookies = Template(plain, store, DATA).clone(rig.options.sessions)
    with Client(signing) as client:
        token = client.ask("GET", "/echo", {"Cookie": cookies[0]}).body
        ensure(token.startswith(b"eyJ") and token.count(b".") == 2, "the origin did not get a JWT")
    with Client(routing) as client:
        client.ask("GET", "/account", status=401)

    edges = {"read": plain, "read, signed with ES256": signing, "read, beside routes with features": routing}
    rows = [Row(name, Load(edge, "/read", cookies), [store], writes=False) for name, edge in edges.items()]
    measure(rig, origin, rows)
    report.text("No touches fall due. In the last row, other routes have guards, a vault and `user_header`.")
    show(report, rows, rows[0])
