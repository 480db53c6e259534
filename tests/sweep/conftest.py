import itertools

import numpy as np
import pytest

from gradharness.floats import FORMATS
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.sweep.fast import FastPath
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


def sound_answers(fmt, truth, rng):
    """Errors of a ULP at most, with a rare one of up to six that the screens must not lose."""
    count = len(truth)
    steps = np.where(
        rng.random(count) < 2e-3, rng.integers(-6, 7, count), rng.integers(-1, 2, count)
    )
    return np.where(np.isnan(truth), np.nan, fmt.step(np.nan_to_num(truth), steps))


def compare(program, dtype, mode, spans):
    """Holds the fast path to mpmath at every input. Gives the share that it left to mpmath."""
    fmt, order, rng = FORMATS[dtype], ORDER[mode], np.random.default_rng(0)
    grader = Grader(program, fmt, persistent=False)
    asked = judged = 0
    trials = [(faulty_answers, False), (faulty_answers, True), (sound_answers, False)]
    for span, (answer, flushes) in itertools.product(spans, trials):
        x = value_of(fmt, np.arange(*span))[:, None]
        got = answer(fmt, grader.oracle.truth(x, order).numbers.ravel(), rng)
        exact = grader.judge(x, mode, Answers(got.reshape(-1, *program.shape(order))), flushes)
        judge, worst = FastPath(program, fmt, mode, flushes), WorstError()
        parts = [
            judge.judge(part, np.float32(got[part.start - span.start :][: part.size]), worst)
            for part in span.cut(8192)
        ]
        outcomes = np.concatenate([part.outcomes for part in parts])
        misplaced = np.concatenate([part.locations for part in parts]) != exact.locations
        differing = (outcomes != exact.outcomes) | (misplaced & (outcomes > 0))
        assert not [
            (x[i, 0], got[i], OUTCOMES[outcomes[i]], OUTCOMES[exact.outcomes[i]], flushes)
            for i in np.flatnonzero(differing)[:5]
        ]
        largest = exact.ulps[np.isfinite(exact.ulps)].max(initial=-1)
        assert worst.ulps <= largest <= max(worst.ulps, worst.at_most)
        assert worst.ulps < 0 or exact.ulps[worst.pattern - span.start] == worst.ulps
        asked, judged = asked + sum(part.by_mpmath for part in parts), judged + span.size
    return asked / judged


@pytest.fixture
def agreement():
    return compare
