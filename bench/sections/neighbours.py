"""Ordinary readers on a native server with default settings, beside each neighbour that could stall it."""

import json
import os
import resource
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from statistics import median

from .. import hosts
from ..clones import HASH, Template, id_of
from ..load import Load, Run
from ..nginx import Origin
from ..payload import DATA
from ..report import Report, say
from ..rig import MB, Rig, Server, ensure, wait_until
from ..store import Store
from ..web import Client

MEMORY_TARGET = 500
# Over the default of proxy.max_pending.
CROWD = 1030
DATA_FRAME, HEADERS, SETTINGS, PING = 0, 1, 4, 6
END_STREAM_AND_HEADERS = 5
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
# :method GET and :scheme http from the static table, and then :path and :authority as literals.
GET_OPEN = b"\x82\x86\x04\x05/open\x01\x01a"


@dataclass
class Scene:
    """A server of its own for one run. Whatever a neighbour opens is closed with the rig."""

    rig: Rig
    edge: Server
    large_cookies: list[str]
    # Closes after the threads that add to it have ended.
    connections: ExitStack

    def connect(self, first_bytes: bytes) -> socket.socket:
        connection = self.connections.enter_context(socket.create_connection(("127.0.0.1", self.edge.port), timeout=30))
        connection.sendall(first_bytes)
        return connection

    def repeat(self, action: Callable[[], None], pause: float) -> None:
        done = threading.Event()

        def keep_on() -> None:
            while not done.wait(pause):
                action()

        thread = threading.Thread(target=keep_on)
        thread.start()
        self.rig.callback(thread.join)
        self.rig.callback(done.set)

    def metric(self, name: str) -> float:
        """The sum of the series whose names start so."""
        with Client(self.edge) as client:
            lines = client.ask("GET", "/.edge-session/metrics", hosts.AS_ADMIN).body.decode().splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"edge_session_{name}"))

    def crowd(self, request: bytes, leaves: bool = False) -> None:
        """Fills the origin's places with this request, and goes on sending it 100 times a second."""
        connections = [self.connect(request) for _ in range(CROWD)]
        wait_until(lambda: self.metric("origin_waiting_requests") >= 1024, "the origin's places to fill", 30)

        def add_one() -> None:
            connections.append(self.connect(request))
            while leaves and connections:
                connections.pop().close()

        add_one()
        self.repeat(add_one, 0.01)


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def alone(_: Scene) -> None:
    pass


def unread_log(scene: Scene) -> None:
    pipe = os.open(scene.edge.log, os.O_WRONLY | os.O_NONBLOCK)
    scene.rig.callback(os.close, pipe)
    with suppress(BlockingIOError):
        while True:
            os.write(pipe, b"\n" * 4096)
    client = scene.rig.enter_context(Client(scene.edge))

    def be_refused() -> None:
        client.ask("GET", "/.edge-session/sessions", status=401)

    for _ in range(335):
        be_refused()
    scene.repeat(be_refused, 0.01)


def shut_windows(scene: Scene) -> None:
    no_window = frame(SETTINGS, 0, 0, struct.pack(">HI", 4, 0))
    requests = b"".join(frame(HEADERS, END_STREAM_AND_HEADERS, 1 + 2 * n, GET_OPEN) for n in range(128))
    for _ in range(80):
        replies, heads = scene.connect(PREFACE + no_window + requests).makefile("rb"), 0
        scene.rig.callback(replies.close)
        while heads < 128 and (head := replies.read(9)):
            replies.read(int.from_bytes(head[:3]))
            ensure(head[3] != DATA_FRAME, "a body came through a shut window")
            heads += head[3] == HEADERS
    ensure(scene.metric("evictions_total") > 0, "the streams did not fill the port")


def one_byte_uploads(scene: Scene) -> None:
    scene.crowd(b"POST /upload HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\nx")


def waiting_for_hung_path(scene: Scene) -> None:
    scene.crowd(b"GET /hang HTTP/1.1\r\nHost: a\r\n\r\n")


def gone_from_hung_path(scene: Scene) -> None:
    scene.crowd(b"GET /hang HTTP/1.1\r\nHost: a\r\n\r\n", leaves=True)


def pings(scene: Scene) -> None:
    connections = [scene.connect(PREFACE + frame(SETTINGS, 0, 0, b"")) for _ in range(1000)]

    def ping_next() -> None:
        connections.append(connections.pop(0))
        with suppress(OSError):
            connections[0].sendall(frame(PING, 0, 0, bytes(8)))

    scene.repeat(ping_next, 0.001)


def hung_provider(scene: Scene) -> None:
    login = b"GET /.edge-session/oidc/hung/login HTTP/1.1\r\nHost: localhost\r\n\r\n"
    strangers = [scene.connect(login) for _ in range(300)]

    def ask_again() -> None:
        strangers.pop(0).close()
        strangers.append(scene.connect(login))

    scene.repeat(ask_again, 0.02)


def large_sessions(scene: Scene) -> None:
    load = Load(scene.edge, "/open", scene.large_cookies, connections=100)
    Run(scene.rig, load, 2).outcome()
    run = Run(scene.rig, load, scene.rig.options.seconds + 1)
    time.sleep(0.5)
    # The large sessions' own readers must be served too.
    scene.rig.callback(run.outcome)


