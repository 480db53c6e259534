"""Points of arrays within rounding of a singularity, which no sample of the envelope need hit."""

import math

import numpy as np

from gradharness.exact.oracle.close_calls import is_at_end_of_domain
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.truth import Claim
from gradharness.floats import Floats

# From a pole, a gradient this many times smaller than its scale over eps is a few ULP away.
_ULPS = 16


def is_beside_singularity(oracle: Oracle, point: Floats) -> bool:
    """A pole or the end of the domain. Exactly there, the edge has its own rule."""
    program, fmt, truth = oracle.program, oracle.fmt, oracle.truth(point[None], 1)
    if (truth.claims != Claim.SMOOTH).any() or not np.isfinite(point).all():
        return False
    with np.errstate(all="ignore"):
        steep = np.abs(truth.numbers) * _ULPS * fmt.eps > oracle.scale(
            point[None], 1, program.result
        )
        # Only a move of all that rounding allows shows a pole from a function that is just large.
        low, high = oracle.envelopes(point[None], 1) if steep.any() else (0, 0)
        is_pole = (steep & (high - low > np.abs(truth.numbers) / 4)).any()
    return bool(is_pole) or is_at_end_of_domain(program, fmt, point)


def is_as_large_as_beside(oracle: Oracle, point: Floats, order: int, size: float) -> bool:
    """Whether an answer at a pole is as large as the truth a few ULP off, as rounding makes it."""
    counts = np.random.RandomState(0).choice([-2, -1, 1, 2], (4, len(point)))
    truth = oracle.truth(oracle.fmt.step(point, counts * (point != 0)), order)
    sizes = np.abs(truth.numbers).reshape(len(counts), -1).max(axis=1)
    is_smooth = (truth.claims == Claim.SMOOTH).reshape(len(counts), -1).all(axis=1)
    return bool(_ULPS * size >= sizes[is_smooth].min(initial=math.inf))
