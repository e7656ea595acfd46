"""A long mixed load, which must leave memory and Redis connections flat."""

import time
from statistics import mean

from .. import hosts
from ..clones import Template
from ..load import Load, Run
from ..nginx import Origin
from ..payload import DATA
from ..report import Report, say
from ..rig import MB, Rig, ensure
from ..store import Store
from ..web import Client
from .sweep import sweep

PARTS = 10


def run(rig: Rig, report: Report) -> None:
    origin, store, options = Origin(rig), Store(rig), rig.options
    edge = hosts.wasm(rig, origin, store.url)
    template = Template(edge, store, DATA)
    cookies = template.clone(options.sessions)
    loads = [
        Load(edge, "/read", cookies, 24),
        Load(edge, "/write", cookies, 4),
        Load(edge, "/login", template.clone(options.logins), 2, renews=True),
        Load(edge, "/open", [], 2),
    ]

    def part(seconds: int) -> tuple[float, float, float]:
        """Gives requests a second, and the means of the host's MB and of its Redis connections."""
        forwarded, memory, connections = origin.requests(), [], []
        runs = [Run(rig, load, seconds) for load in loads]
        with Client(edge) as client:
            sweep(client)
        while True:
            time.sleep(0.25)
            memory.append(edge.resident_bytes() / MB)
            connections.append(store.call("INFO", "clients")["connected_clients"] - 1)
            if not all(run.is_running() for run in runs):
                break
        answered = sum(run.outcome().requests for run in runs)
        ensure(origin.requests() - forwarded >= answered, "not every answer came from the origin")
        say(f"{answered:,} requests, {mean(memory):.0f} MB")
        return answered / seconds, mean(memory), mean(connections)

    seconds = max(1, options.soak_seconds // PARTS)
    part(min(seconds, 10))
    parts = [part(seconds) for _ in range(PARTS)]
    mix = ", ".join(f"{load.connections} for `{load.path}`" for load in loads)
    report.text(f"One host throughout, after a warm-up. Connections: {mix}. Each row has one sweep, and shows means.")
    report.table(
        ["Until second", "Requests/s", "Memory MB", "Redis connections"],
        ([f"{seconds * n}", f"{rate:,.0f}", f"{mb:.1f}", f"{held:.1f}"] for n, (rate, mb, held) in enumerate(parts, 1)),
    )
    report.at_most("Memory, last tenth of the soak against the first (flat)", parts[-1][1] / parts[0][1], 1.1)
    report.at_most("Redis connections, last tenth against the first (flat)", parts[-1][2] / parts[0][2], 1.25)
