"""The verdict rule, number by number. It is pure, and every command uses it.

docs/contributing/judging.md explains each row.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format
from gradharness.vocabulary import Outcome

Outcomes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

ULPS = 4

# What a zero, another finite number, an infinity and a NaN earn where no one number is right.
_P, _C, _H = Outcome.PASS, Outcome.CONVENTION, Outcome.HAZARD
_WITHOUT_A_NUMBER = np.zeros((len(Claim), 4), np.uint8)
_WITHOUT_A_NUMBER[Claim.INFINITE_SLOPE] = (_P, _C, _H, Outcome.NONFINITE)
_WITHOUT_A_NUMBER[Claim.UNDEFINED] = (_P, _C, _H, _H)
_WITHOUT_A_NUMBER[Claim.POLE] = (Outcome.WRONG, Outcome.WRONG, _P, _H)
_WITHOUT_A_NUMBER[Claim.NO_HESSIAN] = (_P, _P, _H, _H)
_WITHOUT_A_NUMBER[Claim.OUTSIDE] = (_C, _C, _C, _P)
_WITHOUT_A_NUMBER[Claim.FINITE_VALUE] = (Outcome.UNSPECIFIED, Outcome.UNSPECIFIED, _H, _H)
_WITHOUT_A_NUMBER[Claim.UNSPECIFIED] = Outcome.UNSPECIFIED


@dataclass(frozen=True)
class Tolerance:
    """An approximation that the user intends. Whatever lies within it passes."""

    rtol: float = 0.0
    atol: float = 0.0

    def holds(self, got: Floats, truth: Floats, largest: Floats | None) -> Mask:
        with np.errstate(all="ignore"):
            error = np.abs(got - truth)
            return np.isfinite(error) & (error <= self.atol + self.rtol * _size(truth, largest))


EXACT = Tolerance()


def ulp_errors(fmt: Format, got: Floats, truth: Floats, largest: Floats | None = None) -> Floats:
    """The distance to the rounded truth. Infinity counts as the number after the largest."""
    expected = fmt.round(truth)
    with np.errstate(all="ignore"):
        spacing = fmt.ulp(_size(expected, largest))
        errors = np.abs(got - expected) / spacing
        overflowed = np.isinf(got)
        if overflowed.any():
            last = np.copysign(fmt.largest, got)
            to_infinity = np.where(got == expected, 0.0, np.abs(last - expected) / spacing + 1)
            errors = np.where(overflowed, to_infinity, errors)
        return np.where(np.isinf(expected) & ~overflowed, np.inf, errors)


def _size(numbers: Floats, largest: Floats | None) -> Floats:
    """What ULPs and relative errors are taken of."""
    return (
        np.abs(numbers)
        if largest is None
        else np.where(np.isnan(largest), np.abs(numbers), largest)
    )


def _eps(fmt: Format, largest: Floats | None) -> Floats | float:
    return fmt.eps if largest is None else fmt.eps * np.where(np.isnan(largest), 1.0, largest)


def _noise(fmt: Format, largest: Floats | None, scale: Floats | float) -> Floats | float:
    return fmt.eps * (scale if largest is None else np.fmax(largest, scale))


def may_be_noise(fmt: Format, got: Floats, truth: Floats, largest: Floats | None) -> Mask:
    """The numbers whose outcome may depend on the scale."""
    with np.errstate(all="ignore"):
        error = np.abs(got - truth)
        return np.isfinite(error) & (error > fmt.eps**0.5 * _size(truth, largest))


def outcome_bounds(
    fmt: Format, got: Floats, truth: Floats, largest: Floats | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best and the worst that a number can earn by any envelope, and its share of √eps."""
    with np.errstate(all="ignore"):
        size, error = _size(truth, largest), np.abs(got - truth)
        share = np.where(np.isfinite(error), error / (fmt.eps**0.5 * size), np.inf)
        is_off = ulp_errors(fmt, got, truth, largest) > ULPS
        may_pass = ~is_off | (error <= ULPS * (fmt.ulp(size) + _eps(fmt, largest)))
    best = np.select([np.isnan(got), may_pass], [Outcome.NONFINITE, _P], Outcome.IMPRECISE)
    rows = [np.isnan(got), ~is_off, share <= 1]
    worst = np.select(rows, [Outcome.NONFINITE, _P, Outcome.IMPRECISE], Outcome.WRONG)
    return best.astype(np.uint8), worst.astype(np.uint8), np.where(is_off, share, 0)


