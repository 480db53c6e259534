"""How many planted faults each checker catches, and how many correct variants it rejects."""

import sys
from collections.abc import Iterator
from functools import cache

import torch
import warp as wp

import gradharness
from benchmarks.measuring import Row
from benchmarks.mutants import CORRECT, FAULTS
from benchmarks.rivals import RIVALS, on_torch
from gradharness.results.findings import badness
from gradharness.results.model import Results
from gradharness.safe._graph.registry import OPS, Op
from gradharness.vocabulary import allows

_MODES = ("value", "reverse", "second")


@cache
def _checked(op: Op, spec: str) -> Results:
    return gradharness.check(on_torch(op), spec, backend="torch", device="cpu", mode=_MODES)


def _worst(results: Results) -> list[int]:
    return [max(map(badness, cell.counts)) for cell in results.cells]


def _is_worse(op: Op, spec: str) -> bool:
    pairs = zip(_worst(_checked(op, spec)), _worst(_checked(OPS[spec], spec)), strict=True)
    return any(edited > original for edited, original in pairs)


def _fails_by_default(op: Op, spec: str) -> bool:
    """Whether `gradharness check` exits 1, given no options."""
    cells = [cell for cell in _checked(op, spec).cells if cell.mode != "second"]
    return not all(allows("safe", outcome) for cell in cells for outcome in cell.counts)


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    wp.config.log_level = wp.LOG_WARNING
    faults = [(edit.apply(f"fault{i}"), edit) for i, edit in enumerate(FAULTS)]
    correct = [(edit.apply(f"variant{i}"), edit) for i, edit in enumerate(CORRECT)]

    def tally(caught: int, alarms: int) -> str:
        return f"{caught} of {len(faults)} caught, {alarms} of {len(correct)} false alarms"

    missed = [edit for op, edit in faults if not _is_worse(op, edit.op)]
    alarms = [edit for op, edit in correct if _fails_by_default(op, edit.op)]
    for edit in missed + alarms:
        print("misjudged:", edit, file=sys.stderr)
    yield Row(
        "Detection: gradharness",
        tally(len(faults) - len(missed), len(alarms)),
        "all, and none",
        not missed and not alarms,
    )
    rejected = sum(_fails_by_default(op, edit.op) for op, edit in faults)
    yield Row("Detection: exit status of `check` with no options", tally(rejected, len(alarms)))
    for name, rival in RIVALS.items():
        rejects = cache(rival)
        caught = sum(
            rejects(op, OPS[edit.op]) and not rejects(OPS[edit.op], OPS[edit.op])
            for op, edit in faults
        )
        false_alarms = sum(rejects(op, OPS[edit.op]) for op, edit in correct)
        yield Row(f"Detection: {name}", tally(caught, false_alarms))
