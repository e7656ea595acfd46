"""The instructions that the native server spends on a request. Unlike a rate, this hardly changes between runs."""

import os
import re
import subprocess
from pathlib import Path

from .. import hosts
from ..clones import Template
from ..load import Load, Run
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import Rig, ensure, free_port
from ..store import Store

TARGET = 100_000


def count(rig: Rig, load: Load, profile: Path) -> float:
    """Per request. The profile of the run is left in that file, for callgrind_annotate."""
    control = ["callgrind_control", str(load.server.process.pid)]
    subprocess.run([*control, "--zero"], check=True, capture_output=True)
    requests = Run(rig, load, rig.options.seconds).outcome().requests
    subprocess.run([*control, "--dump"], check=True, capture_output=True)
    dump = max(profile.parent.glob(f"{profile.name}.*"), key=lambda path: path.stat().st_mtime).replace(profile)
    totals = re.findall(r"^(?:summary|totals): (\d+)", dump.read_text(), re.MULTILINE)
    ensure(totals, "callgrind gave no total")
    return int(totals[0]) / requests


def run(rig: Rig, report: Report) -> None:
    origin, store, port = Origin(rig), Store(rig), free_port()
    cookies = Template(hosts.native(rig, origin, store.url, "--no-reaper"), store, DATA).clone(100)
    profile = Path(os.environ.get("EDGE_PROFILE", rig.path("callgrind"))).absolute()
    command = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}", os.environ["EDGE_SERVER"], "serve"]
    command += ["--listen", f"127.0.0.1:{port}", "--threads", "1", "--no-reaper"]
    # Under valgrind the server is too slow for the usual time limit.
    config = hosts.NO_TOUCHES + '[store]\ntimeout = "30s"\n'
    variables = {"origin": origin.url, "redis_url": store.url, "admin_token": hosts.ADMIN_TOKEN, "config": config}
    server = rig.serve(port, command, hosts.named("EDGE_SESSION", variables))
    loads = {
        "No cookie": Load(server, "/open", connections=8),
        "Write": Load(server, "/write", cookies, 8),
        "Read": Load(server, "/read", cookies, 8),
    }
    Run(rig, loads["Read"], 2).outcome()
    counts = {name: count(rig, load, profile) for name, load in loads.items()}
    report.text("Under callgrind, on one thread with 8 connections. No touch falls due.")
    report.table(["Work", "Instructions"], ([name, f"{each:,.0f}"] for name, each in counts.items()))
    report.at_most("Instructions for a read", counts["Read"], TARGET, "")
