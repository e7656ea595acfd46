"""The edge and the floor, each under Spin or the stand-in."""

from .nginx import Origin
from .payload import DATA, seed_headers
from .rig import ROOT, Rig, Server, free_port
from .web import Client, log_in

ADMIN_TOKEN = "benchmark-" * 4
# On a kept connection, Nagle's algorithm in Spin delays a reply's body by 40 ms, which would hide its cost.
AS_ADMIN = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Connection": "close"}
# For comparisons in which the share of reads that touch would otherwise differ from row to row.
NO_TOUCHES = '[session]\ntouch_interval = "12h"\nidle_timeout = "5d"\n'


def up(rig: Rig, manifest: str, cold: bool, variables: dict[str, str]) -> Server:
    port = free_port()
    command = [ROOT / "deploy/up", ROOT / manifest, "--state-dir", "", "--listen", f"127.0.0.1:{port}"]
    command += ["--max-instance-reuse-count", "1"] if cold else []
    env = {f"SPIN_VARIABLE_{name.upper()}": value for name, value in variables.items()}
    server = rig.serve(port, command, env)
    # A host may listen before it has compiled its components.
    with Client(server) as client:
        client.ask("GET", "/open")
    return server


def edge(rig: Rig, origin: Origin, redis_url: str, cold: bool = False, **variables: str) -> Server:
    variables |= {"origin": origin.url, "redis_url": redis_url, "admin_token": ADMIN_TOKEN}
    return up(rig, "deploy/hosted.toml", cold, variables)


def floor(rig: Rig, origin: Origin, redis_url: str, cold: bool = False) -> Server:
    return up(rig, "tests/relay/spin.toml", cold, {"origin": origin.url, "floor_redis_url": redis_url})


def seed(server: Server, count: int) -> list[str]:
    """Makes sessions one request at a time, for where clones won't do."""
    return log_in(server, count, lambda client, n: client.ask("GET", "/seed", seed_headers(n, DATA)).cookie)
