"""Each op of a record beside its exact twin, which the same rules give that make the truth."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property

import numpy as np

from gradharness.errors import UsageError
from gradharness.exact.expr import graph as g
from gradharness.floats import FORMATS, Floats
from gradharness.lowering.arrays import constants
from gradharness.lowering.ops import Lowering
from gradharness.lowering.path import Path, Setting
from gradharness.lowering.scalar_kernel import ScalarKernel
from gradharness.record.model import Array, Op, Record, Value
from gradharness.recording import recorder_of


class Twins:
    def __init__(self, record: Record, step: Record) -> None:
        """The step is the part of the record that leads to one result."""
        self._record, self._step = record, step
        self.fmt = FORMATS[record.numbers[record.arguments[0]].dtype.name]
        self._varied = set(record.arguments)
        for op in record.ops:
            self._varied.update(() if self._varied.isdisjoint(op.inputs) else op.outputs)
        self.of = cache(self._twin)

    def _twin(self, op: Op) -> ScalarKernel | None:
        """None for an op on constants, and for one that has no rule."""
        if isinstance(op.native, ScalarKernel):
            return op.native
        numbers, nodes, point = self._record.numbers, {}, list[float]()
        for value in dict.fromkeys(op.inputs):
            if value in self._varied and numbers[value].dtype.name in FORMATS:
                columns = range(len(point), len(point) + numbers[value].size)
                variables = np.array([*map(g.variable, columns)], object)
                nodes[value] = variables.reshape(numbers[value].shape)
                point += numbers[value].astype(float).ravel().tolist()
        recorder = recorder_of(self._record.backend)
        if not nodes or recorder is None:
            return None
        path = Path(Setting(self.fmt, np.array(point)), is_trial=True)
        with suppress(UsageError, RecursionError):
            (lowering := Lowering(self._record, path, recorder.lower, nodes)).follow(op)
            outputs = [(lowering.followed(x), numbers[x]) for x in op.outputs]
            known = [constants(real) if x is None or None in x else x for x, real in outputs]
            return ScalarKernel([*map(nodes.get, op.inputs)], known)
        return None

    @cached_property
    def values(self) -> Mapping[Value, Array]:
        """As they would be if no op rounded."""
        exact = dict(self._record.numbers)
        for op in self._step.ops:
            if twin := self.of(op):
                exact.update(zip(op.outputs, twin.run([exact[x] for x in op.inputs]), strict=True))
        return exact

    @cached_property
    def cotangents(self) -> Mapping[Value, Array]:
        """At the real values, by rules that are right and do not round."""
        return self._pulled_back(self._record.numbers)

    def without_rounding(self, result: Value, order: int) -> Floats:
        """The result, or the gradient of its seeded entry."""
        if not order:
            return np.asarray(self.values[result].astype(float).ravel())
        return by_arguments(self._step, self._pulled_back(self.values))

    def _pulled_back(self, numbers: Mapping[Value, Array]) -> dict[Value, Array]:
        found = {x: seed.astype(float) for x, seed in self._step.seeds.items()}
        for op in reversed(self._step.ops):
            given = [found.get(x) if x.moves else None for x in op.outputs]
            if any(x is not None for x in given) and (twin := self.of(op)):
                shares = twin.pull([numbers[x] for x in op.inputs], given)
                for value, share in zip(op.inputs, shares, strict=True):
                    if share is not None and value.moves:
                        found[value] = np.asarray(found.get(value, 0) + share)
        return found


def by_arguments(step: Record, cotangents: Mapping[Value, Array]) -> Floats:
    """The gradient, flat as a check has it."""
    parts = [cotangents.get(x, np.zeros(step.numbers[x].shape)) for x in step.arguments]
    return np.concatenate([x.astype(float) for x in parts], axis=None)
