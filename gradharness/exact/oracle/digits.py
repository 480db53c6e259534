"""The truth at one point in decimal, to more digits than any dtype holds."""

from typing import Any

import numpy as np
from mpmath import libmp

from gradharness.exact.arithmetic.bounded import Raw
from gradharness.exact.arithmetic.exact import Point, to_float
from gradharness.exact.oracle.claims import FINEST, Accuracy
from gradharness.exact.oracle.point import PointTruth, truth_at
from gradharness.exact.program.model import Program
from gradharness.exact.truth import Claim

DIGITS = 25
# Digits are wanted of numbers far below any dtype's range too, where they can be had.
_DEEP = Accuracy(96, -12_000)


def in_digits(program: Program, point: Point, order: int) -> tuple[PointTruth, Any]:
    """The truth, and an array of its numbers as text: `nan` outside the domain, None if unknown."""
    truth = truth_at(program, point, order, _DEEP)
    if Claim.UNSPECIFIED in truth.claims:
        truth = truth_at(program, point, order, FINEST)
    shape = program.result.shape + (program.n,) * order
    texts = [_decimal(x) for x in truth.numbers]
    if Claim.OUTSIDE not in truth.claims:
        texts = [None if text == "nan" else text for text in texts]
    return truth, np.array(texts, object).reshape(shape)


def _decimal(x: Raw) -> str | None:
    if not x[1]:
        return repr(to_float(x))
    return str(libmp.to_str(x, DIGITS, strip_zeros=x[3] <= 53))
