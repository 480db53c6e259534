"""The grader, for the inputs that the fast path hands on. It forgets, to bound its memory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradharness.exact.oracle.scale import scales_of
from gradharness.exact.program.model import Program
from gradharness.exact.program.pieces import with_rounded_thresholds
from gradharness.floats import Floats, Format
from gradharness.judge.comparison import Answers, Question, Verdicts
from gradharness.judge.grader import Grader
from gradharness.judge.retries import Interpretation
from gradharness.judge.rule import Indices, Outcomes
from gradharness.vocabulary import ORDER

_REMEMBERED = 1 << 17  # inputs


class ExactPath:
    def __init__(self, program: Program, fmt: Format, mode: str, flushes: bool) -> None:
        self.program, self.fmt, self.mode, self.flushes = program, fmt, mode, flushes
        self.order = ORDER[mode]
        self._grader, self._asked = Grader(program, fmt, persistent=False), 0
        self.locations = self._grader.oracle.locations
        self.rounded = with_rounded_thresholds(program, fmt)
        self.scale = float(scales_of(program, program.result, self.order).near_one[0])
        # The implementation's values, by which a derivative at a jump is judged.
        self.values_at: Callable[[Floats], Floats] | None = None

    def judge(self, x: Floats, got: Floats) -> Verdicts:
        self._asked += len(x)
        if self._asked > _REMEMBERED:
            self._grader, self._asked = Grader(self.program, self.fmt, persistent=False), len(x)
        answers = self.answers(got)
        if self.values_at and self._grader.needs_values(self.mode):
            answers = replace(answers, values=self.values_at(x[:, None]))
        return self._grader.judge(x[:, None], self.mode, answers, self.flushes)

    def judge_at(self, x: float, got: Floats) -> tuple[Outcomes, Floats]:
        """The outcomes and ULP errors of many answers at one input."""
        answers, which = _distinct(got)
        verdicts = self.judge(np.full(len(answers), x), answers)
        return verdicts.outcomes[which], verdicts.ulps[which]

    def judge_flushed(self, x: float, got: Floats) -> Outcomes:
        """The second estimate that a flushing backend gets at the subnormals of x's sign."""
        answers, which = _distinct(self.fmt.flush(got))
        zeros = np.full((len(answers), 1), np.copysign(0.0, x))
        question = Question(self._grader.criteria, zeros, self.order, self.answers(answers))
        return self._grader.under(Interpretation(flushed=True), question)[which]

    def answers(self, got: Floats) -> Answers:
        return Answers(got.astype(np.float64).reshape(-1, *self.program.shape(self.order)))


def _distinct(got: Floats) -> tuple[Floats, Indices]:
    """The different answers, and which of them each answer is."""
    bits = got.view(np.int64)
    if (bits == bits[0]).all():
        return got[:1], np.zeros(len(got), np.intp)
    distinct, which = np.unique(bits, return_inverse=True)
    return distinct.view(np.float64), which
