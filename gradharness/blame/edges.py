"""Ops that are right in themselves, but stand on an edge, leave their range or magnify rounding."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradharness.blame.model import Position, Suspect, Symptom
from gradharness.blame.rules import TRUSTED
from gradharness.blame.twins import Twins
from gradharness.floats import FORMATS
from gradharness.lowering.scalar_kernel import ScalarKernel, are_finite
from gradharness.record.model import Array, Op, Record, Value, leading_to

_TIED_TEST = "its test is tied there, and the branch taken has another slope"
_MAGNIFIED = 16


class EdgeFinder:
    def __init__(self, record: Record, step: Record, twins: Twins, symptom: Symptom) -> None:
        self._record, self._step, self._twins, self._symptom = record, step, twins, symptom

    def _with_twins(self, ops: list[Op] | None = None) -> Iterator[tuple[Op, ScalarKernel, list]]:
        for op in self._step.ops if ops is None else ops:
            if twin := self._twins.of(op):
                yield op, twin, self._record.arrays(op.inputs)

    def _results(self) -> Iterator[tuple[Op, Value, Array, Array]]:
        """Each floating one, as it is and as its op would give it without rounding."""
        for op, twin, inputs in self._with_twins():
            for value, exact in zip(op.outputs, twin.run(inputs), strict=True):
                if (real := self._record.numbers[value]).dtype.name in FORMATS:
                    yield op, value, real, exact

    def _matters(self, value: Value, entries: Array) -> Array:
        """Those of the entries that a gradient passes through."""
        cotangent = self._twins.cotangents.get(value, 0)
        is_blind = self._symptom.order != 1 or not self._symptom.seed
        return entries if is_blind else entries & np.asarray(cotangent != 0, bool)

    def ties(self) -> Iterator[Suspect]:
        """A `where` that picks a constant at one point loses the gradient there."""
        record, kinks = self._record, []
        ends = [*self._step.seeds, *(branch.value for branch in record.branches)]
        for op, twin, inputs in self._with_twins(leading_to(record.ops, ends)):
            for value, tied in zip(op.outputs, twin.tied(inputs), strict=True):
                if tied.any() and record.numbers[value].dtype.name not in FORMATS:
                    yield from self._takers_of_test(op, value, tied)
                else:
                    kinks += _first(op, value, self._matters(value, tied), "it has a kink there")
        yield from kinks

    def _takers_of_test(self, test: Op, value: Value, tied: Array) -> Iterator[Suspect]:
        record, pending = self._record, [value]
        for own in pending:
            if any(branch.value is own for branch in record.branches):
                yield from _first(replace(test, name="if"), value, tied, _TIED_TEST)
            for op in record.consumers[own]:
                for result in op.outputs[:1]:
                    shape = record.numbers[result].shape
                    if not result.moves:
                        pending += [] if result in pending else [result]
                    elif op in self._step.ops:
                        entries = tied if tied.shape == shape else np.ones(shape, bool)
                        yield from _first(op, result, self._matters(result, entries), _TIED_TEST)

    def singularities(self) -> Iterator[Suspect]:
        is_finite = np.isfinite(self._symptom.got).all()
        words = "it has no slope there" if is_finite else "its slope is not finite there"
        for op, twin, inputs in self._with_twins() if self._symptom.order else ():
            ones = [np.ones(self._record.numbers[x].shape) if x.moves else None for x in op.outputs]
            for value, share in zip(op.inputs, twin.pull(inputs, ones), strict=True):
                if share is not None and value.moves:
                    is_singular = ~are_finite(share) & np.isfinite(self._record.numbers[value])
                    yield from _first(op, value, is_singular, words)

    def wrong_values(self) -> Iterator[Suspect]:
        for op, value, real, exact in self._results() if self._symptom.is_fault else ():
            fmt, truth = FORMATS[real.dtype.name], exact.astype(float)
            in_range = (np.abs(truth) >= fmt.smallest_normal) & (np.abs(truth) <= fmt.largest)
            size = np.abs(truth[in_range]).max(initial=0)
            is_off = in_range & ~(np.abs(real - truth) <= fmt.eps**0.5 * size / 4)
            yield from _first(
                op, value, is_off & (op.name not in TRUSTED), "its value is wrong there"
            )

    def out_of_range(self) -> Iterator[Suspect]:
        for op, value, real, exact in self._results():
            fmt, sizes = FORMATS[real.dtype.name], np.asarray(np.abs(exact))
            overflows = are_finite(sizes) & np.asarray(sizes > fmt.largest, bool)
            underflows = np.asarray((sizes > 0) & (sizes < fmt.smallest_normal), bool)
            yield from _first(op, value, overflows, f"it overflows {fmt.name}")
            yield from _first(op, value, underflows, f"it underflows {fmt.name}")

    def cancellation(self) -> Iterator[Suspect]:
        """The op whose result is furthest off, for how far its inputs are."""
        growths = []
        for op, *_ in self._with_twins():
            inherited = max(self._errors(x).max(initial=0) for x in op.inputs)
            for value in op.outputs:
                growth = np.minimum(self._errors(value), 1) / max(inherited, self._twins.fmt.eps)
                growths += [(growth.max(), op, value, growth)] if growth.size else []
        if growths and (worst := max(growths, key=lambda x: x[0]))[0] > _MAGNIFIED:
            most, op, value, growth = worst
            yield from _first(op, value, growth == most, "it magnifies the rounding of its inputs")

    def _errors(self, value: Value) -> Array:
        real, exact = self._record.numbers[value], self._twins.values[value]
        if real is exact or real.dtype.name not in FORMATS:
            return np.zeros(())
        pairs = zip(real.astype(float).flat, exact.flat, strict=True)
        shares = [float(abs((x - y) / y)) if y else 0 for x, y in pairs]
        return np.nan_to_num(np.reshape(shares, real.shape), posinf=0)

    def largest_terms(self) -> Iterator[Suspect]:
        """If their rounding is as large as the error of the gradient."""
        cotangents, found = self._twins.cotangents, []
        for op, twin, inputs in self._with_twins() if self._symptom.order == 1 else ():
            terms = twin.pull(inputs, [*map(cotangents.get, op.outputs)], as_sizes=True)
            for value, own in zip(op.inputs, terms, strict=True):
                if own is not None and own.size and value.moves:
                    sizes = np.nan_to_num(own.astype(float), posinf=0)
                    found.append((sizes.max(), op, value, sizes))
        if found:
            largest, op, value, sizes = max(reversed(found), key=lambda x: x[0])
            error = abs(self._symptom.worst_error[1])
            if 0 < error <= _MAGNIFIED * self._twins.fmt.eps * largest:
                words = "the largest terms of the gradient arise there"
                yield from _first(op, value, sizes == largest, words)


def _first(op: Op, value: Value, entries: Array, words: str) -> list[Suspect]:
    return [Suspect(op, Position(value, int(k)), words) for k in np.flatnonzero(entries)[:1]]
