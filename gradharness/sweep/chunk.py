"""One chunk of inputs: run the implementation on it, judge every answer, and tally."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.errors import UsageError
from gradharness.floats import Floats, widen
from gradharness.judge.comparison import Verdicts
from gradharness.results.model import Finding
from gradharness.results.regions import region_codes
from gradharness.run.findings import error_of, finding_of
from gradharness.run.judged import Judged
from gradharness.run.trial import Raised, Trial
from gradharness.sweep.fast import FastPath, Judgements
from gradharness.sweep.patterns import Span, inputs_of, value_of
from gradharness.sweep.screen import Singles
from gradharness.sweep.tally import Group, Tally, groups
from gradharness.vocabulary import OUTCOMES

_AUDITED_AT_ONCE = 1 << 15
_SEEDED = 1 << 12  # inputs of a batch


class Chunk:
    def __init__(self, trial: Trial, judge: FastPath, audit: bool) -> None:
        self._trial, self._judge, self._audit = trial, judge, audit
        self._fmt, self._program = judge.fmt, judge.program
        self._call = trial.call(np.zeros((1, 1)))
        judge.exact.values_at = lambda x: next(iter(trial.observe(x, "value").values()))
        self._tally = Tally()
        self._groups: dict[tuple[int, int], Group] = {}

    def run(self, span: Span) -> Tally:
        """Raises `NotRun`. If the implementation raises, the tally holds that error alone."""
        for batch in span.cut(self._trial.backend.sweep_batch):
            try:
                ways = self._observe(batch)
            except Raised as error:
                finding = error_of(
                    self._trial, widen(inputs_of(self._fmt, batch))[:, None], str(error)
                )
                return Tally({"error": 1}, [replace(finding, found_by="sweep", count=1)])
            self._judge_batch(batch, ways)
        counts: Counter[str] = Counter()
        for (outcome, region), group in self._groups.items():
            counts[OUTCOMES[outcome]] += group.count
            self._tally.findings.append(self._finding(outcome, region, group))
        self._tally.counts = dict(counts + Counter({"pass": span.size - counts.total()}))
        return self._tally

    def _observe(self, span: Span) -> dict[str, Singles]:
        (name,), inputs = self._call.args, inputs_of(self._fmt, span)
        call = replace(self._call, args={name: inputs})
        ways = self._trial.evaluate(call)
        # Signed seeds go to an even sample, and to all inputs only if that shows a difference.
        step = max(1, len(inputs) // _SEEDED)
        sample = replace(call, args={name: inputs[::step]})
        if self._trial.nonlinear_ways(sample, {way: got[::step] for way, got in ways.items()}):
            ways = ways | self._trial.nonlinear_ways(call, ways)
        with np.errstate(all="ignore"):
            return {way: got.astype(np.float32, copy=False).ravel() for way, got in ways.items()}

    def _judge_batch(self, span: Span, ways: dict[str, Singles]) -> None:
        (first, got), *others = ways.items()
        judgements = self._rule_on(span, got, None)
        earlier = [(first, got, judgements.outcomes)]
        for way, other in others:
            changed = other.view(np.int32) != got.view(np.int32)
            if changed.any() and (changed := changed & ~(np.isnan(got) & np.isnan(other))).any():
                again = self._rule_on(span, other, changed)
                earlier.append((way, other, again.outcomes))
                outcomes = np.maximum(judgements.outcomes, again.outcomes)
                judgements = Judgements(outcomes, np.maximum(judgements.locations, again.locations))
        for key, group in groups(self._program.args, self._fmt, span, judgements):
            for pattern in (group.first, group.last, group.witness):
                index = pattern - span.start
                way, answers, _ = next(each for each in earlier if each[2][index] == key[0])
                group.seen[pattern] = way, float(answers[index])
            if key in self._groups:
                self._groups[key].take(group, self._fmt)
            else:
                self._groups[key] = group

    def _rule_on(self, span: Span, got: Singles, wanted: NDArray[np.bool_] | None) -> Judgements:
        judgements = self._judge.judge(span, got, self._tally.worst, wanted)
        self._tally.by_mpmath += judgements.by_mpmath
        if self._audit:
            chosen = np.arange(span.size) if wanted is None else np.flatnonzero(wanted)
            for start in range(0, len(chosen), _AUDITED_AT_ONCE):
                part = chosen[start : start + _AUDITED_AT_ONCE]
                self._confirm(span.start + part, widen(got[part]), judgements.outcomes[part])
        return judgements

    def _confirm(self, patterns: Any, got: Floats, outcomes: Any) -> Verdicts:
        """mpmath's verdicts, which must be what the fast path said."""
        x, worst = value_of(self._fmt, patterns), self._tally.worst
        verdicts = self._judge.exact.judge(x, got)
        missed = np.isfinite(verdicts.ulps) & (verdicts.ulps > max(worst.ulps, worst.at_most))
        if len(differing := np.flatnonzero((verdicts.outcomes != outcomes) | missed)):
            index = differing[0]
            raise UsageError(
                f"{self._trial.key.id}: the sweep's fast truth cannot be trusted: of the answer "
                f"{float(got[index])!r} at {float(x[index])!r}, mpmath says "
                f"{OUTCOMES[verdicts.outcomes[index]]} ({verdicts.ulps[index]:g} ULP), and it says "
                f"{OUTCOMES[np.broadcast_to(outcomes, x.shape)[index]]}; "
                "declare any narrow feature of the spec as an edge"
            )
        return verdicts

    def _finding(self, outcome: int, region: int, group: Group) -> Finding:
        patterns = [group.witness, group.first, group.last]
        ways, answers = zip(*(group.seen[pattern] for pattern in patterns), strict=True)
        verdicts = self._confirm(patterns, np.array(answers), outcome)
        points = value_of(self._fmt, patterns)[:, None]
        regions = region_codes(self._program.args, self._fmt, points, verdicts.locations)
        judged = Judged(points, regions, verdicts, np.array(ways))
        finding = replace(
            finding_of(self._trial, judged, np.arange(3), "sweep", 1),
            count=group.count,
            overflows=0,
        )
        if finding.outcome == "unspecified" and np.isinf(points).all():
            finding.message = "no claim is made at infinity"
        return finding
