"""Bodies are streamed: the host's memory must not grow with them."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from .. import hosts
from ..nginx import Origin
from ..report import Report
from ..rig import MB, Rig, ensure
from ..store import Store
from ..web import Client

Transfer = Callable[[Client, str, int], int]


def upload(client: Client, cookie: str, megabytes: int) -> int:
    client.request("POST", "/upload", [bytes(MB)] * megabytes, {"Cookie": cookie, "Content-Length": megabytes * MB})
    response = client.getresponse()
    body = response.read()
    ensure(response.status == 200, f"the upload gave {response.status}: {body!r}")
    return int(body)


def download(client: Client, cookie: str, megabytes: int) -> int:
    client.request("GET", f"/download?bytes={megabytes * MB}", headers={"Cookie": cookie})
    response = client.getresponse()
    ensure(response.status == 200, f"the download gave {response.status}")
    return sum(map(len, iter(lambda: response.read(MB), b"")))


def watch(rig: Rig, origin: Origin, host: str, transfer: Transfer, megabytes: int) -> tuple[float, float]:
    """Gives the seconds taken and the peak growth in MB, on a new host with no freed memory to reuse."""
    edge = hosts.BOTH[host](rig, origin, Store(rig).url)
    [cookie] = hosts.seed(edge, 1)
    with Client(edge) as client, ThreadPoolExecutor(1) as pool:
        transfer(client, cookie, 1)
        started, sizes = time.perf_counter(), [edge.resident_bytes()]
        moved = pool.submit(transfer, client, cookie, megabytes)
        while not moved.done():
            time.sleep(0.02)
            sizes.append(edge.resident_bytes())
        ensure(moved.result() == megabytes * MB, f"{moved.result()} of {megabytes * MB} bytes arrived")
        return time.perf_counter() - started, (max(sizes) - sizes[0]) / MB


def run(rig: Rig, report: Report) -> None:
    origin, megabytes, rows = Origin(rig), rig.options.size(1000, 50), []
    for host, (way, transfer) in product(hosts.BOTH, (("up", upload), ("down", download))):
        seconds, growth = watch(rig, origin, host, transfer, megabytes)
        name = f"{host}: {megabytes:,} MB {way}"
        rows.append([name, f"{seconds:.1f}", f"{megabytes / seconds:,.0f}", f"{growth:.1f}"])
        report.at_most(f"Growth of memory, {name}", growth, 20, " MB")
    report.table(["Body", "Seconds", "MB/s", "Peak growth of resident memory, MB"], rows)
