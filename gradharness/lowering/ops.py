"""Lowering each op as it is recorded: every entry of its results becomes a node."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.library import Array
from gradharness.floats import FORMATS, Floats
from gradharness.lowering import entries
from gradharness.lowering.arrays import constants
from gradharness.lowering.elementwise import each
from gradharness.lowering.limits import (
    MAX_TURNS,
    Refusal,
    leaves_the_framework,
    refuse_many_operations,
    unknown_op,
)
from gradharness.lowering.path import Path
from gradharness.record.model import Branch, Op, Record, Value, is_inexact
from gradharness.record.sites import Site, instruction_here

# A framework's mathematics for an op: its first results, with None for one that it does not know.
# If it gives None in place of them all, the op's formula is taken.
Rules = Callable[[Op, "Lowering"], Sequence[Array | None] | None]
# Runs a function on a record's arguments, and fills in its ops and its results.
Recording = Callable[[Record], None]


class Lowering:
    """The guide of one record. What depends on none of the given nodes stays a number."""

    def __init__(
        self, record: Record, path: Path, rules: Rules, nodes: Mapping[Value, Array]
    ) -> None:
        self.record, self.path, self._rules, self._nodes = record, path, rules, dict(nodes)
        self.site = Site()  # if set, it stands for the site of every op
        self.ignores_detach = False  # as inside a custom rule's forward pass
        self.is_cross_checked = True
        self._exempt: set[Op] = set()
        self._turns: Counter[Site] = Counter()

    def results_of(self, recording: Recording) -> list[Array]:
        self.record.guide = self
        recording(self.record)
        results = [*map(self.read, self.record.results)]
        if self.is_cross_checked and self.path.cross_check:
            pairs = self._with_numbers(self.record.results)
            with self.path.at(self.path.site):
                self.path.cross_check.hold("that gives its result", pairs, lambda: pairs)
        return results

    def within(self, numbers: Sequence[Any], nodes: Sequence[Array | None]) -> "Lowering":
        """For a function that an op consists of, and its arguments."""
        record = Record.starting_from(self.record.backend, numbers)
        given = {x: own for x, own in zip(record.arguments, nodes, strict=True) if own is not None}
        inner = Lowering(record, self.path, self._rules, given)
        inner.site, inner.ignores_detach = self.site, self.ignores_detach
        inner.is_cross_checked = self.is_cross_checked
        return inner

    def exempt(self, op: Op) -> None:
        """Its nodes may rightly give other numbers than the real op did."""
        self._exempt.add(op)

    def followed(self, value: Value) -> Array | None:
        """Its nodes, unless it is a constant. An entry that no rule gives is None."""
        return self._nodes.get(value)

    def read(self, value: Value) -> Array:
        if (nodes := self._nodes.get(value)) is None:
            if self.record.numbers[value].dtype.kind == "c":
                raise Refusal("cannot trace complex numbers")
            return constants(self.record.numbers[value])
        if _has_gaps(nodes):
            raise Refusal("cannot trace a by-product of a factorisation or a fused op")
        return nodes

    # What the record asks of its guide

    def follow(self, op: Op) -> None:
        with self._at(op.site):
            if op.is_random:
                raise unknown_op(op.name, "it is random; call .eval(), or pass the noise in")
            if any(value in self._nodes for value in op.inputs):
                with self.path.applying(op.name):
                    self._lower(op)

    def decide(self, branch: Branch) -> np.ndarray:
        real = self.record.numbers[branch.value]
        with self._at(branch.site):
            if not self._varies(branch.value):
                return np.asarray(real)
            self._turns[branch.site] += 1
            if self._turns[branch.site] > MAX_TURNS:
                raise Refusal(f"a loop runs more than {MAX_TURNS:,} times")
            nodes = self.read(branch.value)
            if real.dtype == bool:
                self.path.asked += [(instruction_here(), nodes.item())] if nodes.size == 1 else []
                return self.path.decide_each(nodes)
            if (number := self.path.decide_number(nodes.item())) is None:
                raise leaves_the_framework(".item(), float() or int()")
            return np.full_like(real, number)

    def leave(self, value: Value, site: Site, how: str) -> None:
        with self._at(site):
            if self._varies(value):
                raise leaves_the_framework(how)

    def _at(self, site: Site) -> Any:
        return self.path.at(next((x for x in (self.site, site) if x.file), self.path.site))

    def _varies(self, value: Value) -> bool:
        return value in self._nodes and any(x.variables for x in self.read(value).flat)

    def _lower(self, op: Op) -> None:
        path = self.path
        choices, requirements = len(path.choices), len(path.requirements)
        arrays = [*self._mathematics(op), *[None] * len(op.outputs)]
        for value, array in zip(op.outputs, arrays, strict=False):
            self._nodes[value] = self._as_result(op, value, array)
        known = [value for value in op.outputs if not _has_gaps(self._nodes[value])]
        path.note([self._nodes[value] for value in known])
        if self.is_cross_checked and path.cross_check:
            if len(path.requirements) > requirements:
                # The others tell whether it succeeded, which rounding may decide.
                known = [*takewhile(lambda x: is_inexact(self.record.numbers[x]), known)]
            if op in self._exempt:
                path.cross_check.excuse(self._with_numbers(known))
                return
            path.cross_check.hold(
                op.name,
                self._with_numbers(known),
                lambda: self._with_numbers(op.inputs),
                is_arbitrary=len(path.choices) > choices,
            )

    def _mathematics(self, op: Op) -> Sequence[Array | None]:
        if op.parts:
            for part in op.parts.ops:
                self.follow(part)
            return [self._nodes.get(x, self.record.numbers[x]) for x in op.parts.results]
        if (arrays := self._rules(op, self)) is not None:
            return arrays
        if op.formula is None:
            raise unknown_op(op.name)
        name, operands = op.formula
        arrays = [
            self.read(x) if isinstance(x, Value) else constants(x, self.path.fmt) for x in operands
        ]
        return arrays[:1] if name == "copy" else [each(name, *arrays)]

    def _as_result(self, op: Op, value: Value, given: Array | None) -> Array:
        """In the shape and the dtype of the real one."""
        real, array = self.record.numbers[value], np.asarray(given, object)
        if real.dtype.kind == "c" and given is not None:
            raise unknown_op(op.name, "its result is complex")
        refuse_many_operations(real.size if given is not None else 0)
        fits = array.size == real.size
        array = array.reshape(real.shape) if fits else np.broadcast_to(array, real.shape)
        if _has_gaps(array):
            return array
        array = each(lambda x: x if isinstance(x, g.Node) else entries.literal(x), array)
        self.path.cast(array, FORMATS.get(real.dtype.name))
        if real.dtype == bool:
            return each(entries.truth, array)
        array = each(g.as_number, array)
        if real.dtype.kind in "iu":
            return self.path.integers.fitted(array, real.dtype.name)
        is_cut = not value.moves and any(x.moves for x in op.inputs) and not self.ignores_detach
        return each(entries.detached, array) if is_cut else array

    def _with_numbers(self, values: Sequence[Value]) -> list[tuple[Array, Floats]]:
        numbers = self.record.numbers
        plain = (x for x in values if isinstance(numbers[x], np.ndarray))
        return [(self.read(x), numbers[x].astype(np.float64)) for x in plain]


def _has_gaps(nodes: Array) -> bool:
    return any(entry is None for entry in nodes.flat)
