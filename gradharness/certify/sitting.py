"""One sitting: the most telling cells first, until they or the time run out."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gradharness.certify.record import Record
from gradharness.errors import UsageError
from gradharness.results.model import Cell, CellKey, Results, grouped
from gradharness.run.executor import Executor

# The faults that started the project, with `entr` for the trap of `where`.
SEED_OPS = ("acos", "atan2", "entr", "sinc", "sqrt")
_DTYPES_BY_USE = ("float32", "float64", "bfloat16", "float16")
_STOPPING_SECONDS = 0.2


def stage_of(cell: Cell) -> tuple[int, int]:
    group = 0 if cell.op in SEED_OPS else 1 if cell.kind == "safe" else 2
    return group, _DTYPES_BY_USE.index(cell.dtype)


def sit(
    executor: Executor, device: str, out: Path, deadline: float, notify: Callable[[str], None]
) -> tuple[Results, int]:
    """The results so far, and how many cells still wait. The deadline is of `time.monotonic`."""
    planned = _on_device(executor.plan(), device, notify)
    record = Record(out / "results.json", executor, planned)
    record.write()
    try:
        _judge_until(deadline, executor, record, planned)
    finally:
        results = record.write()
    return results, len(record.waiting)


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


def _judge_until(
    deadline: float, executor: Executor, record: Record, planned: dict[CellKey, Cell]
) -> None:
    finished = threading.Event()

    def stop_at_the_deadline() -> None:
        pause = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
        while not finished.wait(pause):
            executor.close()
            pause = _STOPPING_SECONDS  # a stage that was just starting may open them again

    stages = grouped((planned[key] for key in record.waiting), stage_of)
    threading.Thread(target=stop_at_the_deadline, daemon=True).start()
    try:
        for stage in sorted(stages):
            if time.monotonic() < deadline:
                with suppress(InterruptedError):
                    executor.judge({cell.key: cell for cell in stages[stage]}, record.add, True)
    finally:
        finished.set()
