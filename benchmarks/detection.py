"""How many planted faults each checker catches, and how many correct variants it rejects."""

import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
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
from gradharness.frameworks.torch.backend import TorchBackend
from gradharness.results.baseline.file import parse, render
from gradharness.results.baseline.model import Baseline
from gradharness.results.baseline.update import record
from gradharness.results.baseline.verdict import decide
from gradharness.results.model import Results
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


def _under_baselines(faults: Sequence[tuple[Any, Any]]) -> Row:
    """Each fault against a baseline of its op's native findings, or of another fault in that op."""
    options = {"backend": "torch", "device": "cpu", "level": "safe", "name": "f"}
    runs = [gradharness.check(on_torch(op), edit.op, **options) for op, edit in faults]
    natives = {each.op: each for each in TorchBackend().implementations() if each.name == "native"}
    ops = {edit.op for _, edit in faults} & natives.keys()
    known = runs + [gradharness.check(natives[op].function, op, **options) for op in sorted(ops)]
    pairs = [(a, b) for a in known for b in runs if a is not b and a.ops.keys() == b.ops.keys()]
    long, short = ([_is_caught(*pair, is_short) for pair in pairs] for is_short in (False, True))
    lost = sum(before and not now for before, now in zip(long, short, strict=True))
    return Row(
        "Detection: faults under a baseline of other faults of their op",
        f"of {len(pairs)} pairs, {sum(short)} caught by a line for each fault, "
        f"{sum(long)} by one for each finding; {lost} lost",
        "none lost",
        not lost,
    )


def _is_caught(known: Results, run: Results, is_short: bool) -> bool:
    if not is_short:  # a finding without a size gets a line of its own, as in format 1
        known = deepcopy(known)
        for finding in (finding for cell in known.cells for finding in cell.findings):
            finding.width = None
    baseline = parse(render(record(known, Baseline(), "safe").baseline))
    return any(verdict.failing for verdict in decide(run, baseline, "safe"))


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
    yield _under_baselines(faults)
    for name, rival in RIVALS.items():
        rejects = cache(rival)
        caught = [rejects(op, OPS[e.op]) and not rejects(OPS[e.op], OPS[e.op]) for op, e in faults]
        yield Row(
            f"Detection: {name}", _tally(caught, [rejects(op, OPS[e.op]) for op, e in correct])
        )
    with TemporaryDirectory() as folder:
        yield from _composites(Path(folder))
