"""Interleaved rounds, the checks on each run, and the table of medians."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from .load import Load, Run
from .nginx import Origin
from .report import Report, say
from .rig import MB, InvalidRunError, Rig, ensure
from .store import Store, counters


@dataclass
class Row:
    name: str
    load: Load
    stores: Sequence[Store]
    # Whether every request must change Redis, or none may. None leaves that open, for touches.
    writes: bool | None = None
    forwards: bool = True
    # Behind a JIT compiler, runs of this length are repeated until one gains less than 5%.
    jit_seconds: int = 0
    # Called before each run, with the rate of the run before it.
    prepare: Callable[[float], None] | None = None
    last_rate: float = 1000
    samples: list[dict[str, float]] = field(default_factory=list)

    def all(self, figure: str) -> list[float]:
        return [sample[figure] for sample in self.samples]

    def __getitem__(self, figure: str) -> float:
        return median(self.all(figure))


def sample(rig: Rig, origin: Origin, row: Row, seconds: int) -> dict[str, float]:
    server, sessions = row.load.server, len(row.load.cookies)
    before, forwarded, cpu = counters(row.stores), origin.requests(), server.cpu_seconds()
    run, memory = Run(rig, row.load, seconds), 0
    while run.is_running():
        memory = max(memory, server.resident_bytes())
        time.sleep(0.25)
    outcome = run.outcome()
    # Requests that wrk left in flight must not count towards the next row.
    time.sleep(0.1)
    redis, forwarded = counters(row.stores) - before, origin.requests() - forwarded

    answered = outcome.requests
    ensure(not row.forwards or forwarded >= answered, f"{answered} answers, but the origin gave only {forwarded}")
    ensure(not sessions or redis["hits"] >= answered, f"{answered} answers, but Redis found only {redis['hits']} keys")
    if row.writes is not None:
        as_expected = redis["changes"] >= answered if row.writes else redis["changes"] == 0
        ensure(as_expected, f"{answered} answers came with {redis['changes']} changes to Redis")
    served = max(answered, forwarded)
    return {
        "rate": answered / outcome.seconds,
        "p50": outcome.p50,
        "p99": outcome.p99,
        "commands": redis["commands"] / served,
        "connections": redis["connections"] / served,
        "cpu": (server.cpu_seconds() - cpu) / served * 1e6,
        "memory": memory / MB,
        "sessions": sessions,
    }


def run(rig: Rig, origin: Origin, row: Row, seconds: int) -> dict[str, float]:
    if row.prepare:
        row.prepare(row.last_rate)
    try:
        found = sample(rig, origin, row, seconds)
    except InvalidRunError as error:
        raise InvalidRunError(f"{row.name}: {error}") from None
    row.last_rate = found["rate"]
    return found


def warm(rig: Rig, origin: Origin, row: Row) -> None:
    if not row.jit_seconds or rig.options.small:
        run(rig, origin, row, 1)
        return
    best = 0.0
    while (rate := run(rig, origin, row, row.jit_seconds)["rate"]) > 1.05 * best:
        say(f"{row.name} has reached {rate:,.0f} requests/s")
        best = rate


def measure(
    rig: Rig, origin: Origin, rows: Sequence[Row], *, rounds: int = 0, seconds: int = 0, cold: bool = False
) -> None:
    """Fills in each row's samples. `rounds` and `seconds` default to the options, and `cold` skips the warm-up."""
    if not cold:
        say("Warming up")
        for row in rows:
            warm(rig, origin, row)
    for number in range(rounds or rig.options.rounds):
        say(f"Round {number + 1}")
        # Alternate directions, so that a machine that drifts favours no row.
        for row in reversed(rows) if number % 2 else rows:
            row.samples.append(run(rig, origin, row, seconds or rig.options.seconds))


def ratio(row: Row, base: Row) -> float:
    return row["rate"] / base["rate"]


def show(report: Report, rows: Sequence[Row], base: Row) -> None:
    def cells(row: Row) -> list[str]:
        rates = row.all("rate")
        return [
            row.name,
            f"{row['rate']:,.0f}",
            f"{min(rates):,.0f}-{max(rates):,.0f}",
            f"{ratio(row, base):.2f}x",
            *(f"{row[figure]:.2f}" for figure in ("p50", "p99", "commands", "connections")),
            *(f"{row[figure]:,.0f}" for figure in ("cpu", "memory")),
        ]

    columns = ["Work", "Requests/s", "Spread", "Ratio", "p50 ms", "p99 ms"]
    columns += ["Redis commands a request", "New Redis connections a request", "CPU µs a request", "Memory MB"]
    report.table(columns, map(cells, rows))
