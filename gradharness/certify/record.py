"""The results file of a certification, which is whole at every moment and is resumed from."""

import json
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradharness.errors import UsageError
from gradharness.files import read_text
from gradharness.results.io import MAX_BYTES, write_results
from gradharness.results.model import Answer, Cell, CellKey, Finding, Results
from gradharness.results.not_run import NOT_YET
from gradharness.run.executor import Executor
from gradharness.store import code_digest

_SHARE_OF_TIME_FOR_WRITING = 0.05


class Record:
    def __init__(self, path: Path, executor: Executor, planned: dict[CellKey, Cell]) -> None:
        self._path, self._executor = path, executor
        self._cells = {
            key: replace(cell, not_run=cell.not_run or NOT_YET) for key, cell in planned.items()
        }
        self._lock, self._next_write = threading.RLock(), 0.0
        if path.exists():
            self._resume()

    @property
    def waiting(self) -> list[CellKey]:
        return [key for key, cell in self._cells.items() if cell.not_run == NOT_YET]

    def add(self, cell: Cell) -> None:
        with self._lock:
            self._cells[cell.key] = cell
            if time.monotonic() >= self._next_write:
                self.write()

    def write(self) -> Results:
        with self._lock:
            start, results = time.monotonic(), self._results()
            write_results(results, self._path)
            self._next_write = start + (time.monotonic() - start) / _SHARE_OF_TIME_FOR_WRITING
            return results

    def _results(self) -> Results:
        results = self._executor.results(list(self._cells.values()))
        results.environment["source"] = code_digest(("**/*.py",))
        return results

    def _resume(self) -> None:
        try:
            stored = json.loads(read_text(self._path, MAX_BYTES))
            cells, before = [_cell(fields) for fields in stored["cells"]], _circumstances(stored)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise UsageError(
                f"{self._path}: damaged, or no results; choose another --out"
            ) from None
        now = _circumstances(vars(self._results()))
        differing = [name for name in now if before[name] != now[name]]
        if any(cell.key not in self._cells for cell in cells):
            differing.append("choice of cells")
        if differing:
            raise UsageError(
                f"{self._path} cannot be resumed, since it had another {differing[0]}; "
                "choose another --out"
            )
        self._cells |= {cell.key: cell for cell in cells}


def _circumstances(results: dict[str, Any]) -> dict[str, Any]:
    environment = results["environment"]
    return {
        "build of gradharness": environment.get("source"),
        "framework or device": environment.get("backends"),
        "seed or option": (results["seed"], results["options"]),
    }


def _cell(fields: dict[str, Any]) -> Cell:
    """Without msgspec, which a machine with no network may lack."""
    cell = Cell(**fields)
    cell.findings = [Finding(**finding) for finding in fields["findings"]]
    cell.answers = [Answer(**answer) for answer in fields["answers"]]
    return cell
