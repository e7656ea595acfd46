"""Redis Cluster, where a new instance must learn the slots before it can read."""

from .. import hosts
from ..load import Load
from ..nginx import Origin
from ..report import Report
from ..rig import Rig, ensure
from ..rounds import Row, measure, show
from ..store import Store, cluster


def run(rig: Rig, report: Report) -> None:
    origin, warm_rows, cold_rows = Origin(rig), [], []
    for topology, stores in (("single", [Store(rig)]), ("cluster", cluster(rig))):
        config = f'{hosts.NO_TOUCHES}[store]\ntopology = "{topology}"\n'
        warm, cold = (hosts.wasm(rig, origin, stores[0].url, cold, config=config) for cold in (False, True))
        cookies = hosts.seed(warm, rig.options.size(1000, 100))
        ensure(all(store.call("DBSIZE") for store in stores), "a master holds no session")
        warm_rows.append(Row(f"{topology}: read", Load(warm, "/read", cookies), stores, writes=False))
        cold_rows.append(Row(f"{topology}: read", Load(cold, "/read", cookies, 1), stores, writes=False))
    measure(rig, origin, warm_rows + cold_rows)

    report.text("Three masters against one Redis, with no touches due. Instances are reused as the host sees fit:")
    show(report, warm_rows, warm_rows[0])
    report.text("A new instance for each request, one request at a time:")
    show(report, cold_rows, cold_rows[0])
