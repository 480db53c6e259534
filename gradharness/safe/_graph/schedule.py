"""A program as a list of steps, each computed once, in the primitives that a framework has."""

import math
from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import Any, NamedTuple

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode, in_order


class ScheduledOp(NamedTuple):
    op: str
    operands: tuple[int, ...]  # the places of earlier steps
    detail: Any  # a constant's value, an input's place
    exact: bool
    is_vector: bool


class Schedule(NamedTuple):
    steps: dict[int, ScheduledOp]
    outputs: list[int]


def _log1p(x: SafeNode) -> SafeNode:
    # The second term restores what rounding the sum has lost.
    total = 1 + x
    value = xp.log(total)
    mended = value - ((total - 1) - x) / total
    return xp.where(total == 1, x, xp.where(xp.is_infinite(value), value, mended))


def _expm1(x: SafeNode) -> SafeNode:
    def coefficient(k: int) -> float:
        return 1 / (k + 2) if k == 0 else coefficient(k - 1) / (k + 2)

    near_zero = xp.copysign(x + x * x * xp.series(x, coefficient, 0.7), x)
    return xp.where(abs(x) < 0.7, near_zero, xp.exp(x) - 1)


def _exp2(x: SafeNode) -> SafeNode:
    """Exact at whole numbers. The power is split, since it may be out of range by itself."""
    limit = 2 * x.precision.max_exponent - 2
    near = xp.clamp(x, -limit, limit)
    whole = xp.rint(near)
    half = xp.floor(whole / 2)
    fraction = xp.exp((near - whole) * math.log(2))
    return fraction * xp.power_of_two(half) * xp.power_of_two(whole - half)


# For a framework that lacks the primitive, or whose own is not accurate.
_STAND_INS: dict[str, Callable[..., SafeNode]] = {
    **dict.fromkeys(("stated", "stepwise", "steep", "one_factor"), lambda value, *_: value),
    "shortcut": lambda condition, quick, careful: careful,
    "times": lambda change, slope: change * xp.where(change == 0, 0, slope),
    "times_both": lambda a, b: xp.where((a == 0) | (b == 0), 0, a * b),
    "scaled_fmod": lambda x, y, scale: xp.fmod(xp.fmod(x, y * scale) * scale, y * scale),
    "log1p": _log1p,
    "expm1": _expm1,
    "power_of_two": xp.exp2,
    "logistic": lambda x: 1 / (1 + xp.exp(-x)),
    "exponent": lambda x: xp.rint(xp.log2(abs(x)) + 0.25),
    "exp2": _exp2,
}


def condition_of_shortcuts(outputs: Sequence[SafeNode]) -> SafeNode | None:
    """That all of them hold, or None if there are none."""
    nodes = in_order(outputs, lambda node: node.operands)
    conditions = dict.fromkeys(node.operands[0] for node in nodes if node.op == "shortcut")
    return xp.all_of(conditions) if conditions else None


def _needs_fma(shortcut: SafeNode) -> bool:
    """It has no stand-in that would be quick."""
    return any(node.op == "fma" for node in in_order(shortcut.operands[:2], lambda x: x.operands))


def schedule(
    inputs: Sequence[SafeNode],
    outputs: Sequence[SafeNode],
    primitives: Container[str],
    quickly: bool = False,
) -> Schedule:
    """An input may be any node. It is then read instead of computed, wherever it recurs.

    `quickly` is for a caller who knows that the condition of every shortcut holds.
    """

    @cache
    def stand_in(node: SafeNode) -> SafeNode | None:
        if node.op == "shortcut" and "fma" not in primitives and _needs_fma(node):
            return node.operands[2]
        if node.op == "shortcut" and quickly:
            return node.operands[1]
        if node.op in primitives or node.op in ("input", "constant"):
            return None
        return _STAND_INS[node.op](*node.operands)

    def sources(node: SafeNode) -> Sequence[SafeNode]:
        return node.operands if (other := stand_in(node)) is None else (other,)

    places: dict[SafeNode, int] = {}
    numbered: dict[Any, int] = {}
    steps: dict[int, ScheduledOp] = {}
    for node in in_order([*inputs, *outputs], sources):
        operands = tuple(places[source] for source in sources(node))
        same_branches = node.op == "where" and operands[1] == operands[2]
        if stand_in(node) is not None or (
            same_branches and steps[operands[1]].is_vector == node.is_vector
        ):
            places[node] = operands[-1]
            continue
        # The text of a constant tells -0.0 from 0.0, and finds NaN equal to itself.
        identity = id(node) if node.op == "input" else repr(node.detail)
        place = numbered.setdefault((node.op, operands, identity, node.exact), len(numbered))
        steps[place] = ScheduledOp(node.op, operands, node.detail, node.exact, node.is_vector)
        places[node] = place
    for index, node in reversed(list(enumerate(inputs))):
        steps[places[node]] = ScheduledOp("input", (), index, node.exact, node.is_vector)

    results = [places[node] for node in outputs]
    needed = set(results)
    for place in reversed(steps):
        if place in needed:
            needed.update(steps[place].operands)
    return Schedule({place: step for place, step in steps.items() if place in needed}, results)
