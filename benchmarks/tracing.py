"""Checking real functions without a spec: how many trace, what they raise, and at what cost.

`python -m benchmarks.tracing LIBRARY NAME` checks one function, and prints what became of it.
"""

import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from benchmarks.measuring import ROOT, Row, empty_cache
from benchmarks.real import LIBRARIES, Real


@dataclass
class Checked:
    name: str
    seconds: float
    megabytes: float
    refusal: str = ""
    alarms: int = 0
    unconfirmed: list[str] = field(default_factory=list)
    is_exact: bool = False
    in_whole_arrays: list[str] = field(default_factory=list)  # failures, which are to be audited


def functions_of(library: str) -> dict[str, Real]:
    return importlib.import_module(f"benchmarks.real.{library}").FUNCTIONS


def check(library: str, name: str) -> Checked:
    real = functions_of(library)[name]
    start = time.perf_counter()
    import gradharness  # its import is part of the cost

    try:
        results, refusal = gradharness.check(real.function, like=real.like, **real.options), ""
    except gradharness.UsageError as error:
        results, refusal = None, str(error)
    seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    checked = Checked(f"{library.removeprefix('of_')} {name}", seconds, megabytes, refusal)
    if results:
        from benchmarks.confirming import doubts_about
        from gradharness.results.findings import is_fault
        from gradharness.results.wording import describe

        checked.is_exact = any(cell.level and cell.truth == "exact" for cell in results.cells)
        checked.in_whole_arrays = [
            describe(cell, finding)
            for cell in results.cells
            for finding in cell.findings
            if finding.recipe and is_fault(finding.outcome)
        ]
        doubts = list(doubts_about(results, real))
        checked.alarms, checked.unconfirmed = len(doubts), list(filter(None, doubts))
    return checked


def from_cold(library: str, name: str) -> Checked:
    with empty_cache() as (_, env):
        command = [sys.executable, "-m", "benchmarks.tracing", library, name]
        printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | env, text=True)
    print(line := printed.splitlines()[-1], file=sys.stderr)
    return Checked(**json.loads(line))


def names(some: list[Checked]) -> str:
    return f" (not {', '.join(each.name for each in some)})" if some else ""


def measure() -> Iterator[Row]:
    every = [from_cold(library, name) for library in LIBRARIES for name in functions_of(library)]
    traced = [each for each in every if not each.refusal]
    yield Row(
        "Real functions that are judged",
        f"{len(traced)} of {len(every)}{names([each for each in every if each.refusal])}",
        "90% of at least 60",
        len(every) >= 60 and len(traced) >= 0.9 * len(every),
    )
    yield Row("Those that get the exact truth", str(sum(each.is_exact for each in traced)))
    further = [each for each in traced if each.in_whole_arrays]
    yield Row(
        "Those that fail on whole arrays", f"{len(further)}: {', '.join(x.name for x in further)}"
    )
    alarms = sum(each.alarms for each in traced)
    doubted = sum(len(each.unconfirmed) for each in traced)
    yield Row(
        "Their alarms that a reproducer and an independent truth confirm",
        f"{alarms - doubted} of {alarms}, in {sum(each.alarms > 0 for each in traced)} functions"
        + names([each for each in traced if each.unconfirmed]),
        "all",
        not doubted,
    )
    seconds = [each.seconds for each in traced]
    median = statistics.median(seconds)
    yield Row(
        "A check from cold, beyond the library's import",
        f"median {median:.1f} s, longest {max(seconds):.0f} s",
        "median ≤ 5 s",
        median <= 5,
    )
    sizes = [each.megabytes for each in traced]
    yield Row(
        "Its peak memory, the library included",
        f"median {statistics.median(sizes):.0f} MB, most {max(sizes):.0f} MB",
        "median < 1 GB",
        statistics.median(sizes) < 1000,
    )


if __name__ == "__main__":
    print(json.dumps(asdict(check(*sys.argv[1:]))))
