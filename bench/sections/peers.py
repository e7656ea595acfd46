"""The server and the components, beside the floor and four other ways to keep a session."""

from .. import contestants, hosts, nginx, touches
from ..clones import Template
from ..load import Load
from ..payload import DATA, compact
from ..provider import Provider
from ..report import Report, say
from ..rig import Rig
from ..rounds import Row, measure, ratio, show
from ..store import Store

# The server's row, the peer's row, and the least ratio that is aimed for.
TARGETS = [
    ("server: read", "nginx: read", 1.05),
    ("server: busy read", "nginx: read", 1.3),
    ("server: read", "oauth2-proxy: read", 3.8),
    ("server: write", "express: write", 3.5),
    ("server: login", "express: login", 2),
]
MEMORY_TARGET = 40


def ours(rig: Rig, origin: nginx.Origin, host: str) -> list[Row]:
    store = Store(rig)
    edge = hosts.BOTH[host](rig, origin, store.url)
    template = Template(edge, store, DATA)
    cookies = template.clone(rig.options.sessions)
    logins = Load(edge, "/login", template.clone(rig.options.logins), renews=True)
    provider, guarded_store = Provider(rig), Store(rig)
    guard = hosts.BOTH[host](rig, origin, guarded_store.url, **provider.variables())
    signed_on = Template(guard, guarded_store, DATA, login=provider.log_in(guard)[0]).clone(rig.options.sessions)
    return [
        # The server's own sweep may write to Redis at any time.
        Row(f"{host}: no cookie", Load(edge, "/open"), [store], writes=None if host == "server" else False),
        touches.steady(f"{host}: read", Load(edge, "/read", cookies), store),
        touches.busy(f"{host}: busy read", edge, store, cookies),
        touches.steady(f"{host}: guarded read", Load(guard, "/read", signed_on), guarded_store),
        touches.steady(f"{host}: write", Load(edge, "/write", cookies), store, writes=True),
        touches.steady(f"{host}: login", logins, store, writes=True),
    ]


def without_session_logic(rig: Rig, origin: nginx.Origin) -> list[Row]:
    """These fetch one of our sessions, and do nothing with it."""
    store, rows = Store(rig), []
    cookies = Template(hosts.native(rig, origin, store.url, "--no-reaper"), store, DATA).clone(rig.options.sessions)
    if "floor" in rig.options.only:
        floor = hosts.floor(rig, origin, store.url)
        rows.append(Row("floor: read", Load(floor, "/open", cookies), [store], writes=False))
    if "nginx" in rig.options.only:
        proxy = nginx.start(rig, "proxy.conf", "auto", origin=origin.server.port, redis=store.port)
        rows.append(Row("nginx: read", Load(proxy, "/open", cookies), [store], writes=False))
    return rows


def run(rig: Rig, report: Report) -> None:
    origin, only = nginx.Origin(rig), rig.options.only
    our_hosts = [host for host in hosts.BOTH if host in only]
    rows = [row for host in our_hosts for row in ours(rig, origin, host)]
    if {"floor", "nginx"} & set(only):
        rows += without_session_logic(rig, origin)
    others = {"oauth2-proxy": contestants.oauth2_proxy, "express": contestants.express, "spring": contestants.spring}
    for name in filter(only.__contains__, others):
        say(f"Starting {name}, and logging in")
        rows += others[name](rig, origin)
    measure(rig, origin, rows)

    named = {row.name: row for row in rows}
    base = next(row for row in rows if row.name.endswith(": read"))
    report.text(
        f"{rig.options.sessions:,} sessions, each with a user, roles and {len(compact(DATA))} bytes of data as JSON. "
        f'{base.load.connections} connections. Ratios are to "{base.name}".'
    )
    show(report, rows, base)
    for host in our_hosts:
        report.text(touches.explain(named[f"{host}: read"], named[f"{host}: busy read"]))
    if "server" not in only:
        return
    for mine, theirs, target in TARGETS:
        if theirs in named:
            report.at_least(f'"{mine}" against "{theirs}"', ratio(named[mine], named[theirs]), target)
    peak = max(max(row.all("memory")) for row in rows if row.name.startswith("server"))
    report.at_most("The server's memory, at its peak in any run", peak, MEMORY_TARGET, " MB")
