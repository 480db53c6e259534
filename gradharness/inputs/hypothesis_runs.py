"""The three things that Hypothesis is run for: to draw, to climb, and to shrink."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest import mock

import hypothesis
import numpy as np
from hypothesis import Phase
from hypothesis.internal.conjecture.providers import HypothesisProvider

from gradharness.exact.spaces.strategies import Rows
from gradharness.floats import Floats


class Stop(BaseException):
    """Ends a run. Hypothesis would take an `Exception` for a failing example."""


class _Fails(Exception):
    pass


def draw(points: Rows, seed: str, count: int) -> Floats:
    drawn: list[Floats] = []
    _run(points, drawn.append, seed, count, Phase.generate)
    return np.array(drawn)


def climb(points: Rows, score: Callable[[Floats], float], seed: str, count: int) -> Floats:
    """The points that `target` tries on its way to a higher score. The score may raise `Stop`."""
    tried: dict[bytes, Floats] = {}
    scores: dict[bytes, float] = {}

    def aim(point: Floats) -> None:
        if (key := point.tobytes()) not in tried:
            tried[key] = point
            scores[key] = score(point)
        hypothesis.target(scores[key])

    _run(points, aim, seed, count, Phase.generate, Phase.target)
    return np.array(list(tried.values()))


def shrink(points: Rows, fails: Callable[[Floats], bool], count: int) -> list[Floats]:
    """The failing points that the shrinker meets, if it may try `count` different ones."""
    known: dict[bytes, bool] = {}
    failing: list[Floats] = []

    def test(point: Floats) -> None:
        if (key := point.tobytes()) not in known:
            if len(known) == count:
                raise Stop
            known[key] = fails(point)
            failing.extend([point] if known[key] else [])
        if known[key]:
            raise _Fails

    with suppress(_Fails):
        _run(points, test, "shrink", 10 * count, Phase.generate, Phase.shrink)
    return failing


def _run(
    points: Rows, test: Callable[[Floats], Any], seed: str, count: int, *phases: Phase
) -> None:
    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # not whichever the user's tests have loaded
        max_examples=count,
        phases=phases,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(points)
    def run(point: Floats) -> None:
        test(point)

    # Hypothesis mixes in the literals of local source files, so that any edit would change the
    # points of a seed. It has no setting for that.
    without_literals = mock.patch.object(
        HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None, create=True
    )
    with suppress(Stop), without_literals:
        run()
