"""One step of a model as a list of ops on arrays, which can be run again in whole or in part."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from gradharness.diagnosis.sites import Site
from gradharness.floats import FORMATS

# A numpy array of the framework's own dtype. What numpy cannot hold, such as a key, stays as it is.
Array = Any

UNSEEN = "the result of the unrecorded op"  # begins the label of such an input


class Kernel(Protocol):
    """The framework's own op. It changes none of the arrays that it is given."""

    def run(self, inputs: Sequence[Array]) -> list[Array]: ...

    def pull(
        self, inputs: Sequence[Array], cotangents: Sequence[Array | None]
    ) -> list[Array | None]: ...


@dataclass(eq=False)
class Value:
    moves: bool = False  # whether it is differentiated
    is_literal: bool = False  # a number in the code, or made of such alone
    label: str = ""  # of an input of the step


class Formula(NamedTuple):
    """The mathematics of an op that works entry by entry."""

    name: str  # a key of `trace.elementwise.FORMULAS`, or `copy`
    operands: Sequence[Value | float]


@dataclass(eq=False)
class Op:
    name: str  # that of its spec, if it has one
    site: Site
    kernel: Kernel
    inputs: Sequence[Value]
    outputs: Sequence[Value] = ()
    formula: Formula | None = None
    spell: Callable[[Sequence[str]], str] | None = None  # its code, given names for the inputs
    note: str = ""  # where it ran, beyond its line: `in iteration 3 of a scan`
    call: str = ""  # the function of the framework that it is one part of
    # For an op with a custom gradient: the user's code within, from the inputs and any cotangents.
    inside: "Callable[[Sequence[Array], Sequence[Array | None]], Record] | None" = None


def is_inexact(array: Array) -> bool:
    return isinstance(array, np.ndarray) and (
        array.dtype.name in FORMATS or array.dtype.kind == "c"
    )


def nonfinite(array: Array | None) -> np.ndarray:
    """The flat indices of its infinities, then those of its NaNs."""
    if array is None or not is_inexact(array) or np.isfinite(array).all():
        return np.empty(0, np.intp)
    return np.concatenate([np.flatnonzero(np.isinf(array)), np.flatnonzero(np.isnan(array))])


@dataclass(eq=False)
class Record:
    backend: str
    ops: list[Op] = field(default_factory=list)
    numbers: dict[Value, Array] = field(default_factory=dict)
    seeds: dict[Value, Array] = field(default_factory=dict)  # the loss, and its cotangent
    wanted: list[Value] = field(default_factory=list)  # whose gradients the step computes

    def add_input(self, array: Array, **facts: Any) -> Value:
        self.numbers[value := Value(**facts)] = array
        return value

    def add(self, op: Op, results: Sequence[Array], moves: Sequence[bool] = ()) -> Sequence[Value]:
        """By default a floating result moves if an input does."""
        any_moves = any(value.moves for value in op.inputs)
        is_literal = bool(op.inputs) and all(value.is_literal for value in op.inputs)
        moves = moves or [any_moves and is_inexact(result) for result in results]
        op.outputs = [Value(own, is_literal) for own in moves]
        self.numbers.update(zip(op.outputs, results, strict=True))
        self.ops.append(op)
        return op.outputs

    def arrays(self, values: Iterable[Value]) -> list[Array]:
        return [self.numbers[value] for value in values]

    @cached_property
    def producers(self) -> dict[Value, Op]:
        return {value: op for op in self.ops for value in op.outputs}

    @cached_property
    def consumers(self) -> dict[Value, list[Op]]:
        found: dict[Value, list[Op]] = {value: [] for value in self.numbers}
        for op in self.ops:
            for value in dict.fromkeys(op.inputs):
                found[value].append(op)
        return found

    @cached_property
    def cotangents(self) -> dict[Value, Array]:
        return pull_back(self.ops, self.numbers, self.seeds)

    def is_finite(self) -> bool:
        losses = [x for x in self.arrays(self.seeds) if x.size == 1]
        if any(nonfinite(loss).size for loss in losses):
            return False
        return not any(nonfinite(self.cotangents.get(value)).size for value in self.wanted)

    def pruned(self) -> "Record":
        """Without the ops that the loss does not depend on."""
        return replace(self, ops=leading_to(self.ops, self.seeds))

    def with_inputs(self, changed: Mapping[Value, Array]) -> "Record":
        return replace(self, numbers=run_again(self.ops, self.numbers, changed))

    def with_ops(self, replacements: Mapping[Op, Op]) -> "Record":
        ops = leading_to([replacements.get(op, op) for op in self.ops], self.seeds)
        numbers = run_again(ops, self.numbers, {}, new=set(replacements.values()))
        return replace(self, ops=ops, numbers=numbers)


def leading_to(ops: Sequence[Op], values: Iterable[Value]) -> list[Op]:
    needed, kept = set(values), []
    for op in reversed(ops):
        if not needed.isdisjoint(op.outputs):
            needed.update(op.inputs)
            kept.append(op)
    return kept[::-1]


def run_again(
    ops: Iterable[Op],
    numbers: Mapping[Value, Array],
    changed: Mapping[Value, Array],
    new: Iterable[Op] = (),
) -> dict[Value, Array]:
    """The new ops, and all that follow from them or from a changed value."""
    numbers, stale = {**numbers, **changed}, set(changed)
    for op in ops:
        if op in new or not stale.isdisjoint(op.inputs):
            results = op.kernel.run([numbers[value] for value in op.inputs])
            numbers.update(zip(op.outputs, results, strict=True))
            stale.update(op.outputs)
    return numbers


def pull_back(
    ops: Sequence[Op], numbers: Mapping[Value, Array], seeds: Mapping[Value, Array]
) -> dict[Value, Array]:
    cotangents = dict(seeds)
    for op in reversed(ops):
        for value, share in shares_of(op, numbers, cotangents):
            total = cotangents[value] + share if value in cotangents else share
            cotangents[value] = np.asarray(total)
    return cotangents


def shares_of(
    op: Op, numbers: Mapping[Value, Array], cotangents: Mapping[Value, Array]
) -> list[tuple[Value, Array]]:
    """What an op adds to the cotangent of each input."""
    given = [cotangents.get(value) if value.moves else None for value in op.outputs]
    if all(cotangent is None for cotangent in given):
        return []
    shares = op.kernel.pull([numbers[value] for value in op.inputs], given)
    pairs = zip(op.inputs, shares, strict=True)
    return [(value, share) for value, share in pairs if value.moves and share is not None]
