"""A new instance for each request."""

from .. import hosts, touches
from ..clones import Template
from ..load import Load
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import Rig, ensure
from ..rounds import Row, measure, show
from ..store import Store


def run(rig: Rig, report: Report) -> None:
    origin, store = Origin(rig), Store(rig)
    edge, floor = hosts.wasm(rig, origin, store.url, cold=True), hosts.floor(rig, origin, store.url, cold=True)
    cookies = Template(edge, store, DATA).clone(rig.options.sessions)
    read = touches.steady("wasm: read", Load(edge, "/read", cookies), store)
    busy = touches.busy("wasm: busy read", edge, store, cookies)
    base = Row("floor: read", Load(floor, "/open", cookies), [store], writes=False)
    rows = [read, busy, base]
    measure(rig, origin, rows)
    ensure(all(row["connections"] > 0.95 for row in rows), "the host reused instances: not every request dialled Redis")

    report.text("With `--max-instance-reuse-count 1`. Ratios are to the floor.")
    show(report, rows, base)
    report.text(touches.explain(read, busy))
