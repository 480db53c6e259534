"""How many planted faults each checker catches, and how many correct variants it rejects."""

import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import warp as wp

import gradharness
from benchmarks.composites import COMPOSITES
from benchmarks.measuring import Row
from benchmarks.mutants import CORRECT, FAULTS
from benchmarks.rivals import RIVALS, on_torch
from gradharness.safe._graph.registry import OPS


def _is_rejected(function: Any, spec: str | Path, **options: Any) -> bool:
    """Whether `gradharness check` exits 1."""
    try:
        gradharness.assert_conforms(function, spec, backend="torch", device="cpu", **options)
    except AssertionError:
        return True
    return False


def _tally(faults: Sequence[bool], correct: Sequence[bool]) -> str:
    return f"{sum(faults)} of {len(faults)} caught, {sum(correct)} of {len(correct)} false alarms"


def _row(title: str, faults: dict[str, bool], correct: dict[str, bool]) -> Row:
    misjudged = [name for name, rejected in faults.items() if not rejected]
    misjudged += [name for name, rejected in correct.items() if rejected]
    for name in misjudged:
        print("misjudged:", name, file=sys.stderr)
    tally = _tally(list(faults.values()), list(correct.values()))
    return Row(f"Detection: {title}", tally, "all, and none", not misjudged)


def _composites(folder: Path) -> Iterator[Row]:
    def rejected(twin: str, sizes: str) -> dict[str, bool]:
        return {
            f"{twin} {each.name}": _is_rejected(
                getattr(each, twin), each.write_spec(folder), sizes=sizes
            )
            for each in COMPOSITES
        }

    yield _row(
        "composites, ordinary sizes",
        rejected("faulty", "ordinary"),
        rejected("correct", "ordinary"),
    )
    beyond = rejected("correct", "all")
    names = ", ".join(name for name, fails in beyond.items() if fails)
    print("fail at other sizes:", names, file=sys.stderr)
    yield Row(
        "Detection: correct composites that fail at other sizes",
        f"{sum(beyond.values())} of {len(beyond)}",
    )


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    wp.config.log_level = wp.LOG_WARNING
    faults = [(edit.apply(f"fault{i}"), edit) for i, edit in enumerate(FAULTS)]
    correct = [(edit.apply(f"variant{i}"), edit) for i, edit in enumerate(CORRECT)]
    verdicts = (
        {str(edit): _is_rejected(on_torch(op), edit.op) for op, edit in ops}
        for ops in (faults, correct)
    )
    yield _row("gradharness", *verdicts)
    for name, rival in RIVALS.items():
        rejects = cache(rival)
        caught = [rejects(op, OPS[e.op]) and not rejects(OPS[e.op], OPS[e.op]) for op, e in faults]
        yield Row(
            f"Detection: {name}", _tally(caught, [rejects(op, OPS[e.op]) for op, e in correct])
        )
    with TemporaryDirectory() as folder:
        yield from _composites(Path(folder))
