"""How far an answer may lie from a baseline in float64, in an audit and in a regression test."""

from collections.abc import Sequence

RTOL, ATOL = 1e-3, 1e-4  # differences resolve no more


def lies_outside(got: float, bounds: Sequence[float]) -> bool:
    slack = ATOL + RTOL * max(map(abs, bounds))
    return not min(bounds) - slack <= got <= max(bounds) + slack
