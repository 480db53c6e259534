"""The referee, for the inputs that the fast path hands on. It forgets, so memory stays bounded."""

import numpy as np

from gradharness.floats import Floats, Format
from gradharness.judge.referee import Answers, Referee, Verdicts
from gradharness.judge.rule import Outcomes
from gradharness.spec.problem import Problem
from gradharness.sweep.patterns import Indices
from gradharness.vocabulary import ORDER

_REMEMBERED = 1 << 17  # inputs


class ExactJudge:
    def __init__(self, problem: Problem, fmt: Format, mode: str, flushes: bool) -> None:
        self.problem, self.fmt, self.mode, self.flushes = problem, fmt, mode, flushes
        self.order = ORDER[mode]
        self._referee, self._asked = Referee(problem, fmt, persistent=False), 0
        self.places = self._referee.oracle.places
        self.rounded = self._referee.rounded.problem if self._referee.rounded else None

    def judge(self, x: Floats, got: Floats) -> Verdicts:
        self._asked += len(x)
        if self._asked > _REMEMBERED:
            self._referee, self._asked = Referee(self.problem, self.fmt, persistent=False), len(x)
        return self._referee.judge(x[:, None], self.mode, self.answers(got), self.flushes)

    def judge_at(self, x: float, got: Floats) -> tuple[Outcomes, Floats]:
        """The outcomes and ULP errors of many answers at one input."""
        answers, which = _distinct(got)
        verdicts = self.judge(np.full(len(answers), x), answers)
        return verdicts.outcomes[which], verdicts.ulps[which]

    def judge_flushed(self, x: float, got: Floats) -> Outcomes:
        """The second opinion that a flushing backend gets at the subnormals of x's sign."""
        answers, which = _distinct(self.fmt.flush(got))
        zeros = np.full((len(answers), 1), np.copysign(0.0, x))
        return self._referee.once(zeros, self.order, self.answers(answers), True).outcomes[which]

    def answers(self, got: Floats) -> Answers:
        return Answers(got.astype(np.float64).reshape(-1, *self.problem.shape(self.order)))


def _distinct(got: Floats) -> tuple[Floats, Indices]:
    """The different answers, and which of them each answer is."""
    bits = got.view(np.int64)
    if (bits == bits[0]).all():
        return got[:1], np.zeros(len(got), np.intp)
    distinct, which = np.unique(bits, return_inverse=True)
    return distinct.view(np.float64), which
