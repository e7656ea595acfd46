"""This build of the components beside another, each with a Redis of its own."""

from .. import hosts, touches
from ..clones import Template
from ..load import Load
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import ROOT, Rig
from ..rounds import Row, measure, show
from ..store import Store


def run(rig: Rig, report: Report) -> None:
    assert rig.options.against
    origin = Origin(rig)
    reads: list[Row] = []
    writes: list[Row] = []
    for name, build in (("other", rig.options.against.resolve()), ("this", ROOT)):
        store = Store(rig)
        edge = hosts.wasm(rig, origin, store.url, build=build)
        cookies = Template(edge, store, DATA).clone(rig.options.sessions)
        reads.append(touches.steady(f"{name} build: read", Load(edge, "/read", cookies), store))
        writes.append(touches.steady(f"{name} build: write", Load(edge, "/write", cookies), store, writes=True))
    measure(rig, origin, reads + writes)

    report.text("This checkout's `deploy/up` starts both, on the same host.")
    for pair in (reads, writes):
        show(report, pair, pair[0])
