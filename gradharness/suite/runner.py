"""Runs cells as a test runner asks for them, in workers that stay alive between tests."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from gradharness.api import Names, Place, names_in, path_of
from gradharness.cli.gate import Gate
from gradharness.errors import UsageError
from gradharness.results.model import CellKey
from gradharness.run.engine import Session
from gradharness.run.request import DEFAULT_EXAMPLES, DEFAULT_TIMEOUT, Request
from gradharness.suite.case import Case, case_of


class Settings(NamedTuple):
    """Each means what the option of that name means to `gradharness run`."""

    backend: Names = ()
    op: Names = ()
    impl: Names = ()
    dtype: Names = ()
    mode: Names = ()
    device: Names = ()
    specs: Place | Iterable[Place] = ()
    compiled: bool = False
    level: str | None = None
    seed: int = 0
    examples: int = DEFAULT_EXAMPLES
    timeout: float = DEFAULT_TIMEOUT
    baseline: Place | None = None
    strict_baseline: bool = False


class Runner:
    def __init__(self, settings: Settings, shares_work: bool = False) -> None:
        """`shares_work` says that other processes run some of the selected cells."""
        self._gate = Gate(
            baseline=path_of(settings.baseline),
            strict=settings.strict_baseline,
            level=settings.level,
        )
        specs = [settings.specs] if isinstance(settings.specs, str | PathLike) else settings.specs
        self._request = Request(
            backends=names_in(settings.backend),
            ops=names_in(settings.op),
            impls=names_in(settings.impl),
            dtypes=names_in(settings.dtype),
            modes=names_in(settings.mode),
            devices=names_in(settings.device),
            spec_paths=tuple(Path(place).resolve() for place in specs),
            compiled=settings.compiled,
            level=settings.level,
            seed=settings.seed,
            examples=settings.examples,
            timeout=settings.timeout,
            witnesses=self._gate.witnesses,
            has_baseline=settings.baseline is not None,
        )
        self._shares_work = shares_work
        self._session: Session | None = None
        self._waiting: dict[tuple[object, ...], set[CellKey]] = {}
        self._cases: dict[CellKey, Case] = {}
        try:
            self.cells = self._open().plan()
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
                verdicts = self._gate.decide(self._open().run(batch))
            except UsageError as error:
                self.close()
                self._cases |= dict.fromkeys(batch, Case("failed", f"error: {error}"))
            else:
                self._cases |= {v.cell.key: case_of(v, self._gate.strict) for v in verdicts}
        return self._cases[cell]

    def close(self) -> None:
        """End the workers. They start again if another cell is asked for."""
        if self._session:
            self._session.__exit__()
            self._session = None

    def _open(self) -> Session:
        self._session = self._session or Session(self._request)
        return self._session

    def _batch_of(self, cell: CellKey) -> tuple[object, ...]:
        # Cells of one op share their samples and compile together. Processes that share the
        # work take smaller batches, since each may run a cell that falls to another.
        return cell.backend, cell.op, self._shares_work and (cell.impl, cell.dtype)
