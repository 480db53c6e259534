"""The judge's rule on ranges: the best and the worst that it can say of anything within them.

Between powers of two, an outcome can only worsen as answer and truth move apart or the envelope
narrows. So the rule is asked at the nearest and the farthest corners, on each side of such a power.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gradharness.floats import Floats, Format
from gradharness.judge import rule
from gradharness.judge.retries import Interpretation, no_claim, retry
from gradharness.judge.rule import Indices, Outcomes
from gradharness.vocabulary import Outcome


class Range(NamedTuple):
    low: Floats
    high: Floats

    @classmethod
    def around(cls, mid: Floats, radius: Floats) -> "Range":
        return cls(mid - radius, mid + radius)

    @classmethod
    def exactly(cls, numbers: Floats) -> "Range":
        return cls(numbers, numbers)

    def at(self, chosen: Indices) -> "Range":
        """The indices rise, so as many as there are numbers must be all of them."""
        if len(chosen) == len(self.low):
            return self
        return Range(self.low.take(chosen), self.high.take(chosen))

    def flushed(self, fmt: Format) -> "Range":
        return Range(fmt.flush(self.low), fmt.flush(self.high))


class Envelope(NamedTuple):
    """Each end is known only to within a range."""

    low: Range
    high: Range

    @classmethod
    def of(cls, *rows: Range) -> "Envelope":
        lows, highs = [row.low for row in rows], [row.high for row in rows]
        least, greatest = partial(reduce, np.minimum), partial(reduce, np.maximum)
        return cls(Range(least(lows), least(highs)), Range(greatest(lows), greatest(highs)))

    def at(self, chosen: Indices) -> "Envelope":
        return Envelope(self.low.at(chosen), self.high.at(chosen))

    def surely_holds(self, got: Floats) -> rule.Mask:
        return (self.low.high <= got) & (got <= self.high.low)


class Bounds(NamedTuple):
    best: Outcomes
    worst: Outcomes

    @classmethod
    def passes(cls, count: int) -> "Bounds":
        return cls(*np.zeros((2, count), np.uint8))

    @classmethod
    def no_claim(cls, count: int) -> "Bounds":
        return cls(*no_claim(2, count))

    def retried(
        self, judge_again: Callable[[Interpretation, Indices], "Bounds"], flushes: bool
    ) -> "Bounds":
        return Bounds(*retry(np.array(self), lambda *how: np.array(judge_again(*how)), flushes))


def outcome_bounds(
    fmt: Format, got: Range, truth: Range, envelope: Envelope, flushed: bool, scale: float
) -> Bounds:
    """With no retry. `flushed` is for normal inputs only, which flushing leaves where they are."""
    if flushed:
        got, truth, low, high = (part.flushed(fmt) for part in (got, truth, *envelope))
        envelope = Envelope(low, high)
    with np.errstate(all="ignore"):
        return _bounds(fmt, got, truth, envelope, scale)


def meets_subnormals(fmt: Format, numbers: Range) -> rule.Mask:
    return (numbers.low < fmt.smallest_normal) & (numbers.high > -fmt.smallest_normal)


def _bounds(fmt: Format, got: Range, truth: Range, envelope: Envelope, scale: float) -> Bounds:
    outer_low, inner_low = _extremes(fmt, envelope.low, -1)
    outer_high, inner_high = _extremes(fmt, envelope.high, 1)
    inner, outer = Range(inner_low, inner_high), Range(outer_low, outer_high)
    bounds = _corners(fmt, got, truth, inner, outer, scale)
    least, most = _spacings(fmt, truth)
    if len(chosen := np.flatnonzero(least != most)):
        got, truth, inner, outer = (part.at(chosen) for part in (got, truth, inner, outer))
        # The spacing changes at the power itself, and at the size from which numbers round to it.
        power = np.copysign(most[chosen] / fmt.eps, truth.low)
        marks = np.array([power, power * (1 - fmt.eps / 4)])
        cuts = np.sort(np.concatenate([marks, np.nextafter(marks, 0)]), axis=0)
        cuts = np.array([truth.low, *cuts.clip(*truth), truth.high])
        got, inner, outer = (Range(*np.tile(part, 3)) for part in (got, inner, outer))
        parts = _corners(
            fmt, got, Range(cuts[::2].ravel(), cuts[1::2].ravel()), inner, outer, scale
        )
        best, worst = parts.best.reshape(3, -1).min(axis=0), parts.worst.reshape(3, -1).max(axis=0)
        simple = (most[chosen] == 2 * least[chosen]) & (truth.low * truth.high > 0)
        bounds.best[chosen] = np.where(simple, best, Outcome.PASS)
        bounds.worst[chosen] = np.where(simple, worst, Outcome.WRONG)
    return bounds


def _spacings(fmt: Format, numbers: Range) -> tuple[Floats, Floats]:
    """The least and the greatest ULP of the numbers, rounded or not."""
    least = np.maximum(np.maximum(numbers.low, -numbers.high), 0)
    greatest = np.maximum(-numbers.low, numbers.high)
    return fmt.ulp(least), fmt.ulp(greatest * (1 + fmt.eps / 2))


def _extremes(fmt: Format, end: Range, side: int) -> tuple[Floats, Floats]:
    """Of an envelope's end, the values that admit the most and the least once it is widened."""
    most, least = (end.low, end.high) if side < 0 else (end.high, end.low)
    if not len(chosen := np.flatnonzero(fmt.ulp(most) != fmt.ulp(least))):
        return most, least
    extremes = []
    for sense, own in ((side, most.copy()), (-side, least.copy())):
        below = np.copysign(fmt.ulp(own[chosen]) / fmt.eps, own[chosen])
        powers = np.array([own[chosen], below, 2 * below])
        options = np.concatenate([powers, np.nextafter(powers[1:], 0)]).clip(*end.at(chosen))
        widened = fmt.round(options) + side * rule.ULPS * fmt.ulp(options)
        own[chosen] = np.choose(np.argmax(sense * widened, axis=0), options)
        extremes.append(own)
    return extremes[0], extremes[1]


