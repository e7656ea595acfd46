"""What a reader needs to know to compare two runs."""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

from .options import Options
from .report import Report
from .rig import OAUTH2_PROXY, PROXY_WASM, ROOT, host


def version(*command: str | Path) -> str:
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False).stdout
    return first(r"(\d+\.\d+[\w.-]*)", output)


def first(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    return found[1] if found else "unknown"


def describe(options: Options, report: Report) -> None:
    programs = [f"Redis {version('redis-server', '-v')}", f"nginx {version('nginx', '-v')}"]
    programs.append(f"wrk {version('wrk', '-v')}")
    peers = options.only if "peers" in options.sections else []
    if "oauth2-proxy" in peers:
        programs.append(f"oauth2-proxy {first(r'(v7[.][0-9.]+)', OAUTH2_PROXY.resolve().parent.name)}")
    if "express" in peers:
        packages = json.loads((ROOT / "bench/express/package.json").read_text())["dependencies"]
        programs += [f"Node {version('node', '-v')}", *(" ".join(package) for package in packages.items())]
    if "spring" in peers:
        boot = first("<boot4.version>(.*)<", (ROOT / "tests/spring/boot4/pom.xml").read_text())
        programs += [f"Java {version('java', '--version')}", f"Spring Boot {boot}"]

    is_spin = Path(host()).name == "spin"
    cpu = first(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    facts = [
        ["Command", f"`{shlex.join(['scripts/bench', *sys.argv[1:]])}`"],
        ["Host of the components", f"Spin {version(host(), '--version')}" if is_spin else "tests/host: **not Spin**"],
        ["The proxy's .wasm", f"{(ROOT / PROXY_WASM).stat().st_size:,} bytes"],
        ["Machine", f"{cpu}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, Linux {platform.release()}"],
        ["Load average at the start", f"{os.getloadavg()[0]:.1f}"],
        ["Programs", ", ".join(programs)],
        ["Runs", f"{options.rounds} of {options.seconds} s for each row, interleaved, with everything on loopback"],
    ]
    report.table(["Setting", "Value"], facts)
