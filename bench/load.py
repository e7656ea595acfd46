"""One run of wrk."""

import json
from dataclasses import dataclass, field

from .rig import ROOT, Rig, Server, ensure


@dataclass
class Load:
    server: Server
    path: str
    cookies: list[str] = field(default_factory=list)
    connections: int = 32
    headers: dict[str, str] = field(default_factory=dict)
    body: str = ""
    # Each answer must bring a new cookie, which takes the old one's place in `cookies`.
    renews: bool = False
    # Failed requests are a figure to report, and do not make the run invalid.
    may_fail: bool = False


@dataclass
class Outcome:
    requests: int
    seconds: float
    p50: float
    p99: float
    refused: int
    broken: int
    unrenewed: int


class Run:
    def __init__(self, rig: Rig, load: Load, seconds: int) -> None:
        self.load, self.log = load, rig.path("wrk")
        self.cookies = rig.file("cookies", "".join(f"{cookie}\n" for cookie in load.cookies))
        command = ["wrk", "-t1", f"-c{load.connections}", f"-d{seconds}", "--timeout=10", "-s", ROOT / "bench/load.lua"]
        command += [f"-H{name}: {value}" for name, value in load.headers.items()]
        command += [f"http://127.0.0.1:{load.server.port}{load.path}", "--", self.cookies]
        command += ["renew" if load.renews else "draw", "POST" if load.body else "GET", load.body]
        self.process = rig.spawn(command, self.log)

    def is_running(self) -> bool:
        return self.process.poll() is None

    def outcome(self) -> Outcome:
        self.process.wait()
        self.cookies.unlink()
        output = self.log.read_text()
        lines = [line.partition(" ") for line in output.splitlines()]
        results = [Outcome(**json.loads(rest)) for word, _, rest in lines if word == "result"]
        ensure(results, f"wrk failed: {output}")
        found, load = results[0], self.load
        is_valid = found.requests and (load.may_fail or not (found.refused or found.broken or found.unrenewed))
        ensure(
            is_valid,
            f"of {found.requests} requests for {load.path}, {found.refused} had an error status, {found.broken} a "
            f"socket error or a timeout, and {found.unrenewed} lacked a new cookie\n{load.server.tail()}",
        )
        if load.renews:
            load.cookies = [rest for word, _, rest in lines if word == "cookie"]
        return found
