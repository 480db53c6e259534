"""Strategies for a program's points: anywhere, around some points, and simpler than one."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from gradharness.exact.program.model import Program
from gradharness.exact.spaces import axis
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.number import ANCHORS
from gradharness.exact.spaces.strategies import Numbers, Rows
from gradharness.floats import Floats, Format
from gradharness.inputs.landmarks import find_landmarks

_FACTORS = (1.0, -1.0, 2.0, 0.75, -3.0)
# In binades. `target` tunes the last choice first, so the coarsest comes last.
_STEPS = (2.0**-16, 2.0**-12, 2.0**-8)
_ALL_DIGITS = 17


def anywhere(program: Program, fmt: Format) -> Rows:
    """Each argument from its space, or tied with an earlier one of its shape."""
    numbers, spaces = _numbers(program, fmt), list(program.args.spaces.values())
    parts = [space.strategy(numbers) for space in spaces]
    if program.example is not None:
        own = [program.example[columns] for columns in program.args.columns.values()]
        parts = [_like(numbers, row) | part for row, part in zip(own, parts, strict=True)]
    factors = st.sampled_from(_FACTORS)

    @st.composite
    def points(draw: Any) -> Floats:
        rows: list[Floats] = []
        for space, part in zip(spaces, parts, strict=True):
            alike = [row for row, s in zip(rows, spaces, strict=False) if s.shape == space.shape]
            if alike and draw(st.integers(0, 2)) == 2:
                earlier = numbers.combined(np.multiply, st.sampled_from(alike), factors)
                part = numbers.nudged(earlier)
            rows.append(draw(part))
        return on_spaces(program.args, fmt, np.concatenate(rows))

    return points()


def _like(numbers: Numbers, example: Floats) -> Rows:
    """An argument's example: as it is, at another size, or with another number in one entry."""

    def replaced(place: int, number: float) -> Floats:
        return np.where(np.arange(len(example)) == place, number, example)

    places = st.integers(0, len(example) - 1)
    scaled = numbers.ordinary.map(lambda x: np.where(np.isinf(example), 1, x) * example)
    return st.just(example) | scaled | st.builds(replaced, places, numbers.ordinary)


def around(args: Arguments, fmt: Format, starts: Floats) -> Rows:
    """One of the starts, with two of its numbers moved by whole steps, which `target` can climb."""
    move = st.tuples(*[st.integers(-32, 32)] * len(_STEPS))

    def moved(start: Floats, first: int, *moves: tuple[int, ...]) -> Floats:
        steps = np.zeros(args.n)
        for column, counts in enumerate(moves, first):
            steps[column % args.n] = np.dot(counts, _STEPS) / fmt.eps
        return on_spaces(args, fmt, fmt.step(start, steps).clip(-fmt.largest, fmt.largest))

    first_column = st.integers(0, args.n - 1 if args.n > 2 else 0)
    return st.builds(moved, st.sampled_from(list(starts)), first_column, *[move] * min(args.n, 2))


def simpler(args: Arguments, fmt: Format, point: Floats) -> Rows:
    """The point with fewer digits, in all of its numbers and in each; with none, a number is 0."""
    # Nearly every draw keeps all digits, so the shrinker starts from the point itself.
    digits = st.integers(0, 2**16).map(lambda count: min(count, _ALL_DIGITS))

    def shortened(in_all: int, *in_each: int) -> Floats:
        counts = np.minimum(in_each, in_all).tolist()
        kept = [float(f"{x:.{k}g}") if k else 0.0 for x, k in zip(point, counts, strict=True)]
        return on_spaces(args, fmt, np.clip(kept, -fmt.largest, fmt.largest))

    return st.builds(shortened, digits, *[digits] * args.n)


def on_spaces(args: Arguments, fmt: Format, points: Floats) -> Floats:
    return fmt.round(args.project(points))


def _numbers(program: Program, fmt: Format) -> Numbers:
    edges = [np.array([0.0, 1.0, -1.0])]
    thresholds = [axis.signed(axis.thresholds(fmt)), axis.signed(axis.extremes(fmt))]
    for column in range(program.n) if program.args.entrywise and program.example is None else ():
        marks = find_landmarks(program, fmt, [ANCHORS[0]] * program.n, column)
        edges += [marks.edges, marks.roots]
        thresholds.append(marks.thresholds)
    return Numbers(fmt, np.unique(np.concatenate(edges)), np.unique(np.concatenate(thresholds)))
