"""The running product of a few numbers."""

import math
from functools import cache, partial

from gradharness.safe._formulas.minors import Indices, without
from gradharness.safe._formulas.wide import Wide, are_plain
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode
from gradharness.safe._graph.registry import N, op


@op(v=(N,), most=4, skip=("warp",))
def cumprod(v: list[SafeNode]) -> list[SafeNode]:
    """The running product along the last axis."""
    wide = [Wide.of(x) for x in v]

    @cache
    def product(places: Indices) -> SafeNode:
        first, *rest = places
        if not rest:
            return v[first]

        def slope(k: int) -> Operand:
            return xp.stepwise(product(without(places, k)))

        whole = math.prod((wide[i] for i in rest), start=wide[first])
        value = xp.shortcut(
            are_plain(v[i] for i in places),
            math.prod((v[i] for i in rest), start=v[first]),
            Wide(xp.one_factor(whole.mantissa), whole.exponent).number,
        )
        return xp.with_slopes(value, *((v[i], partial(slope, k)) for k, i in enumerate(places)))

    return [product(tuple(range(end + 1))) for end in range(len(v))]
