"""The second chances that a point gets, in every command."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from gradharness.judge.rule import Indices, Outcomes
from gradharness.vocabulary import Outcome

# A point that comes out worse than this may have been on the other side of an edge.
WORST_WITHOUT_EDGE_RETRY = Outcome.HAZARD


class Edges(Enum):
    EXACT = auto()
    ROUNDED = auto()  # those that depend on a parameter or a literal lie on a number of the dtype
    CROSSED = auto()  # a test that rounding may decide goes the other way


class Interpretation(NamedTuple):
    """How an implementation may rightly have understood a point."""

    edges: Edges = Edges.EXACT
    flushed: bool = False  # subnormal inputs and outputs are zero


# The outcomes of some of the points under a interpretation; `unspecified` where it does not apply.
JudgeAgain = Callable[[Interpretation, Indices], Outcomes]


def retry(outcomes: Outcomes, judge_again: JudgeAgain, flushes: bool) -> Outcomes:
    """Improve the outcomes in place. They have shape (p,), or (2, p) for a best and a worst."""

    def with_flushing(own: Outcomes, edges: Edges, chosen: Indices) -> Outcomes:
        if flushes:
            flushed = partial(judge_again, Interpretation(edges, flushed=True))
            _improve(own, Outcome.FLUSHED, Outcome.FLUSHED, lambda some: flushed(chosen[some]))
        return own

    def under(edges: Edges, chosen: Indices) -> Outcomes:
        return with_flushing(judge_again(Interpretation(edges), chosen), edges, chosen)

    with_flushing(outcomes, Edges.EXACT, np.arange(outcomes.shape[-1]))
    for edges in (Edges.ROUNDED, Edges.CROSSED):
        _improve(outcomes, WORST_WITHOUT_EDGE_RETRY, Outcome.CONVENTION, partial(under, edges))
    return outcomes


def no_claim(*shape: int) -> Outcomes:
    return np.full(shape, Outcome.UNSPECIFIED, np.uint8)


def _improve(
    outcomes: Outcomes, worse_than: Outcome, at_best: Outcome, again: Callable[[Indices], Outcomes]
) -> None:
    worst = np.atleast_2d(outcomes)[-1]
    chosen = np.flatnonzero((worst > worse_than.value) & (worst != Outcome.UNSPECIFIED.value))
    if len(chosen):
        earned = np.maximum(again(chosen), at_best.value)
        outcomes[..., chosen] = np.minimum(outcomes[..., chosen], earned)
