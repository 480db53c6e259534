"""The step of a traced function that is at fault for a finding."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from gradharness.arithmetic.plain import is_finite
from gradharness.expr import graph as g
from gradharness.expr.graph import Node
from gradharness.expr.library import Array
from gradharness.expr.primitives import FUNCTIONS, differentiator
from gradharness.floats import Floats
from gradharness.trace.explore import Trace
from gradharness.trace.path import Path, Rule, Step
from gradharness.trace.simulation import Simulation

# Their rules are too plain to be wrong, and replaying each would cost a compilation in JAX.
_TRUSTED = ("add", "sub", "mul", "neg", "sum", "reduce_sum", "where", "clone", "copy", "to_copy")


class Blame(NamedTuple):
    step: Step
    inputs: list[Floats]  # of the step; the one entry's, if it works entry by entry
    edge: str  # what happens there, in words


class Symptom(NamedTuple):
    point: Floats
    order: int
    output: int  # which number of the result
    got: Floats  # that number, or its derivative by each input
    is_fault: bool
    on_edge: bool


def blame(trace: Trace, symptom: Symptom) -> Blame | None:
    """None if the result is an input or a constant, which no step made."""
    with np.errstate(all="ignore"):
        paths = [path for path in trace.paths if path.results is not None]
        taken = (path for path in paths if _is_taken(path, symptom.point))
        return _Inquiry(next(taken, paths[0]), symptom).verdict()


def _is_taken(path: Path, point: Floats) -> bool:
    run = Simulation(path, point)
    return all(bool(run(test)) == side for test, side in path.guards.items())


Suspect = tuple[Step, Node | None, str]


class _Inquiry:
    def __init__(self, path: Path, symptom: Symptom) -> None:
        self._path, self._symptom, self._fmt = path, symptom, path.fmt
        self._run = Simulation(path, symptom.point)
        self._exact = Simulation(path, symptom.point, rounds=False)
        self._root = [node for array in path.results or () for node in array.flat][symptom.output]
        self._nodes = set(g.walk([self._root, *path.guards]))
        self._steps = [
            s for s in path.steps if any(self._nodes.intersection(x.flat) for x in s.outputs)
        ]
        self._by = cache(differentiator)

    def verdict(self) -> Blame | None:
        """The first explanation that fits, from the surest to the vaguest."""
        symptom = self._symptom
        searches = [] if np.isfinite(symptom.got).all() else [self._births, self._brinks]
        searches += [self._wrong_rules] if symptom.is_fault else []
        ties_and_ranges = [self._ties, self._out_of_range]
        searches += ties_and_ranges if symptom.on_edge else ties_and_ranges[::-1]
        searches += [self._custom_rules, self._cancellation, self._largest_step]
        for step, node, edge in (suspect for search in searches for suspect in search()):
            return Blame(step, self._inputs(step, node), edge)
        return None

    def _owned(self, node: Node, edge: str) -> Iterator[Suspect]:
        if step := self._path.owners.get(node):
            yield step, node, edge

    def _births(self) -> Iterator[Suspect]:
        run, born = self._run, []
        if self._symptom.order:
            _, births = run.pull_back(self._root)
            columns = np.flatnonzero(~np.isfinite(self._symptom.got)).tolist()
            born = [births[x] for x in map(g.variable, columns) if x in births]
        if not is_finite(run(self._root)):
            born.append(run.birth(self._root))
        for node in born:
            yield from self._owned(node, self._what_happens(node))

    def _what_happens(self, node: Node) -> str:
        run = self._run
        outputs = self._path.owners[node].outputs if node in self._path.owners else ()
        if is_finite(run(node)) or all(np.isfinite(run.numbers(x)).all() for x in outputs):
            return "its slope is not finite there"
        if is_finite(run.unrounded.get(node, math.nan)):
            return f"it overflows {self._fmt.name}"
        return "its value is NaN there" if math.isnan(run(node)) else "its value is infinite there"

    def _brinks(self) -> Iterator[Suspect]:
        """The framework may sum in another order, and cross an end that the simulation nears."""
        for step, node in self._outputs():
            if node.op in FUNCTIONS:
                (arg,), function = node.args, FUNCTIONS[node.op]
                terms = [x for x in (arg, *arg.args) if not x.is_condition]
                reach = 8 * self._fmt.eps * max(abs(self._run(x)) for x in terms)
                is_near = (abs(self._run(arg) - end) < reach for end in function.domain)
                if arg.args and is_finite(reach) and any(is_near):
                    yield step, node, "rounding carries its input out of its domain"

    def _wrong_rules(self) -> Iterator[Suspect]:
        """The steps whose own value or gradient, run alone, is not that of their formula."""
        for step in self._steps:
            is_plain = step.op in _TRUSTED or not (step.size or step.rule is Rule.CUSTOM)
            if step.rule is Rule.UNUSED or is_plain or not (replayed := self._run.replayed(step)):
                continue
            if not all(np.isfinite(self._run.numbers(x)).all() for x in step.inputs):
                continue
            values, gradients = replayed
            pairs = zip(values, map(self._run.numbers, step.outputs), strict=False)
            if any(self._differ(got, truth, np.abs(truth).max(initial=0)) for got, truth in pairs):
                yield step, None, "its value is wrong there"
            if self._symptom.order and self._has_wrong_gradient(step, gradients):
                whose = "its custom gradient" if step.rule is Rule.CUSTOM else "its gradient"
                yield step, None, f"{whose} is not that of its value"

    def _has_wrong_gradient(self, step: Step, gradients: list[Floats]) -> bool:
        """By the function's inputs, since a step's own inputs may repeat or be constant."""
        if not all(np.isfinite(gradient).all() for gradient in gradients):
            return True
        got, size = self._by_inputs(step.inputs, gradients)
        truth, other_size = self._by_inputs(step.outputs, step.cotangents())
        has_tie = any(self._path.owners.get(test) is step for test in self._tied())
        return not has_tie and self._differ(got, truth, max(size, other_size))

    def _by_inputs(self, arrays: Sequence[Array], weights: list[Floats]) -> tuple[Floats, float]:
        terms = np.zeros((2, len(self._symptom.point)))
        for array, weight in zip(arrays, weights, strict=True):
            for node, factor in zip(array.flat, np.ravel(weight), strict=True):
                for column in range(node.variables.bit_length() if not node.is_condition else 0):
                    term = factor * float(self._run(self._by(column)(node)))
                    terms[:, column] += term, abs(term)
        return terms[0], float(terms[1].max())

    def _differ(self, got: Floats, truth: Floats, size: float) -> bool:
        return bool(
            (np.isfinite(truth) & ~(np.abs(got - truth) <= self._fmt.eps**0.5 * size / 4)).any()
        )

    def _tied(self) -> list[Node]:
        for node in self._nodes:
            self._run(node)
        return [test for test, way in self._run.ways.items() if way == 0 and test in self._nodes]

    def _ties(self) -> Iterator[Suspect]:
        """A `where` that picks a constant at one point loses the gradient there."""
        tied = {test for test in self._tied() if test.variables}
        in_order = sorted(self._nodes & self._path.owners.keys(), key=self._position)
        for node in in_order:
            if node.op == "select" and tied.intersection(g.walk(node.args[:1])):
                yield from self._owned(
                    node, "its test is tied there, and the branch taken has another slope"
                )
        for step in self._steps:
            if step.op == "if" and tied.intersection(g.walk(step.outputs[0].flat)):
                yield step, None, "its test is tied there, and the branch taken has another slope"
        for node in in_order:
            if node in tied:
                yield from self._owned(node, "it has a kink there")
            elif (
                node.op in ("sqrt", "pow", "div") and self._run(node.args[-(node.op == "div")]) == 0
            ):
                yield from self._owned(node, "it has no slope there")

    def _position(self, node: Node) -> tuple[int, int, int]:
        return self._path.steps.index(self._path.owners[node]), node.depth, node.variables

    def _outputs(self) -> Iterator[tuple[Step, Node]]:
        for step in self._steps:
            for array in step.outputs:
                own = (
                    x for x in array.flat if x in self._nodes and self._path.owners.get(x) is step
                )
                yield from ((step, node) for node in own if not node.is_condition)

    def _out_of_range(self) -> Iterator[Suspect]:
        for step, node in self._outputs():
            rounded, fmt = self._run(node), step.fmt or self._fmt
            size = abs(self._run.unrounded.get(node, rounded))
            if fmt.largest < size < math.inf:
                yield step, node, f"it overflows {fmt.name}"
            elif 0 < size < fmt.smallest_normal:
                yield step, node, f"it underflows {fmt.name}"

    def _custom_rules(self) -> Iterator[Suspect]:
        """Those that cannot be replayed."""
        for step in self._steps if self._symptom.order and self._symptom.is_fault else ():
            if step.rule is Rule.CUSTOM and not step.replay:
                yield step, None, "its custom gradient is not that of its value"

    def _cancellation(self) -> Iterator[Suspect]:
        def error(node: Node) -> float:
            exact = self._exact(node)
            share = float(abs(self._run(node) - exact) / abs(exact)) if exact else 0.0
            return share if math.isfinite(share) else 0.0

        growth = {}
        for step, node in self._outputs():
            inputs = [
                x for array in step.inputs for x in array.flat if x.variables & node.variables
            ]
            inherited = max((error(x) for x in inputs if not x.is_condition), default=0)
            growth[node] = min(error(node), 1) / max(inherited, self._fmt.eps)
        if growth and growth[worst := max(growth, key=growth.__getitem__)] > 16:
            yield from self._owned(worst, "it magnifies the rounding of its inputs")
        if self._symptom.order:
            cotangents, _ = self._run.pull_back(self._root)
            owned = [node for node in cotangents if node in self._path.owners and node.args]
            sizes = {node: max(abs(cotangents.get(x, 0)) for x in node.args) for node in owned}
            finite = [node for node in owned if is_finite(sizes[node])]
            if finite:
                largest = max(finite, key=lambda node: (sizes[node], node.depth))
                yield from self._owned(largest, "the largest terms of the gradient arise there")

    def _largest_step(self) -> Iterator[Suspect]:
        if self._steps:
            yield max(self._steps, key=lambda step: step.size), None, "rounding"

    def _inputs(self, step: Step, node: Node | None) -> list[Floats]:
        numbers = [self._run.numbers(array) for array in step.shown or step.inputs]
        if node is None or len(step.outputs) != 1:
            return numbers
        (output,) = step.outputs
        holding = [at for at, entry in np.ndenumerate(output) if entry is node]
        columns: list[Any] = (
            [np.broadcast_to(x, output.shape)[holding[0]] for x in step.inputs]
            if holding and all(x.shape in ((), output.shape) for x in step.inputs)
            else []
        )
        # An entry of a softmax, say, depends on more than the entries in its own place.
        if columns and not node.variables & ~reduce(or_, (x.variables for x in columns)):
            return [self._run.numbers(np.array(x)) for x in columns]
        return numbers
