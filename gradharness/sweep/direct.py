"""The spec's own formulas on arrays of balls: the truth where no curve can follow it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.expr import graph as g
from gradharness.expr.graph import COMPARISONS, Node
from gradharness.floats import Floats
from gradharness.judge.rule import Mask
from gradharness.spec.problem import Problem
from gradharness.sweep import balls
from gradharness.sweep.balls import Ball

# Where points lie. Numbers from 0 up are places in `Problem.edges`.
Sites = NDArray[np.int16]
SMOOTH, OUTSIDE, UNSURE = -1, -2, -3

_FINEST_TABLE = 2.0**-15


class Evaluator:
    """At x + shift. A condition is 1, 0 or, where it is open, NaN."""

    def __init__(self, x: Floats, shift: Any = None, spacing: float = 0.0) -> None:
        """With a spacing, every x is a multiple of it."""
        self._x, self._shift, self._spacing = x, shift, spacing
        self._known: dict[Node, Any] = {}
        self.ways: dict[Node, Any] = {}  # which way each test went; 0 on its boundary

    def __call__(self, node: Node) -> Any:
        if node not in self._known:
            self._known[node] = self._test(node) if node.is_condition else self._number(node)
        return self._known[node]

    def reached(self, roots: Iterable[Node]) -> dict[Node, Mask]:
        """For each test, the points at which the oracle, which skips branches, would make it."""
        masks: dict[Node, Any] = dict.fromkeys(roots, np.True_)
        for root in masks:
            self(root)
        for node in sorted(g.walk(masks), key=lambda node: -node.depth):
            gates = [True] * len(node.args)
            if node.op in ("and", "or"):
                gates[1] = self(node.args[0]) != (node.op == "or")
            elif node.op == "select":
                gates[1:] = self(node.args[0]) != 0, self(node.args[0]) != 1
            for arg, gate in zip(node.args, gates, strict=True):
                masks[arg] = masks.get(arg, False) | (masks[node] & gate)
        return {node: mask for node, mask in masks.items() if node in self.ways}

    def _test(self, node: Node) -> Any:
        match node.op, node.args:
            case "bool", _:
                return np.float64(node.payload)
            case "and", (a, b):
                return np.where(self(b) + self(a) >= 0, self(a) * self(b), self._short(a, 0))
            case "or", (a, b):
                return np.where(
                    self(b) + self(a) >= 0, np.fmax(self(a), self(b)), self._short(a, 1)
                )
            case "not", (a,):
                return 1 - self(a)
            case "compare", (a, b):
                way = self.ways[node] = balls.compare(self(a), self(b))
                return COMPARISONS[node.payload](way, 0) + 0 * way
            case "signbit", (a,):
                way = self.ways[node] = balls.sign(self(a))
                known = (np.abs(way) > 0) | ((way == 0) & (a.op == "variable"))
                return np.where(known, np.signbit(self(a).mid), np.nan)
        return 0 * (self(node.args[0]).mid + self(node.args[0]).radius)  # isinf

    def _short(self, first: Node, deciding: int) -> Any:
        return np.where(self(first) == deciding, deciding, np.nan)

    def _number(self, node: Node) -> Ball:
        if node.op == "call" and node.args[0].op == "variable":
            repeats = node.payload in ("sinpi", "cospi") and _FINEST_TABLE <= self._spacing <= 1
            if repeats and np.ndim(self._shift) == 0:
                return balls.on_lattice(node.payload, self._x, self._spacing, self._shift)
            return balls.call(node.payload, Ball(self._x), self._shift)
        args = [self(arg) for arg in node.args]
        match node.op:
            case "variable":
                x = Ball(self._x)
                return x if self._shift is None else balls.add(x, Ball(self._shift))
            case "constant":
                return balls.constant(node.payload)
            case "infinity":
                return Ball(np.float64(node.payload))
            case "pi":
                return balls.PI
            case "neg" | "add" | "mul" | "div":
                return getattr(balls, node.op)(*args)
            case "intpow":
                return balls.integer_power(args[0], node.payload)
            case "pow":
                return balls.call("exp", balls.mul(args[1], balls.call("log", args[0])))
            case "call":
                return balls.call(node.payload, args[0])
            case "select":
                return balls.doubted(balls.where(args[0] == 1, *args[1:]), args[0] >= 0)
            case "floor":
                below = balls.floor(args[0])
                whole = (below.mid == args[0].mid) & (args[0].radius == 0)
                self.ways[node] = np.where(whole, 0, below.mid + 0.5)
                return below
            case "max":
                self.ways[node] = _contest(args)
                best = np.maximum.reduce(np.broadcast_arrays(*(arg.mid for arg in args)))
                return Ball(best, sum(arg.radius for arg in args))
            case "pick":
                chosen = balls.UNKNOWN
                for way, option in enumerate(args[1:], 1):
                    chosen = balls.where(self.ways[node.args[0]] == way, option, chosen)
                return chosen
        return balls.UNKNOWN


def _contest(candidates: list[Ball]) -> Any:
    """The winner's place from 1; 0 for a tie."""
    way: Any = np.nan
    for place, own in enumerate(candidates, 1):
        orders = [balls.compare(own, other) for i, other in enumerate(candidates, 1) if i != place]
        least = np.minimum.reduce(np.broadcast_arrays(*orders))
        way = np.where(least > 0, place, np.where(least == 0, 0, way))
    return way


def evaluate(
    problem: Problem, order: int, x: Floats, smooth: bool, shift: Any = None, spacing: float = 0.0
) -> tuple[Sites, Ball]:
    """Where each point lies, and its truth. `smooth` says that a survey has shown where."""
    with np.errstate(all="ignore"):
        evaluator = Evaluator(x, shift, spacing)
        truth = evaluator(problem.formulas.nodes(order)[0])
        sites = np.full(len(x), SMOOTH, np.int16)
        if not smooth:
            _locate(problem, evaluator, sites)
        mid, radius = (np.broadcast_to(part, x.shape) for part in truth)
        sites[(sites == SMOOTH) & ~np.isfinite(mid + radius)] = UNSURE
    return sites, Ball(mid, radius)


def _locate(problem: Problem, evaluator: Evaluator, sites: Sites) -> None:
    def mark(where: Any, site: int) -> None:
        np.copyto(sites, site, where=where)

    value = problem.formulas.nodes(0)[0]
    mark(~np.isfinite(sum(evaluator(value))), UNSURE)
    for node, reached in evaluator.reached([value]).items():
        mark(reached & ~(np.abs(evaluator.ways[node]) > 0), UNSURE)
    for edge in reversed(problem.edges):
        if edge.edge.kind != "at_infinity":
            mark(evaluator(edge.at) == 1, edge.index)
    for edge in problem.edges:
        if edge.edge.kind != "at_infinity":
            mark(np.isnan(evaluator(edge.at)), UNSURE)
    mark(evaluator(problem.domain) == 0, OUTSIDE)
    mark(np.isnan(evaluator(problem.domain)), UNSURE)
