"""A primary on another continent: reads from a replica next to the edge, sign-on, and parallel edits."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

from .. import hosts
from ..clones import Template
from ..load import Load, Run
from ..nginx import Origin
from ..payload import DATA
from ..provider import Provider
from ..report import Report
from ..rig import ROOT, Rig, Server, ensure, free_port, wait_until
from ..store import Store
from ..web import Client

DELAY = 40
INCREMENTS = 60


def parallel_increments(edge: Server, cookie: str) -> float:
    """The milliseconds until all have been answered."""
    start = Barrier(INCREMENTS + 1)

    def increment(client: Client) -> None:
        client.ask("GET", "/open")
        start.wait()
        client.ask("GET", "/seed", {"Cookie": cookie, "X-Update": '{"increment":{"count":1}}'})

    with ExitStack() as clients, ThreadPoolExecutor(INCREMENTS) as pool:
        answers = pool.map(increment, [clients.enter_context(Client(edge)) for _ in range(INCREMENTS)])
        start.wait()
        began = time.monotonic()
        list(answers)
        took = 1000 * (time.monotonic() - began)
    with Client(edge) as client:
        count = json.loads(client.ask("GET", "/echo", {"Cookie": cookie}).body)["data"]["count"]
    ensure(count == INCREMENTS, f"{count} of {INCREMENTS} increments were stored")
    return took


def run(rig: Rig, report: Report) -> None:
    origin, primary, port = Origin(rig), Store(rig, "--repl-diskless-sync-delay", 0), free_port()
    rig.serve(port, [sys.executable, "-I", ROOT / "bench/delay.py", port, primary.port, DELAY])
    replica, far = Store(rig, "--replicaof", "127.0.0.1", port), f"redis://127.0.0.1:{port}"
    wait_until(lambda: replica.call("INFO", "replication")["master_link_status"] == "up", "the replica")
    template = Template(hosts.native(rig, origin, primary.url, "--no-reaper"), primary, DATA)
    places = [(primary.url, ""), (far, ""), (far, replica.url)]
    edges = {
        "Native server": [hosts.native(rig, origin, url, redis_read_url=near) for url, near in places],
        "Components": [hosts.wasm(rig, origin, url, False, redis_read_url=near) for url, near in places],
        "Components, each request on a new instance": [
            hosts.wasm(rig, origin, url, True, redis_read_url=near) for url, near in places
        ],
    }
    rows = []
    for name, servers in edges.items():
        cookies = template.clone(20)
        runs = [Run(rig, Load(server, "/read", cookies, 1), rig.options.seconds).outcome() for server in servers]
        rows.append([name, *(f"{outcome.p50:.1f}" for outcome in runs), f"{runs[2].p99:.1f}"])
        report.at_most(f"{name}: a near read, over one next to Redis", runs[2].p50 - runs[0].p50, 2, " ms")
    report.text(f"Reads, one at a time and with touches, in milliseconds. The far primary is {DELAY} ms away.")
    report.table(["Host", "p50, next to Redis", "p50, far", "p50, far with a replica", "p99 of that"], rows)

    provider, rows = Provider(rig), []
    starters: dict[str, Callable[..., Server]] = {"Native server": hosts.native, "Components": hosts.wasm}
    for name, start in starters.items():
        servers = [start(rig, origin, url, **provider.variables()) for url in (primary.url, far)]
        near, distant = (statistics.median(provider.log_in(server)[1] for _ in range(9)) for server in servers)
        rows.append([name, f"{near:.0f}", f"{distant:.0f}", f"{(distant - near) / DELAY:.1f}"])
        report.at_most(f"{name}: round trips that a callback waits for", round((distant - near) / DELAY), 3, "")
    report.text("A sign-on's callback, for a browser with no session, in milliseconds.")
    report.table(["Host", "Next to Redis", "Far", "Round trips"], rows)

    server = edges["Native server"][1]
    took = statistics.median(parallel_increments(server, cookie) for cookie in template.clone(5))
    report.at_most(f"{INCREMENTS} parallel increments through one server, far from Redis", took, 400, " ms")
