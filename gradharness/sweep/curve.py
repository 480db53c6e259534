"""A polynomial through the truth on consecutive inputs, with an estimate of its error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from gradharness.exact.oracle.claims import Accuracy
from gradharness.floats import Floats, Format
from gradharness.judge.rule import Indices, Mask
from gradharness.sweep.bounds import Range

MARGIN = 2  # a curve also covers this many ULPs past each end, for the envelope
MAX_DEGREE = 24

# Each has more nodes than it needs, and those to spare measure the error. The nodes are nested.
_NODES_AND_DEGREES = ((5, 1), (9, 5), (17, 12), (33, MAX_DEGREE))
_CAUTION = 8  # times the worst residual
_ROUNDING = 2.0**-50  # of evaluating a polynomial
_SPARE_BITS = 16  # beyond the format's own, that a fit must have


@dataclass(frozen=True)
class Curve:
    coefficients: Floats  # Chebyshev, over the inputs and their margins
    error: float


def oracle_error(fmt: Format, size: Floats) -> Floats:
    """How far the oracle's own number may lie from the truth."""
    accuracy = Accuracy.of(fmt)
    return size * 2.0**-accuracy.bits + 2.0**accuracy.floor


def is_sharp(fmt: Format, size: Floats, error: Floats | float, bits: int = _SPARE_BITS) -> Mask:
    return error <= size * 2.0 ** -(fmt.precision + bits) + 2.0 ** Accuracy.of(fmt).floor


def nodes(size: int, count: int, margin: int = MARGIN) -> Indices:
    """The places nearest to Chebyshev's points, both ends among them."""
    shares = (1 - np.cos(np.pi * (np.arange(count) / (count - 1)))) / 2
    return np.unique(np.rint(shares * (size - 1 + 2 * margin)).astype(np.intp)) - margin


def _scaled(places: Indices | Floats, size: int) -> Floats:
    return (places - (size - 1) / 2) / ((size - 1) / 2 + MARGIN)


def fit(
    fmt: Format, size: int, function: Callable[[Indices], Floats], margin: int = MARGIN
) -> Curve | None:
    """Through a function of the places 0 to `size` - 1. None if no polynomial follows it."""
    for count, degree in _NODES_AND_DEGREES:
        places = nodes(size, count, margin)
        values = function(places)
        # The rule does not tell one truth from another so far beyond the largest number.
        if abs(np.sum(np.sign(values) * (np.abs(values) > 3 * fmt.largest))) == len(values):
            return Curve(np.sign(values[:1]) * 3 * fmt.largest, 0.0)
        if not (np.abs(values) < 2.0**500).all():
            return None
        degree = min(degree, len(places) - 4)
        basis = chebyshev.chebvander(_scaled(places, size), degree)
        coefficients: Any = np.linalg.lstsq(basis, values, rcond=None)[0]
        coefficients += np.linalg.lstsq(basis, values - basis @ coefficients, rcond=None)[0]
        error = _CAUTION * np.abs(basis @ coefficients - values).max()
        error += _ROUNDING * np.abs(coefficients).sum()
        usual = np.sort(np.abs(values))[len(values) // 4]
        if is_sharp(fmt, usual, error):
            return Curve(coefficients, float(error))
        if count > 9 and not is_sharp(fmt, usual, error, _SPARE_BITS - fmt.precision - 4):
            return None  # twice the degree would not make up for it
    return None


@cache
def _basis(width: int, count: int, dtype: type = np.float64) -> NDArray[Any]:
    columns = chebyshev.chebvander(_scaled(np.arange(width), width), count - 1)
    return np.ascontiguousarray(columns.T, dtype)


class Tiles:
    """A curve cut into equal tiles, each so short that a few terms follow it."""

    def __init__(self, fmt: Format, curve: Curve, size: int, width: int) -> None:
        self.width = width
        count = len(curve.coefficients)
        local = chebyshev.chebpts1(count)
        places = (width - 1) / 2 + local * ((width - 1) / 2 + MARGIN)
        places = np.arange(0, size, width)[:, None] + places
        values = chebyshev.chebval(_scaled(places, size), curve.coefficients)
        centres = values[:, count // 2, None]
        terms = (values - centres) @ np.linalg.inv(chebyshev.chebvander(local, count - 1)).T
        terms[:, :1] += centres
        error = curve.error + 4 * _ROUNDING * np.abs(curve.coefficients).sum()
        error = error + oracle_error(fmt, np.abs(terms).sum(axis=1))
        tails = np.cumsum(np.abs(terms[:, ::-1]), axis=1)[:, ::-1]
        kept = max(1, int((tails > error[:, None]).any(axis=0).sum()))
        self.terms: NDArray[Any] = terms[:, :kept].copy()
        self._by_term = self.terms.T.copy()
        self.error = error + (tails[:, kept] if kept < count else 0)
        reach = np.abs(self.terms[:, 1:]).sum(axis=1) + self.error
        self.range = Range.around(self.terms[:, 0], reach)  # of each tile, with its margins

    def whole(self, rows: Indices, factors: Floats) -> Floats:
        """Every point of some tiles, times a factor for each tile."""
        terms = self.terms[rows] * factors
        basis = _basis(self.width, terms.shape[1])
        return terms @ basis if len(basis) > 1 else terms * basis

    def roughly(self, rows: Indices, factors: Floats) -> NDArray[np.float32]:
        """As `whole`, in float32 and without each tile's first term."""
        terms = (self.terms[rows, 1:] * factors).astype(np.float32)
        return terms @ _basis(self.width, terms.shape[1] + 1, np.float32)[1:]

    def near(self, places: Indices, shifts: tuple[int, ...]) -> list[Range]:
        """The truth at each shift, in ULPs, from the places."""
        rows, columns = np.divmod(places, self.width)
        terms, error = self._by_term.take(rows, axis=1), self.error.take(rows)
        return [
            Range.around(
                chebyshev.chebval(_scaled(columns + shift, self.width), terms, tensor=False), error
            )
            for shift in shifts
        ]
