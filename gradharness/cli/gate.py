"""The two ends of a run: refuse bad files before it, then write, print and decide after it."""

import stat
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gradharness.baseline.file import NEW_HEADING, read_baseline, render
from gradharness.baseline.model import Baseline
from gradharness.baseline.notes import baseline_notes, update_notes
from gradharness.baseline.update import record
from gradharness.baseline.verdict import Verdict, decide, judged
from gradharness.cli.summary import summary
from gradharness.errors import UsageError, choose
from gradharness.files import write_atomically
from gradharness.results.io import dumps, read_results, write_results
from gradharness.results.model import CellKey, Results
from gradharness.run.request import Witness
from gradharness.suite.case import why_not_judged
from gradharness.suite.junit import junit_xml
from gradharness.vocabulary import LEVELS


@dataclass(frozen=True)
class Conclusion:
    conforms: bool
    text: str


@dataclass(kw_only=True)
class Gate:
    baseline: Path | None = None
    update: bool = False
    strict: bool = False
    level: str | None = None
    out: Path | None = None
    junit: Path | None = None
    as_json: bool = False

    def __post_init__(self) -> None:
        if self.level is not None:
            choose("level", self.level, LEVELS)
        if self.baseline is None and (self.update or self.strict):
            flag = "--update-baseline" if self.update else "--strict-baseline"
            raise UsageError(f"{flag} needs --baseline FILE")
        self._results_file = self.out / "results.json" if self.out else None
        files = [path for path in (self.baseline, self._results_file, self.junit) if path]
        try:
            for path in files:
                if path is not self.baseline or self.update:
                    _check_writable(path)
            if len({path.resolve() for path in files}) < len(files):
                raise UsageError("--baseline, --junit and --out must name different files")
            self._known = self._read_baseline()
            if self._results_file and self._results_file.exists():
                read_results(self._results_file)
        except OSError as error:
            raise UsageError(f"{error.filename}: cannot use it: {error.strerror}") from None

    @property
    def witnesses(self) -> Mapping[CellKey, tuple[Witness, ...]]:
        return self._known.witnesses() if self._known else {}

    def finish(self, results: Results) -> int:
        """Write the files, print the JSON or the summary, and give the exit status."""
        try:
            conclusion = self.conclude(results)
        finally:
            if self.as_json:
                print(dumps(results).rstrip("\n"))
        if not self.as_json:
            print(conclusion.text)
        elif self.baseline:
            # The results do not say which findings are new.
            print(conclusion.text, file=sys.stderr)
        return 0 if conclusion.conforms else 1

    def conclude(self, results: Results) -> Conclusion:
        """`finish` without the printing."""
        if self._results_file:
            write_results(results, self._results_file)
        anything_judged = any(map(judged, results.cells))
        notes = self._record(results) if self.update and anything_judged else []
        verdicts = self.decide(results)
        if self.junit:
            write_atomically(self.junit, junit_xml(verdicts, self.strict))
        if not anything_judged:
            raise nothing_judged(verdicts)
        if self.baseline and not self.update:
            notes = baseline_notes(verdicts, self.baseline, self.strict)
        failing = [(verdict.cell, finding) for verdict in verdicts for finding in verdict.failing]
        # An entry that an update gave a new witness has not occurred on the grid yet.
        strict = self.strict and not self.update
        return Conclusion(
            conforms=not any(verdict.fails(strict) for verdict in verdicts),
            text="\n".join([summary(results, failing).rstrip("\n"), *notes]),
        )

    def decide(self, results: Results) -> list[Verdict]:
        return decide(results, self._known, self.level)

    def _read_baseline(self) -> Baseline | None:
        if self.baseline is None:
            return None
        if self.baseline.exists():
            return read_baseline(self.baseline)
        if self.update:
            return Baseline(heading=NEW_HEADING)
        raise UsageError(f"{self.baseline}: no such baseline; create it with --update-baseline")

    def _record(self, results: Results) -> list[str]:
        # Read again, since an editor or another run may have saved the file meanwhile.
        old = self._read_baseline()
        assert old is not None and self.baseline is not None
        update = record(results, old, self.level)
        if render(update.baseline) != render(old):
            write_atomically(self.baseline, render(update.baseline))
        self._known = update.baseline
        return update_notes(update, self.baseline)


def nothing_judged(verdicts: list[Verdict]) -> UsageError:
    reasons = list(dict.fromkeys(map(why_not_judged, verdicts))) or ["no cell matches the filters"]
    return UsageError("no point was judged: " + " ".join("; ".join(reasons[:3]).split()))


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