def judge_numbers(
    fmt: Format,
    got: Floats,
    truth: Floats,
    envelope: tuple[Floats, Floats] | None = None,
    largest: Floats | None = None,
    tolerance: Tolerance = EXACT,
    scale: Floats | float = 1.0,
) -> Outcomes:
    """Where one number is right. `largest` is NaN for a number that stands alone.

    `scale` is the size that rounding noise is measured against, which earns no `pass`.
    An envelope can only improve an outcome, so it may be left out where it would change nothing.
    """
    low, high = envelope or (truth, truth)
    with np.errstate(all="ignore"):
        size = _size(truth, largest)
        eps = _eps(fmt, largest)
        error = np.abs(got - truth)
        low = fmt.round(fmt.round(low) - ULPS * fmt.ulp(_size(low, largest)))
        high = fmt.round(fmt.round(high) + ULPS * fmt.ulp(_size(high, largest)))
        in_envelope = (low <= got) & (got <= high)
        finite = np.isfinite(error)
        passes = ulp_errors(fmt, got, truth, largest) <= ULPS
        passes |= in_envelope & finite & (error <= ULPS * (fmt.ulp(size) + eps))
        if tolerance != EXACT:
            passes |= tolerance.holds(got, truth, largest)
        noise = _noise(fmt, largest, scale)
        flipped = (np.sign(got) * np.sign(truth) < 0) & (np.abs(truth) >= 2 * noise)
        rows = {
            Outcome.PASS: passes,
            Outcome.IMPRECISE: in_envelope | (finite & (error <= fmt.eps**0.5 * size)),
            Outcome.LOST: finite & (error <= 8 * noise) & ~flipped,
            Outcome.NONFINITE: np.isnan(got) | (np.isinf(got) & np.isfinite(fmt.round(truth))),
        }
    return np.select(list(rows.values()), list(rows), Outcome.WRONG).astype(np.uint8)


def strain(
    fmt: Format,
    got: Floats,
    truth: Floats,
    envelope: tuple[Floats, Floats],
    largest: Floats | None,
    scale: Floats,
) -> Floats:
    """How near each error is to failing: what rounding does not explain, over what is allowed.

    It decides no outcome, and only steers the search.
    """
    with np.errstate(all="ignore"):
        size, eps = _size(truth, largest), _eps(fmt, largest)
        excess = np.fmax(envelope[0] - got, got - envelope[1]) - ULPS * (fmt.ulp(size) + eps)
        share = excess / np.maximum(fmt.eps**0.5 * size, 8 * _noise(fmt, largest, scale))
    return np.where(np.isfinite(share) & (share > 0), share, 0.0)


def judge_without_number(got: Floats, claims: NDArray[np.uint8]) -> Outcomes:
    """Where the claim is neither `SMOOTH` nor `SET`."""
    kind = (got != 0).astype(np.intp) + ~np.isfinite(got) + np.isnan(got)
    return _WITHOUT_A_NUMBER[claims, kind]


def judge_masked(got: Floats) -> Outcomes:
    rows = [got == 0, np.isfinite(got)]
    return np.select(rows, [Outcome.PASS, Outcome.WRONG], Outcome.HAZARD).astype(np.uint8)


def severity(outcomes: Outcomes) -> NDArray[np.float32]:
    """An order in which `unspecified` hides a pass, but no fault."""
    return np.where(outcomes == Outcome.UNSPECIFIED, 1.5, outcomes).astype(np.float32)


def worst(outcomes: Outcomes) -> tuple[Outcomes, Indices]:
    """For each point, on the first axis: its worst outcome, and which of its numbers has it."""
    flat = outcomes.reshape(len(outcomes), -1)
    if flat.shape[1] == 1:
        return flat[:, 0].copy(), np.zeros(len(flat), np.intp)
    entries = severity(flat).argmax(axis=1)
    return flat[np.arange(len(flat)), entries], entries
