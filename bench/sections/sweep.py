"""The sweep with a backlog and without, and what a session takes in Redis."""

import json
import time
from collections import Counter
from statistics import median

from .. import hosts
from ..clones import Template
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import Rig, ensure
from ..store import Store, counters
from ..web import Client

DUE = "spring:session:{edge}:due"
SLOW_MICROSECONDS = 200
IDLE_SWEEPS = 51


def sweep(client: Client) -> tuple[int, float]:
    """Sweeps until nothing is left. Gives the sessions ended and the seconds taken."""
    started, ended = time.perf_counter(), 0
    while True:
        reply = json.loads(client.ask("POST", "/.edge-session/sweep", hosts.AS_ADMIN).body)
        ended += reply["ended"]
        if reply["finished"]:
            return ended, time.perf_counter() - started


def backlog(rig: Rig, report: Report) -> None:
    count = rig.options.size(100_000, 2000)
    store = Store(rig, "--slowlog-log-slower-than", SLOW_MICROSECONDS, "--slowlog-max-len", 1_000_000)
    edge = hosts.wasm(rig, Origin(rig), store.url)
    Template(edge, store, DATA, expired=True).grow_to(count)
    store.call("SLOWLOG", "RESET")
    before = counters([store])
    with Client(edge) as client:
        ended, seconds = sweep(client)
    calls = [entry[2] / 1000 for entry in store.call("SLOWLOG", "GET", -1)]
    commands = (counters([store]) - before)["commands"]
    ensure(ended == count and not store.call("ZCARD", DUE), f"the sweep ended {ended} of {count} due sessions")
    ensure(calls, f"no call took {SLOW_MICROSECONDS} µs, so SLOWLOG can't name the slowest")

    report.text("A backlog of sessions that have just expired, drained by `POST /.edge-session/sweep`:")
    cells = [f"{count:,}", f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{commands / count:.1f}", f"{max(calls):.1f}"]
    columns = ["Due", "Seconds", "Sessions/s", "Redis commands a session", "Slowest Redis call, ms", "Calls over 10 ms"]
    report.table(columns, [[*cells, str(sum(call > 10 for call in calls))]])
    report.at_least("Sweep of a backlog", count / seconds, 5000, " sessions/s")
    report.at_most("Slowest Redis call in that sweep", max(calls), 10, " ms")


def idle(rig: Rig, report: Report) -> None:
    store, rows = Store(rig), []
    edge = hosts.wasm(rig, Origin(rig), store.url)
    template, most = Template(edge, store, {}), rig.options.size(1_000_000, 5000)
    for count in (most // 10, most):
        template.grow_to(count)
        with Client(edge) as client:
            # A store's first sweep looks further back than the later ones.
            sweep(client)
            before = counters([store])
            seconds = median(sweep(client)[1] for _ in range(IDLE_SWEEPS))
        commands = (counters([store]) - before)["commands"] / IDLE_SWEEPS
        ensure(store.call("ZCARD", DUE) == count, f"the ledger does not hold {count} live sessions")
        rows.append([f"{count:,}", f"{seconds * 1000:.2f}", f"{commands:.1f}"])
    report.text(f"With nothing due, over {IDLE_SWEEPS} sweeps. The sessions hold a login and no data.")
    report.table(["Live sessions", "Median ms", "Redis commands a sweep"], rows)


def footprint(rig: Rig, report: Report) -> None:
    store, count = Store(rig), rig.options.size(2000, 200)
    hosts.seed(hosts.wasm(rig, Origin(rig), store.url), count)
    sizes: Counter[str] = Counter()
    for key in store.call("KEYS", "*"):
        ours = "Events (`created` and `login`), in a capped stream" if key.endswith(b":events") else "The edge's ledger"
        kind = ours if b":{edge}:" in key or b":edge:" in key else "Spring's keys, with the `edge.*` attributes"
        sizes[kind] += store.call("MEMORY", "USAGE", key, "SAMPLES", 0) or 0
    report.text(
        f"`MEMORY USAGE` over {count:,} sessions with the usual payload, each made by a login through the edge:"
    )
    report.table(["Keys", "Bytes a session"], ([kind, f"{size / count:,.0f}"] for kind, size in sorted(sizes.items())))


def run(rig: Rig, report: Report) -> None:
    for part in (backlog, idle, footprint):
        with Rig(rig.options) as own:
            part(own, report)