def _corners(
    fmt: Format, got: Range, truth: Range, inner: Range, outer: Range, scale: float
) -> Bounds:
    judge = partial(rule.judge_numbers, fmt, scale=scale)
    near_truth = np.fmax(np.fmin(got.low, truth.high), truth.low)
    near_got = near_truth.clip(*got) if got.low is not got.high else got.low
    best = judge(near_got, near_truth, outer)
    above = got.high > truth.low
    far_got, far_truth = np.where(above, got.high, got.low), np.where(above, *truth)
    worst = judge(far_got, far_truth, inner)
    if len(both := np.flatnonzero(above & (got.low < truth.high))):
        other = judge(got.low[both], truth.high[both], inner.at(both))
        worst[both] = np.maximum(worst[both], other)
    return Bounds(best, worst)


def is_close(fmt: Format, got: Floats, truth: Range) -> rule.Mask:
    """Whether an answer passes, if only it lies in the envelope."""
    return np.maximum(got - truth.low, truth.high - got) <= rule.ULPS * fmt.eps


def ulp_ceiling(fmt: Format, got: Floats, truth: Range) -> Floats:
    """A quick bound on the ULP error; infinite or NaN where there is none."""
    distance = np.maximum(got - truth.low, truth.high - got)
    distance[(truth.low < -fmt.largest) | (truth.high > fmt.largest)] = np.inf
    return distance / fmt.ulp(np.maximum(np.maximum(truth.low, -truth.high), 0)) + 0.5


def ulp_bounds(fmt: Format, got: Range, truth: Range) -> Range:
    """The least and greatest finite ULP error; -1 for both where there surely is none."""
    with np.errstate(all="ignore"):
        rounded = Range(fmt.round(truth.low), fmt.round(truth.high))
        up, down = (
            rule.ulp_errors(fmt, got.high, rounded.low),
            rule.ulp_errors(fmt, got.low, rounded.high),
        )
        least, most = np.minimum(up, down), np.maximum(up, down)
        overlap = (got.high > rounded.low) & (got.low < rounded.high)
        finest = fmt.ulp(np.maximum(np.maximum(rounded.low, -rounded.high), 0))
        ratio = fmt.ulp(np.maximum(-rounded.low, rounded.high)) / finest
        least = np.where(overlap | np.isinf(most), 0, least / ratio)
        most = most * ratio
        beyond = np.isinf(rounded.low) & (rounded.low == rounded.high)
        reaches = (got.low == rounded.low) | (got.high == rounded.low)
        most = np.where(beyond, np.where(reaches, 0, -1), most)
        most[np.isnan(got.low)] = -1
        return Range(np.where((most < 0) | (beyond & (got.low != got.high)), -1, least), most)
