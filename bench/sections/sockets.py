"""The server's memory with many idle WebSockets, each under a session of its own."""

import resource
import socket
import time

from .. import hosts
from ..clones import Template
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import MB, Rig, Server, ensure
from ..store import Store

# Long enough for the server to check every socket's session.
IDLE_SECONDS = 12
MEMORY_TARGET = 250
# The key and its answer are RFC 6455's example.
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
REQUEST = b"GET /socket HTTP/1.1\r\nHost: localhost\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n" + UPGRADE
RESPONSE = b"HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n" + UPGRADE
FRAME = b"\x81\x02hi"


def read_head(connection: socket.socket) -> bytes:
    connection.settimeout(10)
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        piece = connection.recv(8192)
        ensure(piece, f"a connection ended after {head!r}")
        head += piece
    return head


def connect(rig: Rig, edge: Server, listener: socket.socket, cookie: str) -> tuple[socket.socket, socket.socket]:
    """Plays both ends of a handshake, and gives the client's socket and the origin's."""
    client = rig.enter_context(socket.create_connection(("127.0.0.1", edge.port)))
    client.sendall(REQUEST + b"Sec-WebSocket-Version: 13\r\nCookie: %b\r\n\r\n" % cookie.encode())
    origin = rig.enter_context(listener.accept()[0])
    ensure(b'"user":' in read_head(origin), "a handshake came without its session")
    origin.sendall(RESPONSE + b"\r\n")
    ensure(read_head(client).startswith(b"HTTP/1.1 101"), "the server refused a handshake")
    return client, origin


def run(rig: Rig, report: Report) -> None:
    count, files = rig.options.size(5000, 200), resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    ensure(files > 2 * count + 500, f"ulimit -Hn is {files}, too few for both ends of {count:,} sockets")
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    store, listener = Store(rig), rig.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(10)
    route = f'[[route]]\nprefix = "/socket"\norigin = "http://127.0.0.1:{listener.getsockname()[1]}"\n'
    edge = hosts.native(rig, Origin(rig), store.url, config=route)
    cookies = Template(edge, store, DATA).clone(count)

    before = edge.resident_bytes()
    pairs = [connect(rig, edge, listener, cookie) for cookie in cookies]
    peak, cpu, started = 0, edge.cpu_seconds(), time.monotonic()
    while time.monotonic() - started < IDLE_SECONDS:
        peak = max(peak, edge.resident_bytes())
        time.sleep(0.25)
    share = (edge.cpu_seconds() - cpu) / (time.monotonic() - started)
    for client, origin in pairs:
        origin.sendall(FRAME)
        ensure(client.recv(len(FRAME), socket.MSG_WAITALL) == FRAME, "a socket did not stay open")

    report.text(f"The sockets idle for {IDLE_SECONDS} s, and then each carries a frame.")
    cells = [f"{count:,}", f"{before / MB:.0f}", f"{peak / MB:.0f}", f"{(peak - before) / count / 1000:.1f}"]
    columns = ["Sockets", "MB before", "Peak MB", "KB a socket", "Share of one core"]
    report.table(columns, [[*cells, f"{share:.1%}"]])
    report.at_most(f"The server's memory with {count:,} idle WebSockets", peak / MB, MEMORY_TARGET, " MB")
