"""Points judged a second against `gradcheck`, and the cost of ten times the samples."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import torch

from benchmarks.measuring import Cost, Row, cost_of, empty_cache, gradharness, interleaved
from gradharness.results.io import read_results
from gradharness.run.request import DEFAULT_EXAMPLES

_SCALED = ("--op=acos", "--op=sinc", "--op=atan2", "--op=tanh", "--impl=native", "--impl=safe")


def gradcheck_rate() -> float:
    """At its best batch, with the full Jacobian."""
    torch.set_num_threads(1)
    rates = []
    for size in (8, 32, 64, 128, 256, 512):
        x = torch.linspace(-0.9, 0.9, size, dtype=torch.float64, requires_grad=True)
        (seconds,) = interleaved([partial(torch.autograd.gradcheck, torch.acos, (x,))], 5)
        rates.append(size / seconds)
    return max(rates)


def _warm_run(folder: Path, env: Mapping[str, str], *options: object) -> tuple[Cost, int]:
    command = gradharness("run", "--backend=torch", "--out", folder, *options)
    cost_of(command, env)
    cost = cost_of(command, env)
    cells = read_results(folder / "results.json").cells
    return cost, sum(sum(cell.counts.values()) for cell in cells)


def measure() -> Iterator[Row]:
    with empty_cache() as (folder, env):
        cost, points = _warm_run(folder, env, "--impl=native", "--mode=value", "--mode=reverse")
        yield Row(
            "torch's native ops in `value` and `reverse`, warm",
            f"{cost.seconds:.0f} s",
            "≤ 60 s",
            cost.seconds <= 60,
        )
        ours, theirs = points / cost.cpu_seconds, gradcheck_rate()
        yield Row(
            "Points judged a CPU-second in that run, against `gradcheck`",
            f"{ours / theirs:.1f}× ({ours:,.0f} against {theirs:,.0f})",
            "≥ 10×",
            ours >= 10 * theirs,
        )
        usual, points = _warm_run(folder, env, *_SCALED)
        cells = [cell for cell in read_results(folder / "results.json").cells if cell.level]
        # Draws repeat now and then, so ask for some more than nine times the grid.
        examples = DEFAULT_EXAMPLES + round(12 * points / len(cells))
        large, more_points = _warm_run(folder, env, *_SCALED, "--examples", examples)
    time, memory = large.cpu_seconds / usual.cpu_seconds, large.megabytes / usual.megabytes
    yield Row(
        f"Time and memory at {more_points / points:.1f} times the samples",
        f"{time:.1f}× and {memory:.2f}×",
        "≤ 11× and ≤ 2×",
        time <= 11 and memory <= 2,
    )
