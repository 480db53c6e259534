"""Runs cells as a test runner asks for them, in workers that stay alive between tests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gradharness.errors import UsageError, choose
from gradharness.options import Options, usual_lengths
from gradharness.results.gate.case import Case, case_of
from gradharness.results.model import CellKey
from gradharness.run.executor import Executor
from gradharness.vocabulary import ORDER

# Each means what the option of that name means to `gradharness run`.
OPTIONS = (
    *("backend", "op", "impl", "dtype", "mode", "device", "specs", "compiled", "level", "seed"),
    *("examples", "sizes", "lengths", "timeout", "baseline", "strict_baseline"),
)


class Cases:
    def __init__(self, given: Mapping[str, Any], shares_work: bool = False) -> None:
        """`shares_work` says that other processes run some of the selected cells."""
        chosen = {choose("option", name, OPTIONS): given[name] for name in given}
        chosen["lengths"] = given.get("lengths") or usual_lengths(given.get("compiled"))
        options = Options.given(**chosen)
        # A test may change the working directory before the workers start.
        self._executor = Executor(replace(options, specs=tuple(p.resolve() for p in options.specs)))
        self._strict, self._shares_work = options.strict_baseline, shares_work
        self._waiting: dict[tuple[object, ...], set[CellKey]] = {}
        self._cases: dict[CellKey, Case] = {}
        try:
            self.cells = list(self._executor.plan())
            if not self.cells:
                raise UsageError("no cell matches the filters")
        except BaseException:
            self.close()
            raise

    def select(self, cell: CellKey) -> None:
        """Say that a cell will be asked for, so that it may run along with its neighbours."""
        self._waiting.setdefault(self._batch_of(cell), set()).add(cell)

    def case(self, cell: CellKey) -> Case:
        if cell not in self._cases:
            batch = sorted({cell} | self._waiting.pop(self._batch_of(cell), set()))
            try:
                verdicts = self._executor.gate.decide(self._executor.run(batch))
            except UsageError as error:
                self.close()
                self._cases |= dict.fromkeys(batch, Case("failed", f"error: {error}"))
            else:
                self._cases |= {v.cell.key: case_of(v, self._strict) for v in verdicts}
        return self._cases[cell]

    def judges_anything(self) -> bool:
        """A gradient, if any cell asks for one. It runs cells only until the first that does."""
        cells = [cell for cell in self.cells if ORDER[cell.mode]]
        if cells:
            return any(self.case(cell).has_gradient for cell in cells)
        return any(self.case(cell).status != "skipped" for cell in self.cells)

    def close(self) -> None:
        """End the workers. They start again if another cell is asked for."""
        self._executor.close()

    def _batch_of(self, cell: CellKey) -> tuple[object, ...]:
        # Cells of one op share their samples and compile together. Processes that share the
        # work take smaller batches, since each may run a cell that falls to another.
        return cell.backend, cell.op, self._shares_work and (cell.impl, cell.dtype)