# Each neighbour's name, what sets it up, and how many times the readers' p99 may grow.
NEIGHBOURS: list[tuple[str, Callable[[Scene], None], int]] = [
    ("None", alone, 1),
    ("Refusals, and nobody reads the log", unread_log, 3),
    ("80 HTTP/2 connections with a window of 0, each with 128 GETs", shut_windows, 3),
    ("1,030 POSTs that each sent one byte", one_byte_uploads, 3),
    ("1,030 GETs to a hung path, whose clients have left", gone_from_hung_path, 3),
    ("The same, whose clients wait", waiting_for_hung_path, 3),
    ("1,000 HTTP/2 connections that only ping", pings, 3),
    ("300 strangers who log in at a hung provider", hung_provider, 3),
    ("100 readers of 500 KB sessions", large_sessions, 10),
]


def make_sessions(rig: Rig, store: Store) -> tuple[list[str], list[str]]:
    """The cookies of the ordinary sessions, and of the large ones."""
    with Rig(rig.options) as own:
        edge = hosts.native(own, Origin(own), store.url)
        cookies = Template(edge, store, DATA).clone(rig.options.sessions)
        large = hosts.seed(edge, 100)
        history = [f"{n:05} {'an order of some thing, ' * 4}" for n in range(4800)]
        with Client(edge) as client:
            for cookie in large:
                handle = store.call("HGET", HASH + id_of(cookie), "sessionAttr:edge.handle")[-32:].decode()
                update = json.dumps({"set": {"history": history}})
                client.ask("PATCH", f"/.edge-session/sessions/{handle}", hosts.AS_ADMIN, update)
    ensure(store.call("HSTRLEN", HASH + id_of(large[0]), "sessionAttr:history") >= 500_000, "the sessions are small")
    return cookies, large


def sample(
    rig: Rig, store: Store, cookies: tuple[list[str], list[str]], neighbour: Callable[[Scene], None]
) -> dict[str, float]:
    origin, variables, log = Origin(rig), dict[str, str](), None
    if neighbour is hung_provider:
        provider = f'name = "hung"\nissuer = "{origin.url}/hang"\nclient_id = "edge"\nallow = "anyone"'
        variables = {"config": f"[[provider]]\n{provider}", "encryption_key": "ab" * 32}
    if neighbour is unread_log:
        log = rig.path("pipe")
        os.mkfifo(log)
        rig.callback(os.close, os.open(log, os.O_RDONLY | os.O_NONBLOCK))
    edge = hosts.BOTH["server"](rig, origin, store.url, log=log, **variables)
    readers = Load(edge, "/read", cookies[0], may_fail=True)
    Run(rig, readers, 1).outcome()
    before = Run(rig, readers, rig.options.seconds).outcome()
    neighbour(Scene(rig, edge, cookies[1], rig.enter_context(ExitStack())))
    run, memory = Run(rig, readers, rig.options.seconds), 0
    while run.is_running():
        memory = max(memory, edge.resident_bytes())
        time.sleep(0.25)
    outcome = run.outcome()
    return {
        "rate": outcome.requests / outcome.seconds,
        "p50": outcome.p50,
        "p99": outcome.p99,
        "p99 alone": before.p99,
        "ratio": outcome.p99 / before.p99,
        "failed": outcome.refused + outcome.broken,
        "memory": memory / MB,
    }


def run(rig: Rig, report: Report) -> None:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    ensure(files >= 20_000, f"ulimit -Hn is {files}, too few for the server's default limit on connections")
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    store = Store(rig)
    cookies = make_sessions(rig, store)
    samples: dict[str, list[dict[str, float]]] = {name: [] for name, _, _ in NEIGHBOURS}
    for number in range(rig.options.rounds):
        say(f"Round {number + 1}")
        for name, neighbour, _ in reversed(NEIGHBOURS) if number % 2 else NEIGHBOURS:
            with Rig(rig.options) as own:
                samples[name].append(sample(own, store, cookies, neighbour))

    def figures(name: str, figure: str) -> list[float]:
        return [found[figure] for found in samples[name]]

    rows = []
    for name, neighbour, limit in NEIGHBOURS:
        rate, ratio = median(figures(name, "rate")), median(figures(name, "ratio"))
        times = [f"{median(figures(name, figure)):.1f}" for figure in ("p50", "p99", "p99 alone")]
        failed, memory = sum(figures(name, "failed")), max(figures(name, "memory"))
        rows.append([name, f"{rate:,.0f}", *times, f"{ratio:.1f}x", f"{failed:,.0f}", f"{memory:,.0f}"])
        if neighbour is not alone:
            report.at_most(f"The readers' p99 beside: {name}", ratio, limit)
    report.text("32 readers run on a new server alone, and then beside the neighbour. The ratio is of those two runs.")
    report.text("Failures are summed over the rounds, and memory is the peak.")
    columns = ["Neighbour", "Reads/s", "p50 ms", "p99 ms", "p99 alone", "Ratio", "Failed", "Memory MB"]
    report.table(columns, rows)
    report.at_most(
        "Failed reads beside any neighbour", int(sum(sum(figures(name, "failed")) for name in samples)), 0, ""
    )
    peak = max(max(figures(name, "memory")) for name in samples)
    report.at_most("The server's memory beside any neighbour", peak, MEMORY_TARGET, " MB")
