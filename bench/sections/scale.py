"""More sessions, and larger ones."""

import json

from .. import hosts, payload
from ..clones import Template
from ..load import Load
from ..nginx import Origin
from ..report import Report
from ..rig import Rig, ensure
from ..rounds import Row, measure, ratio, show
from ..store import Store
from ..web import Client

# Two runs of the same work differ by about this much.
NO_SLOWER = 0.9
LISTED = 5


def reads(rig: Rig, origin: Origin, sessions: int, times: int) -> Row:
    store, data = Store(rig), payload.repeated(times)
    edge = hosts.wasm(rig, origin, store.url, config=hosts.NO_TOUCHES + "[context]\nmax_bytes = 20000\n")
    load = Load(edge, "/read", Template(edge, store, data).clone(sessions))
    return Row(f"read: {sessions:,} sessions of {len(data)} attributes", load, [store], writes=False)


def listing(rig: Rig, origin: Origin, sessions: int) -> Row:
    store, path = Store(rig), f"/.edge-session/users/{payload.user(0)}/sessions"
    edge = hosts.wasm(rig, origin, store.url, config=hosts.NO_TOUCHES)
    Template(edge, store, {}).grow_to(sessions - LISTED + 1)
    with Client(edge) as client:
        for _ in range(LISTED - 1):
            client.ask("GET", "/seed", payload.seed_headers(0, payload.DATA))
        listed = json.loads(client.ask("GET", path, hosts.AS_ADMIN).body)["sessions"]
    ensure(len(listed) == LISTED, f"the user has {LISTED} sessions, but {len(listed)} are listed")
    load = Load(edge, path, connections=1, headers=hosts.AS_ADMIN)
    return Row(f"list: among {sessions:,} sessions", load, [store], writes=False, forwards=False)


def run(rig: Rig, report: Report) -> None:
    options = rig.options
    # Each half has a rig of its own, so that their stores are never in memory together.
    with Rig(options) as half:
        origin = Origin(half)
        shapes = [(options.sessions, 1), (10 * options.sessions, 1), (options.sessions, 10)]
        base, many, large = rows = [reads(half, origin, *shape) for shape in shapes]
        measure(half, origin, rows)
    report.text("No touches fall due, since their share of the reads would grow with the number of sessions.")
    show(report, rows, base)
    report.at_least("Read with ten times the sessions (no slower)", ratio(many, base), NO_SLOWER)
    report.at_least("Read with ten times the attributes (linear)", ratio(large, base), 0.1)

    origin = Origin(rig)
    few, most = rows = [listing(rig, origin, sessions) for sessions in (1000, options.size(1_000_000, 5000))]
    measure(rig, origin, rows)
    report.text(f"One user's {LISTED} sessions, one request at a time. The other sessions hold a login and no data.")
    show(report, rows, few)
    report.at_least("A user's list in the larger store (no slower)", ratio(most, few), NO_SLOWER)
