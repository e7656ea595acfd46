"""What a feature costs the read that uses it, and the read that does not."""

import subprocess

from .. import hosts
from ..clones import Template
from ..load import Load
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import Rig, ensure
from ..rounds import Row, measure, ratio, show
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
PROVIDER = 'provider = [{name = "unused", issuer = "http://127.0.0.1:9", client_id = "edge", allow = "anyone"}]\n'


def guarded_routes(count: int) -> str:
    """Half of them by host, and half by prefix."""
    by_host = 'host = "app{0}.example.com"\norigin = "http://app{0}.invalid"'
    places = (by_host.format(n) if n % 2 else f'prefix = "/app{n}"' for n in range(count - 1))
    return "".join(f'[[route]]\n{place}\nrequire = "login"\n' for place in ['prefix = "/read"', *places])


def on_components(rig: Rig, report: Report) -> None:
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


def on_server(rig: Rig, report: Report) -> None:
    origin, store = Origin(rig), Store(rig)
    variants = {
        "read": {},
        "read, with no metrics": {"admin_token": ""},
        "read, among 5 routes": {"config": hosts.NO_TOUCHES + guarded_routes(5)},
        "read, among 500 routes": {"config": hosts.NO_TOUCHES + guarded_routes(500)},
        "read, with a provider": {"config": PROVIDER + hosts.NO_TOUCHES, "encryption_key": "ab" * 32},
    }
    start = hosts.BOTH["server"]
    edges = {
        name: start(rig, origin, store.url, **{"config": hosts.NO_TOUCHES} | own) for name, own in variants.items()
    }
    cookies = Template(edges["read"], store, DATA).clone(rig.options.sessions)
    rows = [Row(name, Load(edge, "/read", cookies), [store]) for name, edge in edges.items()]
    measure(rig, origin, rows)
    report.text("The native server, which counts no metrics without an `admin_token`:")
    show(report, rows, rows[0])
    report.at_least("Read with metrics, against one without", ratio(rows[0], rows[1]), 0.97)
    report.at_least("Read among 500 routes, against 5", ratio(rows[3], rows[2]), 1 / 1.1)


def run(rig: Rig, report: Report) -> None:
    for part in (on_components, on_server):
        with Rig(rig.options) as own:
            part(own, report)
