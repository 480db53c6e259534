"""The two ends of a run: refuse bad files before it, then write and decide after it."""

import stat
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gradharness.errors import UsageError
from gradharness.files import write_atomically
from gradharness.options import Options
from gradharness.results.baseline.file import NEW_HEADING, read_baseline, render
from gradharness.results.baseline.model import Baseline, Row
from gradharness.results.baseline.update import record
from gradharness.results.baseline.verdict import Verdict, decide
from gradharness.results.gate.baseline_notes import baseline_notes, namesake_notes, update_notes
from gradharness.results.gate.junit import junit_xml, refuse_other_file
from gradharness.results.gate.summary import summary
from gradharness.results.io import read_results, write_results
from gradharness.results.model import Cell, CellKey, Results, Witness
from gradharness.results.not_run import is_of_a_gradient, judged_a_gradient, why_not_judged


@dataclass(frozen=True)
class Conclusion:
    conforms: bool
    text: str


class Gate:
    def __init__(self, options: Options, notes_what_ran: bool = True) -> None:
        """A baseline of tests does not note its cells, since tests come and go."""
        self._options, self._notes_what_ran = options, notes_what_ran
        self.claims: dict[Row, str] = {}  # the rows of this run's own function, with its identity
        self._results_file = options.out / "results.json" if options.out else None
        files = [path for path in (options.baseline, self._results_file, options.junit) if path]
        try:
            for path in files:
                if path is not options.baseline or options.update_baseline:
                    _check_writable(path)
            if len({path.resolve() for path in files}) < len(files):
                raise UsageError("--baseline, --junit and --out must name different files")
            self._known = self._read_baseline()
            if self._results_file and self._results_file.exists():
                read_results(self._results_file)
            if options.junit:
                refuse_other_file(options.junit)
        except OSError as error:
            raise UsageError(f"{error.filename}: cannot use it: {error.strerror}") from None

    @property
    def baseline(self) -> Baseline | None:
        return self._known

    @property
    def witnesses(self) -> Mapping[CellKey, tuple[Witness, ...]]:
        return self._known.witnesses() if self._known else {}

    @property
    def owners(self) -> Mapping[Row, str]:
        return self._known.owners if self._known else {}

    @property
    def recorded_rows(self) -> frozenset[Row]:
        return frozenset(Row(*k[:3]) for k in (self._known.ran if self._known else ()))

    @property
    def known_errors(self) -> frozenset[CellKey]:
        entries = self._known.entries if self._known else ()
        return frozenset(e.cell for e in entries if (e.outcome, e.region) == ("error", "all"))

    def conclude(self, results: Results) -> Conclusion:
        """Write the files that the options name, and decide."""
        options, notes = self._options, self.store(results)
        verdicts = self.decide(results)
        if options.junit:
            write_atomically(options.junit, junit_xml(verdicts, options.strict_baseline))
        if not any(verdict.failing for verdict in verdicts):
            if not options.shard:
                _refuse_if_idle(results.cells)
            elif not any(cell.level for cell in results.cells):
                words = "no cell that can run fell to this shard", _why_idle(results.cells)
                return Conclusion(True, ": ".join(filter(None, words)))
        notes += self.notes(verdicts)
        # An entry that an update gave a new witness has not occurred on the grid yet.
        strict = options.strict_baseline and not options.update_baseline
        return Conclusion(
            conforms=not any(verdict.fails(strict) for verdict in verdicts),
            text="\n".join([summary(results, verdicts).rstrip("\n"), *notes]),
        )

    def store(self, results: Results) -> list[str]:
        """The results file, and an update of the baseline with its notes."""
        if self._results_file:
            write_results(results, self._results_file)
        is_updated = self._options.update_baseline and any(cell.level for cell in results.cells)
        return self._record(results) if is_updated else []

    def notes(self, verdicts: list[Verdict]) -> list[str]:
        options = self._options
        if not options.baseline or options.update_baseline:
            return []
        notes = baseline_notes(verdicts, options.baseline, options.strict_baseline)
        is_failing = any(verdict.failing for verdict in verdicts)
        return notes + (namesake_notes(self.claims, self.owners) if is_failing else [])

    def decide(self, results: Results) -> list[Verdict]:
        return decide(results, self._known, self._options.level)

    def _read_baseline(self) -> Baseline | None:
        options = self._options
        if options.baseline is None:
            return None
        if options.baseline.exists():
            return read_baseline(options.baseline)
        if options.update_baseline:
            return Baseline(heading=NEW_HEADING)
        raise UsageError(f"{options.baseline}: no such baseline; create it with --update-baseline")

    def _record(self, results: Results) -> list[str]:
        # Read again, since an editor or another run may have saved the file meanwhile.
        options, old = self._options, self._read_baseline()
        assert old is not None and options.baseline is not None
        for row, owner in self.claims.items():
            if old.owners.get(row) not in (None, owner, self.owners.get(row)):
                raise UsageError(
                    f"{options.baseline}: another function has just taken {'-'.join(row)}; "
                    "update it again"
                )
        update = record(results, old, options.level, self.claims)
        if not self._notes_what_ran:
            update.baseline.ran = old.ran
        if render(update.baseline) != render(old):
            write_atomically(options.baseline, render(update.baseline))
        self._known = update.baseline
        return update_notes(update, options.baseline)


def _refuse_if_idle(cells: list[Cell]) -> None:
    """Nothing judged is no pass. Values alone are one only if nothing else was asked for."""
    asked = [cell for cell in cells if is_of_a_gradient(cell)]
    if not any(cell.level for cell in cells):
        what, idle = "point", cells
    elif asked and not any(map(judged_a_gradient, asked)):
        what, idle = "gradient", asked
    else:
        return
    raise UsageError(f"no {what} was judged: {_why_idle(idle) or 'no cell matches the filters'}")


def _why_idle(cells: list[Cell]) -> str:
    reasons = list(dict.fromkeys(map(why_not_judged, cells)))
    return " ".join("; ".join(reasons[:3]).split())


def _check_writable(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if not stat.S_ISREG(path.stat().st_mode):
            raise UsageError(f"{path}: cannot write it: it is not a regular file")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir():
        raise UsageError(f"{path}: cannot write it: {folder} is not a folder")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"{path}: cannot write it: {error.strerror}") from None
