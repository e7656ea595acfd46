"""A distant Redis, and from that the round trips that a request waits for."""

import sys

from .. import hosts
from ..clones import Template
from ..load import Load
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import ROOT, Rig, ensure, free_port
from ..rounds import Row, measure, show
from ..store import Store

DELAY = 20
TOUCHING = '[session]\ntouch_interval = "0s"\n'


def run(rig: Rig, report: Report) -> None:
    origin, store, port = Origin(rig), Store(rig), free_port()
    rig.serve(port, [sys.executable, "-I", ROOT / "bench/delay.py", port, store.port, DELAY])
    urls = [store.url, f"redis://127.0.0.1:{port}"]
    floors = [hosts.floor(rig, origin, url) for url in urls]
    edges = [hosts.wasm(rig, origin, url, config=hosts.NO_TOUCHES) for url in urls]
    touching = [hosts.wasm(rig, origin, url, config=TOUCHING) for url in urls]
    template = Template(edges[0], store, DATA)
    works = {
        "floor: read": (floors, "/open", False),
        "wasm: read": (edges, "/read", False),
        "wasm: read that touches": (touching, "/read", None),
        "wasm: write": (edges, "/write", True),
        "wasm: login": (edges, "/login", True),
    }
    pairs = {
        name: [
            Row(name, Load(server, path, template.clone(200), 1, renews=path == "/login"), [store], writes)
            for server in servers
        ]
        for name, (servers, path, writes) in works.items()
    }
    cookies = template.clone(rig.options.sessions)
    crowded = [
        Row("floor: read", Load(floors[1], "/open", cookies), [store], writes=False),
        Row("wasm: read", Load(edges[1], "/read", cookies), [store], writes=False),
        Row("wasm: write", Load(edges[1], "/write", cookies), [store], writes=True),
    ]
    # The delay dwarfs the noise, so one round is enough.
    measure(rig, origin, [*(row for pair in pairs.values() for row in pair), *crowded], rounds=1)

    trips = {name: (far["p50"] - near["p50"]) / DELAY for name, (near, far) in pairs.items()}
    ensure(round(trips["floor: read"]) == 1, f"the floor's one round trip measured as {trips['floor: read']:.2f}")
    report.text(
        f"One request at a time, with Redis near and then {DELAY} ms away. Round trips are the difference over "
        f"{DELAY} ms. Only the row that says so has touches: one for each request, with the next request right behind."
    )
    report.table(
        ["Work", "p50 ms, near", "p50 ms, far", "p99 ms, far", "Round trips"],
        (
            [name, *(f"{figure:.2f}" for figure in (near["p50"], far["p50"], far["p99"], trips[name]))]
            for name, (near, far) in pairs.items()
        ),
    )
    report.text(f"{crowded[0].load.connections} connections, with Redis {DELAY} ms away:")
    show(report, crowded, crowded[0])
    report.at_most("Redis round trips that a read waits for", round(trips["wasm: read"]), 1, "")
    report.at_most("Redis round trips that a write waits for", round(trips["wasm: write"]), 2, "")
