"""Points judged a second against `gradcheck`, and the cost of ten times the samples."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch

from benchmarks.measuring import Cost, Row, cost_of, empty_cache, gradharness, interleaved
from gradharness.options import DEFAULT_EXAMPLES
from gradharness.results.io import read_results

_SCALED = (
    *("--op=acos", "--op=sinc", "--op=atan2", "--op=tanh", "--impl=native", "--impl=safe"),
    *("--dtype=float32", "--dtype=float64"),  # half precision has too few numbers to draw from
)


def gradcheck_rate() -> float:
    """At its best batch, with the full Jacobian."""
    torch.set_num_threads(1)
    rates = []
    for size in (8, 32, 64, 128, 256, 512):
        x = torch.linspace(-0.9, 0.9, size, dtype=torch.float64, requires_grad=True)
        (seconds,) = interleaved([partial(torch.autograd.gradcheck, torch.acos, (x,))], 5)
        rates.append(size / seconds)
    return max(rates)


class Runs(NamedTuple):
    """One command, twice."""

    cold: Cost
    warm: Cost
    points: int
    cells: int


def _run_twice(*options: object) -> Runs:
    with empty_cache() as (folder, env):
        command = gradharness("run", "--backend=torch", "--out", folder, *options)
        cold, warm = cost_of(command, env), cost_of(command, env)
        cells = [cell for cell in read_results(folder / "results.json").cells if cell.level]
    return Runs(cold, warm, sum(sum(cell.counts.values()) for cell in cells), len(cells))


def _against_gradcheck() -> Iterator[Row]:
    runs = _run_twice("--impl=native", "--mode=value", "--mode=reverse")
    yield Row(
        "torch's native ops in `value` and `reverse`, warm",
        f"{runs.warm.seconds:.0f} s",
        "≤ 60 s",
        runs.warm.seconds <= 60,
    )
    ours, theirs = runs.points / runs.warm.cpu_seconds, gradcheck_rate()
    yield Row(
        "Points judged a CPU-second in that run, against `gradcheck`",
        f"{ours / theirs:.1f}× ({ours:,.0f} against {theirs:,.0f})",
        "≥ 40×",
        ours >= 40 * theirs,
    )


def _at_ten_times_the_samples() -> Iterator[Row]:
    usual = _run_twice(*_SCALED)
    # Draws repeat now and then, so ask for some more than nine times the grid.
    examples = DEFAULT_EXAMPLES + round(9.8 * usual.points / usual.cells)
    large = _run_twice(*_SCALED, "--examples", examples)
    scale = large.points / usual.points
    for state, less, more in (("warm", usual.warm, large.warm), ("cold", usual.cold, large.cold)):
        time, memory = more.cpu_seconds / less.cpu_seconds, more.megabytes / less.megabytes
        yield Row(
            f"Time and memory at {scale:.1f} times the samples, {state}",
            f"{time:.1f}× and {memory:.2f}×",
            "≤ 11× and ≤ 2×",
            scale >= 10 and time <= 11 and memory <= 2,
        )


def measure() -> Iterator[Row]:
    yield from _against_gradcheck()
    yield from _at_ten_times_the_samples()
