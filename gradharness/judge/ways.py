"""Several ways of running one call, such as memory layouts: the worst counts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradharness.judge.comparison import Verdicts
from gradharness.judge.rule import Indices, severity
from gradharness.vocabulary import Outcome


class ByWay(NamedTuple):
    """For each point, the verdict on one way, and its name."""

    verdicts: Verdicts
    ways: NDArray[np.str_]


def worst_ways(by_way: Mapping[str, Verdicts]) -> list[ByWay]:
    """The worst way at each point, which is what counts.

    Where one way is `wrong` and another `nonfinite`, those are two faults. If there is such a
    point, a second entry holds those `nonfinite` ways, with every other point as a pass.
    """
    outcomes = np.array([verdicts.outcomes for verdicts in by_way.values()])
    worst = _picked(by_way, severity(outcomes).argmax(axis=0))
    ulps = np.fmax.reduce([verdicts.ulps for verdicts in by_way.values()])
    found = [ByWay(replace(worst.verdicts, ulps=ulps), worst.ways)]
    hidden = (outcomes == Outcome.NONFINITE) & (worst.verdicts.outcomes == Outcome.WRONG)
    if hidden.any():
        second = _picked(by_way, hidden.argmax(axis=0))
        only = np.where(hidden.any(axis=0), second.verdicts.outcomes, Outcome.PASS.value)
        found.append(ByWay(replace(second.verdicts, outcomes=only), second.ways))
    return found


def _picked(by_way: Mapping[str, Verdicts], picks: Indices) -> ByWay:
    picked, *others = by_way.values()
    for way, other in enumerate(others, 1):
        if len(chosen := np.flatnonzero(picks == way)):
            picked = picked.with_rows(chosen, other.at(chosen))
    return ByWay(picked, np.array(list(by_way))[picks])
