"""The processes and files of one section, all gone when it ends."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from .options import Options

ROOT = Path(__file__).resolve().parent.parent
PROXY_WASM = "target/wasm32-wasip2/release/edge_session_proxy.wasm"
OAUTH2_PROXY = ROOT / "target/bench/oauth2-proxy"
MB = 1_000_000
# With backtraces on, Spin takes one for each timer that a component cancels.
WITHHELD = ("SPIN_VARIABLE_", "EDGE_SESSION_", "RUST_BACKTRACE", "RUST_LIB_BACKTRACE")


class InvalidRunError(Exception):
    """The figures would not be of what their label says."""


def ensure(condition: object, complaint: str) -> None:
    if not condition:
        raise InvalidRunError(complaint)


def host() -> str:
    return os.environ["EDGE_HOST"]


def is_free(port: int) -> bool:
    # The probe never listens, so a copy of it in a child that is being spawned blocks no server.
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
        return True


def unused_ports() -> Iterator[int]:
    """Reserves blocks of ports by listening on the first of each. tests/support/src/port.rs gives the reasons."""
    first_port, block_size, blocks = 12_000, 100, 100
    with ExitStack() as reservations:
        for step in range(blocks):
            first = first_port + (os.getpid() + step) % blocks * block_size
            try:
                reservations.enter_context(socket.create_server(("127.0.0.1", first)))
            except OSError:
                continue
            yield from filter(is_free, range(first + 1, first + block_size))
    raise InvalidRunError(f"every block of ports from {first_port} up is reserved")


PORTS = unused_ports()


def free_port() -> int:
    return next(PORTS)


def wait_until(is_ready: Callable[[], bool], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not is_ready():
        ensure(time.monotonic() < deadline, f"waited {seconds} s for {what}")
        time.sleep(0.05)


@dataclass
class Server:
    """A process that listens, and its descendants, which share its process group."""

    port: int
    process: subprocess.Popen[bytes]
    log: Path

    def tail(self) -> str:
        if self.log.is_fifo():
            return ""
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])

    def is_listening(self) -> bool:
        ensure(self.process.poll() is None, f"a server has ended: {self.process.args!r}\n{self.tail()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _sum(self, *columns: int) -> int:
        """Adds up columns of /proc/PID/stat, numbered as in proc(5)."""
        total = 0
        for pid in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()):
            with suppress(OSError):
                if os.getpgid(pid) == self.process.pid:
                    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                    total += sum(int(after_name[column - 3]) for column in columns)
        return total

    def resident_bytes(self) -> int:
        return self._sum(24) * os.sysconf("SC_PAGE_SIZE")

    def cpu_seconds(self) -> float:
        return self._sum(14, 15) / os.sysconf("SC_CLK_TCK")


def stop(process: subprocess.Popen[bytes]) -> None:
    if process.returncode == 0:
        return
    # Nothing here has state worth a clean shutdown.
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Rig(ExitStack):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="edge-bench-")))
        self._numbers = count()

    def path(self, name: str) -> Path:
        return self._scratch / f"{next(self._numbers)}-{name}"

    def file(self, name: str, text: str) -> Path:
        path = self.path(name)
        path.write_text(text)
        return path

    def spawn(
        self, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(WITHHELD)}
        with log.open("wb") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self._scratch,
                env=inherited | dict(env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.callback(stop, process)
        return process

    def serve(
        self, port: int, command: Sequence[object], env: Mapping[str, str] | None = None, log: Path | None = None
    ) -> Server:
        log = log or self.path("log")
        server = Server(port, self.spawn(command, log, env), log)
        wait_until(server.is_listening, f"{command[0]} to listen")
        return server
