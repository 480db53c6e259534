"""Whether a flaw is one that a library's maintainer should hear of.

A suite makes every array require a gradient, a bandwidth or a camera too, and says nothing of
their domains. So what was planted in one may lie outside it.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from gradharness.audit.slopes import one_sided
from gradharness.realsize.drawing import Planted
from gradharness.realsize.evidence import towards
from gradharness.realsize.flaws import Flaw, FlawKind
from gradharness.realsize.numbers import Array, format_of, is_finite, is_floating, largest, wide
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.subject import Draw, Subject
from gradharness.record.model import Record, Value

_RTOL, _ATOL = 1e-3, 1e-5  # as torch's own differences allow
_ROUNDS = 5
_NEAR, _JUMP = 1e-5, 0.03
_DIVISIONS = ("div", "divide", "reciprocal", "rsqrt")
_GUARDS = ("where", "select_n", "masked_fill", "index_put", "nan_to_num", "clamp", "max", "min")


def reviewed(subject: Subject, recipe: Recipe, draw: Draw, flaw: Flaw) -> Flaw:
    with suppress(Exception):  # a flaw that cannot be reviewed stands
        if flaw.outcome == "nonfinite" and not recipe.is_example:
            if isinstance(draw, Planted) and _jumps(subject, draw):
                return replace(flaw, outcome="hazard", message="its value jumps there")
            if _is_chaotic(subject, draw, flaw):
                return replace(flaw, outcome="hazard", message="its value has no sure digit there")
            if _has_no_value_at_a_parameter(subject, recipe, draw):
                return replace(flaw, outcome="hazard", message="it has no value there")
            if any(map(_divides_by_zero_unawares, _records(subject, draw))):
                return replace(flaw, outcome="hazard", message="its forward pass divides by 0")
        elif flaw.outcome == "wrong":
            flaw.locate()
            ruled = islice(_records(subject, draw), 1, None)
            if _is_as_a_solver_errs(recipe, flaw) and any(map(_iterates, ruled)):
                return replace(flaw, outcome="unspecified", message="it may not have converged")
            if flaw.mode == "reverse" and _is_borne_out(subject, draw, flaw):
                return replace(flaw, outcome="unspecified", message="plain differences agree")
    return flaw


def _is_as_a_solver_errs(recipe: Recipe, flaw: Flaw) -> bool:
    """Its rule is that of its limit. It stops at a tolerance, and far from the example before."""
    if flaw.truth != "differences" or flaw.got is None or flaw.expected is None:
        return False
    is_slight = abs(flaw.got - flaw.expected) <= _ATOL + _RTOL * abs(flaw.expected)
    return is_slight or recipe.edge == "gap"


def _records(subject: Subject, draw: Draw) -> Iterator[Record]:
    """The function's, and then that of each forward pass in it that has a rule of its own."""
    if record := subject.record(draw):
        yield record
        for op in record.ops:
            if op.custom and op.custom.inside:
                yield op.custom.inside(record.arrays(op.inputs), ())


def _iterates(record: Record) -> bool:
    return any(n >= _ROUNDS for n in Counter((op.name, op.site) for op in record.ops).values())


def _has_no_value_at_a_parameter(subject: Subject, recipe: Recipe, draw: Draw) -> bool:
    """The first argument is the data, which may hold anything. A width or a weight may not."""
    is_in_the_data = next(iter(subject.leaves)) in recipe.targets or not recipe.edge
    return not is_in_the_data and not all(map(is_finite, subject.values(draw).values()))


def _is_chaotic(subject: Subject, draw: Draw, flaw: Flaw) -> bool:
    """The true slope is so steep that rounding one input moves the value by more than its size."""
    if flaw.mode != "reverse" or flaw.expected is None or flaw.index is None:
        return False
    array, values = draw.arrays[flaw.array], subject.values(draw).values()
    move = abs(flaw.expected) * format_of(array).eps * largest(array)
    return all(map(is_finite, values)) and move > sum(np.abs(wide(x)).sum() for x in values) > 0


def _jumps(subject: Subject, draw: Planted) -> bool:
    """From a little way back. Nearer than that, the value may be as broken as at the edge."""
    there = subject.values(draw)
    near = subject.values(replace(draw, arrays=towards(draw.arrays, draw.before, _NEAR)))
    gaps = (largest(wide(near[k]) - wide(x)) / max(largest(x), 1) for k, x in there.items())
    return all(map(is_finite, there.values())) and max(gaps) > _JUMP


def _divides_by_zero_unawares(record: Record) -> bool:
    """And is finite by luck, as exp(-x / 0) is. A guard shows that its author allows the input."""

    def is_broken(value: Value) -> bool:
        return is_floating(record.numbers[value]) and not is_finite(record.numbers[value])

    poles: set[Value] = set()
    for op in record.ops:
        is_downstream = not poles.isdisjoint(op.inputs)
        if is_downstream and op.name.startswith(_GUARDS) and not any(map(is_broken, op.outputs)):
            return False
        if is_downstream or (op.name in _DIVISIONS and not any(map(is_broken, op.inputs))):
            poles.update(filter(is_broken, op.outputs))
    return bool(poles) and not any(map(is_broken, record.results))


def _is_borne_out(subject: Subject, draw: Draw, flaw: Flaw) -> bool:
    """Whether it is right after all: over a long step, many small jumps look like a slope."""
    if flaw.index is None or flaw.is_second or flaw.kind is not FlawKind.LOGIC or flaw.got is None:
        return False
    if any(draw.arrays[leaf.name].dtype != np.float64 for leaf in subject.moving):
        return False

    def values(arrays: list[Array]) -> list[Array]:
        moved = replace(draw, arrays=dict(zip(draw.arrays, map(np.asarray, arrays), strict=True)))
        return list(subject.values(moved).values())

    arrays, entry = list(draw.arrays.values()), np.zeros(flaw.shape)
    entry.flat[flaw.index] = 1
    seeds = [draw.cotangents(place, y) for place, y in enumerate(values(arrays))]
    directions = [entry if name == flaw.array else None for name in draw.arrays]
    slopes = one_sided(
        values, arrays, directions, [np.zeros(()) if x is None else x for x in seeds]
    )
    gap = abs(flaw.got - (flaw.expected or 0))
    return all(math.isfinite(x) and abs(flaw.got - x) < gap / 100 for x in slopes)
