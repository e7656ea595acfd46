"""What the ledger costs, how it spreads over a cluster, and how long it can hold Redis up."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

from .. import hosts
from ..clones import HASH, Template, id_of
from ..load import Load, Run
from ..nginx import Origin
from ..payload import DATA, user
from ..report import Report
from ..rig import ROOT, Rig, Server, ensure, free_port, stop, wait_until
from ..rounds import Row, measure
from ..store import Store, cluster, counters
from ..web import Client

CLUSTER = '[store]\ntopology = "cluster"\n'
DELAY = 20
SLOWLOG = ("--slowlog-log-slower-than", 1000, "--slowlog-max-len", 100_000)
DUE = "spring:session:{edge}:due"


def admin(edge: Server, method: str, route: str, body: str = "") -> dict[str, object]:
    with Client(edge) as client:
        return dict(json.loads(client.ask(method, f"/.edge-session/{route}", hosts.AS_ADMIN, body).body))


def longest_call(store: Store) -> float:
    """In milliseconds, since this was last asked. Calls under one count as none."""
    longest = max((entry[2] / 1000 for entry in store.call("SLOWLOG", "GET", -1)), default=0)
    store.call("SLOWLOG", "RESET")
    return float(longest)


def spread(rig: Rig, report: Report) -> None:
    origin, rows, shares = Origin(rig), [], []
    for name, stores, config in (("One Redis", [Store(rig)], ""), ("Three masters", cluster(rig), CLUSTER)):
        # Touches fall due by the clock, so their share of a request would depend on the machine's speed.
        edge = hosts.native(rig, origin, stores[0].url, config=config + hosts.NO_TOUCHES)
        empty = [store.call("INFO", "memory")["used_memory"] for store in stores]
        cookies = hosts.seed(edge, rig.options.size(3000, 300))
        memory = [
            store.call("INFO", "memory")["used_memory"] - start for store, start in zip(stores, empty, strict=True)
        ]
        for path in ("/write", "/login"):
            row = Row(name, Load(edge, path, cookies, renews=path == "/login"), stores, writes=True)
            before = [counters([store])["commands"] for store in stores]
            measure(rig, origin, [row], rounds=1)
            commands = [counters([store])["commands"] - start for store, start in zip(stores, before, strict=True)]
            rows.append([name, path[1:], f"{row['rate']:,.0f}", f"{row['commands']:.1f}"])
            most = {("/write", 1): 10, ("/login", 1): 30, ("/login", 3): 48}.get((path, len(stores)))
            if most:
                report.at_most(f"Redis commands for a {path[1:]}: {name.lower()}", row["commands"], most, "")
        shares = [100 * max(figures) / sum(figures) for figures in (commands, memory)]
    report.text("The native server, with no touches due:")
    report.table(["Redis", "Work", "Requests/s", "Redis commands a request"], rows)
    report.at_most("The busiest of three masters, in the commands of logins", shares[0], 45, "%")
    report.at_most("The busiest of three masters, in memory", shares[1], 45, "%")


def round_trips(rig: Rig, report: Report) -> None:
    origin, stores = Origin(rig), cluster(rig)
    near = hosts.native(rig, origin, stores[0].url, "--no-reaper", config=CLUSTER + hosts.NO_TOUCHES)
    cookies = hosts.seed(near, 100)
    medians = [Run(rig, Load(near, "/write", cookies, 1), 2).outcome().p50]
    # Each node now names a relay as its address, so a new edge reaches all of them through relays.
    ports = [free_port() for _ in stores]
    for store, port in zip(stores, ports, strict=True):
        rig.serve(port, [sys.executable, "-I", ROOT / "bench/delay.py", port, store.port, DELAY])
        store.call("CONFIG", "SET", "cluster-announce-port", port)
    wait_until(lambda: all(b":%d@" % port in stores[0].call("CLUSTER", "NODES") for port in ports), "the new ports", 60)
    far = hosts.native(rig, origin, stores[0].url, "--no-reaper", config=CLUSTER + hosts.NO_TOUCHES)
    medians.append(Run(rig, Load(far, "/write", cookies, 1), 3).outcome().p50)
    trips = (medians[1] - medians[0]) / DELAY
    report.text(f"A write on a cluster takes {medians[0]:.1f} ms, and {medians[1]:.1f} ms with Redis {DELAY} ms away.")
    report.at_most("Round trips that a write waits for on a cluster", round(trips), 3, "")


def in_proportion(rig: Rig, report: Report) -> None:
    store = Store(rig, "--appendonly", "yes", "--appendfsync", "no", "--dir", rig.path("aof").parent)
    edge = hosts.native(rig, Origin(rig), store.url, "--no-reaper")
    template = Template(edge, store, DATA)
    template.clone(1999, same_user=True)
    page = f"users/{user(0)}/sessions?limit=10"
    admin(edge, "POST", "sweep")
    before = counters([store])["commands"]
    admin(edge, "GET", page)
    commands = counters([store])["commands"] - before
    report.at_most("Redis commands for a page of ten from a user's 2,000 sessions", commands, 100, "")

    route = f"sessions/{template.handle.decode()}"
    admin(edge, "PATCH", route, json.dumps({"set": {"text": "x" * 900_000}}))
    before = store.call("INFO", "persistence")["aof_current_size"]
    admin(edge, "PATCH", route, json.dumps({"increment": {"count": 1}}))
    appended = store.call("INFO", "persistence")["aof_current_size"] - before
    report.at_most("Bytes appended to Redis's log by one increment in a 900 KB session", appended, 2000, "")


def has_woken_reaper(edge: Server, store: Store) -> bool:
    """Spin's reaper may subscribe after HTTP is up, and clones don't start its clock as real writes do."""
    with Client(edge) as client:
        client.ask("GET", "/.edge-session/ready")
    return bool(store.call("CONFIG", "GET", "notify-keyspace-events")[1])


def mass_expiry(rig: Rig, report: Report, host: str) -> None:
    count, store, origin = rig.options.size(50_000, 1000), Store(rig, *SLOWLOG), Origin(rig)
    if host == "server":
        edge = hosts.native(rig, origin, store.url)
    else:
        variables = {"origin": origin.url, "redis_url": store.url, "admin_token": hosts.ADMIN_TOKEN}
        edge = hosts.up(rig, ROOT / "spin.toml", False, variables)
        wait_until(lambda: has_woken_reaper(edge, store), "the reaper")
    # The clones share the template's expiry, which leaves time to load them.
    template = Template(edge, store, DATA, timeout=rig.options.size(12, 3))
    expiry = store.call("ZSCORE", DUE, template.handle) / 1000
    template.grow_to(count)
    ensure(time.time() < expiry, "the sessions expired while they were being loaded")
    longest_call(store)
    wait_until(lambda: store.call("HGET", "spring:session:{edge}:stats", "expired") == b"%d" % count, "every event")
    report.at_most(f"{count:,} sessions expire at once, until the last event: {host}", time.time() - expiry, 20, " s")
    report.at_most(f"The longest Redis call meanwhile: {host}", longest_call(store), 20, " ms")


def timed(store: Store, name: str, work: Callable[[], object]) -> list[str]:
    longest_call(store)
    started = time.perf_counter()
    work()
    return [name, f"{time.perf_counter() - started:.2f}", f"{longest_call(store):.1f}"]


def large(rig: Rig, report: Report) -> None:
    count, store, origin, rows = rig.options.size(100_000, 2000), Store(rig, *SLOWLOG), Origin(rig), []
    edge = hosts.native(rig, origin, store.url)
    template = Template(edge, store, DATA)
    others, route = template.clone(100), f"users/{user(0)}/sessions"

    def while_others_read(name: str, work: Callable[[], object]) -> None:
        def finish() -> None:
            work()
            wait_until(lambda: admin(edge, "GET", "stats")["revocations_pending"] == 0, "the sweep to finish")

        readers = Run(rig, Load(edge, "/read", others, 2), rig.options.seconds)
        rows.append([*timed(store, f"{name} a user with {count:,} sessions", finish), f"{readers.outcome().p99:.1f}"])

    template.clone(count, same_user=True)
    while_others_read("List 10 of", lambda: admin(edge, "GET", f"{route}?limit=10"))
    while_others_read("Revoke", lambda: admin(edge, "DELETE", route))
    ensure(store.call("ZCARD", DUE) == len(others), "a session was not revoked, or another user's was")
    template.clone(count, same_user=True)
    stop(edge.process)
    edge = hosts.native(rig, origin, store.url, config="session.max_per_user = 3")
    while_others_read("Cap", lambda: hosts.seed(edge, 1))
    ensure(store.call("ZCARD", DUE) == len(others) + 3, "the user does not have three sessions")

    def megabytes() -> None:
        for _ in range(rig.options.size(200, 5)):
            handle = store.call("HGET", HASH + id_of(hosts.seed(edge, 1)[0]), "sessionAttr:edge.handle")[-32:].decode()
            admin(edge, "PATCH", f"sessions/{handle}", json.dumps({"set": {"text": "x" * 1_000_000}}))
            with Client(edge) as client:
                client.ask("DELETE", f"/.edge-session/sessions/{handle}", hosts.AS_ADMIN, status=204)

    rows.append([*timed(store, "Write and end sessions of 1 MB", megabytes), ""])
    rows.append(
        [*timed(store, "A page of their events", lambda: admin(edge, "GET", "events?order=newest&limit=1000")), ""]
    )
    stream = store.call("MEMORY", "USAGE", "spring:session:{edge}:events", "SAMPLES", 0)
    report.table(["Work", "Seconds", "Longest Redis call, ms", "p99 of others' reads, ms"], rows)
    report.text(f"The stream then holds {stream / 1e6:,.0f} MB.")
    report.at_most("The longest Redis call in that work", max(float(row[2]) for row in rows), 20, " ms")


def run(rig: Rig, report: Report) -> None:
    expiries: list[Callable[[Rig, Report], None]] = [partial(mass_expiry, host=host) for host in hosts.BOTH]
    for part in (spread, in_proportion, round_trips, *expiries, large):
        with Rig(rig.options) as own:
            part(own, report)
