"""The command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path

USUAL = (
    "peers",
    "sockets",
    "neighbours",
    "tls",
    "cold",
    "latency",
    "far",
    "instructions",
    "scale",
    "features",
    "binding",
    "sweep",
    "ledger",
    "cluster",
    "bodies",
)
SECTIONS = (*USUAL, "soak", "builds")
CONTESTANTS = ("server", "wasm", "floor", "oauth2-proxy", "express", "spring", "nginx")


@dataclass(frozen=True)
class Options:
    sections: list[str]
    only: list[str]
    rounds: int
    seconds: int
    soak_seconds: int
    small: bool
    needs: bool
    against: Path | None

    def size(self, full: int, small: int) -> int:
        return small if self.small else full

    @property
    def sessions(self) -> int:
        return self.size(10_000, 200)

    @property
    def logins(self) -> int:
        """Sessions for a row of logins, where each run loses the cookies that are in flight at its end."""
        return self.sessions + 40 * self.rounds


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse() -> Options:
    parser = argparse.ArgumentParser(prog="scripts/bench", description="Measures the edge. See bench/README.md.")
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all but the last two)")
    add("--rounds", type=positive, default=3, metavar="N", help="interleaved rounds (default: 3)")
    add("--seconds", type=positive, metavar="S", help="length of one run (default: 4, and 600 for soak)")
    add("--only", metavar="NAME,...", help=f"contestants in peers: {', '.join(CONTESTANTS)} (default: all)")
    add("--against", type=Path, metavar="DIR", help="for builds: another built checkout, or an unpacked archive")
    add("--small", action="store_true", help="few sessions and no real warm-up, to try the benchmark itself")
    # For scripts/bench, which installs only the contestants that this prints.
    add("--needs", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_intermixed_args()
    sections = given.sections or list(USUAL)
    only = given.only.split(",") if given.only else list(CONTESTANTS)
    for names, known in ((sections, SECTIONS), (only, CONTESTANTS)):
        if unknown := set(names) - set(known):
            parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    if "builds" in sections and not (given.against and (given.against / "deploy/hosted.toml").is_file()):
        parser.error("builds needs --against, with a directory that has deploy/hosted.toml")
    seconds, soak_seconds = given.seconds or 4, given.seconds or 600
    return Options(sections, only, given.rounds, seconds, soak_seconds, given.small, given.needs, given.against)
