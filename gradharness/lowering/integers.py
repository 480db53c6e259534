"""Integers as a machine has them: what leaves its dtype's range comes back at the other end."""

import math
from collections.abc import Callable

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.lowering import entries
from gradharness.lowering.elementwise import clip, each, floor

Span = tuple[float, float]

_ANY = (-math.inf, math.inf)


class Integers:
    """Those of one path."""

    def __init__(self, at_example: Callable[[Array], np.ndarray]) -> None:
        self._at_example = at_example
        self._spans: dict[Node, Span] = {}

    def fitted(self, array: Array, dtype: str, saturates: bool = False) -> Array:
        """If it `saturates`, what lies outside goes to the nearer end."""
        limits = np.iinfo(dtype)
        return each(lambda x: self._fitted(x, int(limits.min), int(limits.max), saturates), array)

    def _fitted(self, node: Node, low: int, high: int, saturates: bool) -> Node:
        least, most = self._span(node)
        if low <= least and most <= high:
            return node
        # A wide integer that is made of a float overflows only as the float's own fault, unless
        # the example shows that this is meant.
        is_open = low <= -(2**31) and math.isinf(most - least)
        if is_open and not abs(self._at_example(np.array(node)) + 0.5) > high:
            return node

        def fit(x: Node) -> Node:
            period = g.constant(high - low + 1)
            return clip(x, low, high) if saturates else x - period * floor((x - low) / period)

        if cases := entries.cases(node):
            *others, last = cases
            fitted = fit(g.constant(last))
            for value in others:
                fitted = entries.where(cases[value], fit(g.constant(value)), fitted)
        else:
            fitted = fit(node)
            self._spans[fitted] = low, high
        return fitted

    def _span(self, node: Node) -> Span:
        if node not in self._spans:
            self._spans[node] = self._span_by_parts(node)
        return self._spans[node]

    def _span_by_parts(self, node: Node) -> Span:
        if node.op == "constant":
            return node.payload, node.payload
        if node.op not in ("select", "max", "neg", "add", "mul", "intpow", "floor"):
            return _ANY
        spans = [self._span(arg) for arg in node.args if not arg.is_condition]
        if _ANY in spans:
            return _ANY
        (a, b), (c, d) = spans[0], spans[-1]
        match node.op:
            case "neg":
                ends = [-a, -b]
            case "add":
                ends = [a + c, b + d]
            case "mul":
                ends = [a * c, a * d, b * c, b * d]
            case "intpow":
                ends = [0, a**node.payload, b**node.payload]
            case "floor":
                ends = [math.floor(a), b]
            case _:
                ends = [end for span in spans for end in span]
        return min(ends), max(ends)
