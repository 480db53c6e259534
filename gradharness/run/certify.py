"""Certifying a device in the time that there is. The results file is whole at every moment."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradharness.errors import UsageError, within
from gradharness.results.io import read_results, write_results
from gradharness.results.model import Cell, CellKey, Results, grouped
from gradharness.results.not_run import NOT_YET
from gradharness.run.executor import Executor
from gradharness.store import code_digest

# The faults that started the project, with `entr` for the trap of `where`.
SEED_OPS = ("acos", "atan2", "entr", "sinc", "sqrt")
_DTYPES_BY_USE = ("float32", "float64", "bfloat16", "float16")
_SHARE_OF_TIME_FOR_WRITING = 0.05


def certify(
    executor: Executor, device: str, out: Path, deadline: float, notify: Callable[[str], None]
) -> Results:
    """The most telling cells first, until they run out or `time.monotonic` reaches the deadline."""
    planned, path = _on_device(executor.plan(), device, notify), out / "results.json"
    cells = {key: replace(cell, not_run=cell.not_run or NOT_YET) for key, cell in planned.items()}

    def results() -> Results:
        found = executor.results(list(cells.values()))
        found.environment["source"] = code_digest(("**/*.py",))
        return found

    if path.exists():
        cells |= _resumed(path, results())
    write_results(results(), path)
    stages = grouped((planned[key] for key in cells if cells[key].not_run == NOT_YET), _stage_of)
    next_write = 0.0
    try:
        for stage in (stage for stage in sorted(stages) if time.monotonic() < deadline):
            for cell in executor.judge(stages[stage], more_to_come=True, deadline=deadline):
                cells[cell.key] = cell
                if (start := time.monotonic()) >= next_write:
                    write_results(results(), path)
                    next_write = start + (time.monotonic() - start) / _SHARE_OF_TIME_FOR_WRITING
    finally:
        write_results(final := results(), path)
    return final


def _stage_of(cell: Cell) -> tuple[int, int]:
    group = 0 if cell.op in SEED_OPS else 1 if cell.kind == "safe" else 2
    return group, _DTYPES_BY_USE.index(cell.dtype)


def _on_device(
    planned: dict[CellKey, Cell], device: str, notify: Callable[[str], None]
) -> dict[CellKey, Cell]:
    """A framework that cannot reach the device is left out, unless none can."""
    cells = {key: cell for key, cell in planned.items() if key.device == device}
    reasons = {
        backend: own[0].not_run
        for backend, own in grouped(cells.values(), lambda cell: cell.backend).items()
        if all(cell.not_run for cell in own)
    }
    lines = [f"{backend}: {reason}" for backend, reason in reasons.items()]
    if all(key.backend in reasons for key in cells):
        raise UsageError("nothing can run: " + ("; ".join(lines) or "no cell matches the filters"))
    for line in lines:
        notify(line)
    return cells


def _resumed(path: Path, fresh: Results) -> dict[CellKey, Cell]:
    with within("cannot resume; choose another --out"):
        stored = read_results(path)
        before, now = _circumstances(stored), _circumstances(fresh)
        differing = [name for name in now if before[name] != now[name]]
        if not {cell.key for cell in stored.cells} <= {cell.key for cell in fresh.cells}:
            differing.append("choice of cells")
        if differing:
            raise UsageError(f"{path} had another {differing[0]}")
    return {cell.key: cell for cell in stored.cells}


def _circumstances(results: Results) -> dict[str, Any]:
    return {
        "build of gradharness": results.environment.get("source"),
        "framework or device": results.environment.get("backends"),
        "seed or option": (results.seed, results.options),
    }
