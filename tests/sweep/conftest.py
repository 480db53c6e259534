import numpy as np
import pytest

from gradharness.floats import FORMATS
from gradharness.judge.referee import Answers, Referee
from gradharness.sweep.fast import FastJudge
from gradharness.sweep.patterns import value_of
from gradharness.sweep.worst import WorstError
from gradharness.vocabulary import ORDER, OUTCOMES


def faulty_answers(fmt, truth, rng):
    """Answers on both sides of every threshold of the rule: in long runs, and one by one."""
    count, eps = len(truth), fmt.eps
    right = fmt.round(np.where(np.isnan(truth), 0, truth))
    run = 2 ** (fmt.precision // 2 + 1)

    def draw(values):
        runs = np.repeat(rng.choice(values, count // run + 1), run)[:count]
        scattered = np.repeat(rng.random(count // run + 1) < 0.25, run)[:count]
        return np.where(scattered, rng.choice(values, count), runs)

    signs = draw([-1, 1])
    with np.errstate(all="ignore"):
        faults = [
            *[np.where(np.isnan(truth), np.nan, right)] * 3,
            *[fmt.step(right, draw(np.arange(-14, 15)))] * 3,
            right * (1 + signs * eps**0.5 * rng.uniform(0.7, 1.3, count)),
            right * rng.uniform(-1.1, 1.1, count),
            right + signs * eps * draw([1, 4, 5, 8, 9]),
            fmt.flush(right),
            -right,
            draw([0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, fmt.largest, fmt.smallest]),
        ]
    return fmt.round(np.choose(draw(np.arange(len(faults))), faults))


def compare(problem, dtype, mode, spans, flushing=(False, True)):
    """Holds the fast path to mpmath at every input. Gives the share that it left to mpmath."""
    fmt, order, rng = FORMATS[dtype], ORDER[mode], np.random.default_rng(0)
    referee = Referee(problem, fmt, persistent=False)
    asked = judged = 0
    for flushes in flushing:
        judge = FastJudge(problem, fmt, mode, flushes)
        for span in spans:
            x = value_of(fmt, np.arange(*span))[:, None]
            got = faulty_answers(fmt, referee.oracle.truth(x, order).numbers.ravel(), rng)
            answers = Answers(got.reshape(-1, *problem.shape(order)))
            exact, worst = referee.judge(x, mode, answers, flushes), WorstError()
            fast = judge.judge(span, got.astype(np.float32), worst)
            differing = np.flatnonzero(
                (fast.outcomes != exact.outcomes)
                | ((fast.places != exact.places) & (exact.outcomes > 0))
            )
            assert not [
                (x[i, 0], got[i], OUTCOMES[fast.outcomes[i]], OUTCOMES[exact.outcomes[i]], flushes)
                for i in differing[:5]
            ]
            largest = exact.ulps[np.isfinite(exact.ulps)].max(initial=-1)
            assert worst.ulps <= largest <= max(worst.ulps, worst.at_most)
            assert worst.ulps < 0 or exact.ulps[worst.pattern - span.start] == worst.ulps
            asked, judged = asked + fast.by_mpmath, judged + span.size
    return asked / judged


@pytest.fixture
def agreement():
    return compare
