"""A record of a `@wp.func` at one point. Each builtin is simulated, and rounded as in a kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.floats import FORMATS, Format
from gradharness.frameworks.warp.lowering import tracer
from gradharness.lowering.path import Path, Setting
from gradharness.lowering.scalar_kernel import ScalarKernel
from gradharness.record.model import Custom, Op, Record, Value
from gradharness.record.sites import Site


class _Builtin:
    def __init__(self, exact: ScalarKernel, fmt: Format, is_guarded: bool) -> None:
        """The adjoint of one that is guarded gives 0 where its slope is not finite."""
        self._exact, self._fmt, self._is_guarded = exact, fmt, is_guarded

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        pairs = zip(self._exact.run(inputs), self._exact.outputs, strict=True)
        return [x.astype(bool) if _are_tests(nodes) else self._rounded(x) for x, nodes in pairs]

    def pull(self, inputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        shares = [*map(self._rounded, self._exact.pull(inputs, cotangents, drops_zeros=False))]
        if self._is_guarded and all(x is None or np.isfinite(x).all() for x in cotangents):
            return [np.where(np.isfinite(x), x, np.zeros_like(x)) for x in shares]
        return shares

    def _rounded(self, numbers: Any) -> Any:
        return self._fmt.cast(self._fmt.round(numbers.astype(np.float64))).reshape(numbers.shape)


def simulate(function: Any, held: Sequence[Any], record: Record) -> None:
    arrays = record.arrays(record.arguments)
    fmt, point = FORMATS[arrays[0].dtype.name], np.concatenate(arrays, axis=None).astype(np.float64)
    variables = np.array([*map(g.variable, range(len(point)))], object)
    parts = np.split(variables, np.cumsum([x.size for x in arrays])[:-1])
    args = [part.reshape(x.shape) for part, x in zip(parts, arrays, strict=True)]
    path, steps = Path(Setting(fmt, point), is_trial=True), list[tracer.TracedCall]()
    results = tracer.run(function, held, path, args, steps)
    simulation = _Simulation(record, fmt, dict(zip(record.arguments, args, strict=True)))
    for step in steps:
        simulation.add(step)
    record.results = [simulation.value_of(result) for result in results]
    for test, site in path.guard_sites.items():
        record.ask(simulation.value_of(np.array(test)), site)


class _Simulation:
    def __init__(self, record: Record, fmt: Format, nodes: dict[Value, Array]) -> None:
        self._record, self._fmt, self._nodes = record, fmt, nodes
        self._holders = {node: value for value, array in nodes.items() for node in array.flat}

    def value_of(self, nodes: Array) -> Value:
        """Vectors are built and taken apart by no builtin."""
        holder = self._holders.get(nodes.flat[0])
        if holder and np.array_equal(self._nodes[holder], nodes):
            return holder
        return self._add_op(tracer.TracedCall("copy", Site(), [], [nodes]), [])[0]

    def add(self, step: tracer.TracedCall) -> None:
        if any(x.variables and x not in self._holders for y in step.outputs for x in y.flat):
            varied = [x for x in step.inputs if any(node.variables for node in x.flat)]
            self._add_op(step, [*map(self.value_of, varied)])

    def _add_op(self, step: tracer.TracedCall, given: list[Value]) -> Sequence[Value]:
        known = {node for value in given for node in self._nodes[value].flat}
        inputs = list(dict.fromkeys([*given, *self._others_under(step.outputs, known)]))
        exact = ScalarKernel([self._nodes[value] for value in inputs], step.outputs)
        kernel = _Builtin(exact, self._fmt, step.is_guarded)
        op = Op(step.name, step.site, kernel, inputs, native=exact)
        op.custom = step.rule and Custom(step.rule, is_replayed=False)
        outputs = self._record.add(op, kernel.run(self._record.arrays(inputs)))
        for value, nodes in zip(outputs, step.outputs, strict=True):
            self._nodes[value] = nodes
            self._holders = dict.fromkeys(nodes.flat, value) | self._holders
        return outputs

    def _others_under(self, roots: Sequence[Array], seen: set[Node]) -> list[Value]:
        """Since the graph is simplified as it grows, a result may reach past its op's inputs."""
        pending, found = [node for array in roots for node in array.flat], []
        while pending:
            if (node := pending.pop()).variables and node not in seen:
                seen.add(node)
                if node in self._holders:
                    found.append(self._holders[node])
                else:
                    pending += node.args
        return found


def _are_tests(nodes: Array) -> bool:
    return all(node.is_condition for node in nodes.flat)
