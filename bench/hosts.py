"""The native server, and the components and the floor under Spin or the stand-in."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from .nginx import Origin
from .payload import DATA, seed_headers
from .rig import ROOT, Rig, Server, free_port
from .web import Client, log_in

ADMIN_TOKEN = "benchmark-" * 4
# On a kept connection, Nagle's algorithm in Spin delays a reply's body by 40 ms, which would hide its cost.
AS_ADMIN = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Connection": "close"}
# For comparisons in which the share of reads that touch would otherwise differ from row to row.
NO_TOUCHES = '[session]\ntouch_interval = "12h"\nidle_timeout = "5d"\n'


def up(rig: Rig, manifest: Path, cold: bool, variables: dict[str, str], env: Mapping[str, str] | None = None) -> Server:
    port = free_port()
    command = [ROOT / "deploy/up", manifest, "--state-dir", "", "--listen", f"127.0.0.1:{port}"]
    command += ["--max-instance-reuse-count", "1"] if cold else []
    server = rig.serve(port, command, named("SPIN_VARIABLE", variables) | dict(env or {}))
    # A host may listen before it has compiled its components.
    with Client(server) as client:
        client.ask("GET", "/open")
    return server


def named(prefix: str, variables: dict[str, str]) -> dict[str, str]:
    return {f"{prefix}_{name.upper()}": value for name, value in variables.items()}


def wasm(
    rig: Rig,
    origin: Origin,
    redis_url: str,
    cold: bool = False,
    *,
    build: Path = ROOT,
    env: Mapping[str, str] | None = None,
    **variables: str,
) -> Server:
    variables |= {"origin": origin.url, "redis_url": redis_url, "admin_token": ADMIN_TOKEN}
    return up(rig, build / "deploy/hosted.toml", cold, variables, env)


def native(
    rig: Rig,
    origin: Origin,
    redis_url: str,
    *flags: str,
    env: Mapping[str, str] | None = None,
    log: Path | None = None,
    **variables: str,
) -> Server:
    port = free_port()
    variables = {"origin": origin.url, "redis_url": redis_url, "admin_token": ADMIN_TOKEN} | variables
    command = [os.environ["EDGE_SERVER"], "serve", "--listen", f"127.0.0.1:{port}", *flags]
    return rig.serve(port, command, named("EDGE_SESSION", variables) | dict(env or {}), log)


# The product's two hosts, by their names in the tables.
BOTH: dict[str, Callable[..., Server]] = {"server": native, "wasm": wasm}


def floor(rig: Rig, origin: Origin, redis_url: str, cold: bool = False) -> Server:
    return up(rig, ROOT / "tests/relay/spin.toml", cold, {"origin": origin.url, "floor_redis_url": redis_url})


def seed(server: Server, count: int) -> list[str]:
    """Makes sessions one request at a time, for where clones won't do."""
    return log_in(server, count, lambda client, n: client.ask("GET", "/seed", seed_headers(n, DATA)).cookie)
