"""The record: a function's ops on whole arrays, in order. Each can be run again by itself."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from gradharness.floats import FORMATS
from gradharness.record.allowance import spend
from gradharness.record.sites import Site

# A numpy array of the framework's own dtype. What numpy cannot hold, such as a key, stays as it is.
Array = Any


class Kernel(Protocol):
    """The framework's own op. It changes none of the arrays that it is given."""

    def run(self, inputs: Sequence[Array]) -> list[Array]: ...

    def pull(
        self, inputs: Sequence[Array], cotangents: Sequence[Array | None]
    ) -> list[Array | None]:
        """The vjp: from a cotangent for each result, one for each input."""


@dataclass(eq=False)
class Value:
    """An input of the record, or a result of one of its ops."""

    moves: bool = False  # whether it is differentiated
    is_literal: bool = False  # a number in the code, or made of such alone
    name: str = ""  # the user's, for an input
    unseen_op: str = ""  # that made an input, and is not in the record
    may_be_mask: bool = False  # then an infinity in it is no fault
    is_state: bool = False  # a weight or a buffer
    is_received: bool = False  # from the other ranks of a run


class Formula(NamedTuple):
    """The mathematics of an op that works entry by entry."""

    name: str  # a key of `lowering.elementwise.FORMULAS`, or `copy`
    operands: Sequence[Value | float]


class Rule(NamedTuple):
    """A derivative that a user wrote."""

    name: str  # the framework's word for it, such as `backward` or `jvp`
    site: Site


@dataclass
class Custom:
    """What an op has if its derivatives are the user's own."""

    reverse: Rule
    forward: Rule | None = None  # if that is another rule
    parameters: Sequence[str] = ()  # a name for each input
    # From the inputs, a record of the forward pass; with cotangents too, one of the reverse rule.
    inside: "Callable[[Sequence[Array], Sequence[Array | None]], Record] | None" = None
    # The forward rule: from the inputs and a tangent for each, one for each result.
    push: Callable[[Sequence[Array], Sequence[Array | None]], list[Array | None]] | None = None
    is_replayed: bool = True  # if not, the op's kernel has the true derivative in the rule's place


class Statement(NamedTuple):
    """One within a kernel, whose result or adjoint is not finite."""

    name: str
    site: Site
    inputs: dict[str, Array]
    is_adjoint: bool


@dataclass(eq=False)
class Op:
    name: str  # that of its spec, if it has one
    site: Site
    kernel: Kernel
    inputs: Sequence[Value]
    outputs: Sequence[Value] = ()
    formula: Formula | None = None
    native: Any = None  # the framework's own description of it, for its lowering
    parts: "Record | None" = None  # the ops that it was seen to consist of
    custom: Custom | None = None
    is_random: bool = False
    spell: Callable[[Sequence[str]], str] | None = None  # its code, given names for the inputs
    note: str = ""  # where it ran, beyond its line: `in iteration 3 of a scan`
    call: str = ""  # the function of the framework that it is one part of
    ignored_label: int | None = None  # for a loss that leaves some labels out of its mean
    # For a kernel with statements of its own. It is given a test of whether a kernel still fails.
    locate: Callable[[Callable[[Kernel], bool]], Statement | None] | None = None


class Branch(NamedTuple):
    """A value that decided which ops ran: the test of an `if`, a mask or an index."""

    value: Value
    site: Site


class Guide(Protocol):
    """Follows a record as it grows, and may send the function down another branch."""

    def follow(self, op: Op) -> None: ...

    def decide(self, branch: Branch) -> Array: ...

    def leave(self, value: Value, site: Site, how: str) -> None: ...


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
    inputs: list[Value] = field(default_factory=list)  # the arguments, weights and constants
    arguments: list[Value] = field(default_factory=list)  # whose gradients are wanted
    results: list[Value] = field(default_factory=list)
    seeds: dict[Value, Array] = field(default_factory=dict)  # the cotangents of some results
    branches: list[Branch] = field(default_factory=list)
    repairs: list[Callable[[], object]] = field(default_factory=list)  # undo writes to its state
    guide: Guide | None = None
    forgotten: set[Value] = field(default_factory=set)  # whose numbers are only a shape and a dtype
    is_exact: bool = False  # its ops round as the real run's did, which a compiler's need not

    @classmethod
    def starting_from(
        cls, backend: str, arrays: Iterable[Array], names: Iterable[str] = ()
    ) -> "Record":
        """One with arguments, and no op yet. Those that are floating move."""
        record = cls(backend)
        record.arguments = [record.add_input(x, moves=is_inexact(x)) for x in arrays]
        for value, name in zip(record.arguments, names, strict=False):
            value.name = name
        return record

    def add_input(self, array: Array, **facts: Any) -> Value:
        self.numbers[value := Value(**facts)] = array
        self.inputs.append(value)
        return value

    def add(self, op: Op, results: Sequence[Array], moves: Sequence[bool] = ()) -> Sequence[Value]:
        """By default a floating result moves if an input does."""
        spend()
        any_moves = any(value.moves for value in op.inputs)
        is_literal = bool(op.inputs) and all(value.is_literal for value in op.inputs)
        moves = moves or [any_moves and is_inexact(result) for result in results]
        op.outputs = [Value(own, is_literal) for own in moves]
        self.numbers.update(zip(op.outputs, results, strict=True))
        self.ops.append(op)
        if self.guide:
            self.guide.follow(op)
        return op.outputs

    def forget(self, value: Value) -> None:
        array = self.numbers[value]
        self.numbers[value] = np.broadcast_to(np.zeros((), array.dtype), array.shape)
        self.forgotten.add(value)

    def ask(self, value: Value, site: Site) -> Array:
        """What Python is to be told of truth values or of an integer."""
        self.branches.append(branch := Branch(value, site))
        return self.guide.decide(branch) if self.guide else self.numbers[value]

    def leave(self, value: Value, site: Site, how: str) -> None:
        """A value goes where no op can follow it, such as into numpy."""
        if self.guide:
            self.guide.leave(value, site, how)

    def seeded(self, seeds: Mapping[Value, Array] | None = None) -> "Record":
        """Without the ops that these results do not depend on. By default all, under ones."""
        if seeds is None:
            seeds = {value: np.ones_like(self.numbers[value]) for value in self.results}
        return replace(self, ops=leading_to(self.ops, seeds), seeds=dict(seeds))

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
        return not any(nonfinite(self.cotangents.get(value)).size for value in self.arguments)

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
            spend()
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
    spend()
    shares = op.kernel.pull([numbers[value] for value in op.inputs], given)
    pairs = zip(op.inputs, shares, strict=True)
    return [(value, share) for value, share in pairs if value.moves and share is not None]
