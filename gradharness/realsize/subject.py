"""What a framework must offer, so that its functions can be checked at their real size."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.errors import UsageError, unknown
from gradharness.inputs.trees import Trees
from gradharness.realsize.flow import Flow
from gradharness.realsize.numbers import Array, Arrays, is_floating
from gradharness.record.model import Record
from gradharness.record.sites import Site

RESULT = "result"


class Role(Enum):
    ARGUMENT = auto()
    WEIGHT = auto()
    STATE = auto()  # a buffer: it is put back after each call, and never varied


@dataclass
class Leaf:
    """One array that a function takes or owns."""

    name: str
    example: Array
    role: Role = Role.ARGUMENT
    asks_for_gradient: bool = False  # as by `requires_grad`
    free_axes: int = 0  # how many of its leading axes may take another size
    moves: bool = False  # whether it is differentiated


@dataclass(frozen=True)
class Request:
    """What the user asked to have checked."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    names: tuple[str, ...]  # of the arguments
    wrt: tuple[str, ...] = ()
    compiled: bool = False
    device: str | None = None  # by default the example's own
    op_by_op: bool = False  # even where a check would compile it to save time

    def filled(self, trees: Trees, arrays: Mapping[str, Any]) -> tuple[Any, ...]:
        """The arguments, with these arrays in their places."""
        pairs = zip(self.args, self.names, strict=True)
        return tuple(trees.filled(argument, name, arrays) for argument, name in pairs)


# From a result's place among the results and the result itself: its cotangent, if it has one.
Cotangents = Callable[[int, Array], Array | None]


@dataclass(frozen=True)
class Draw:
    """The numbers of one call, and how they lie in memory."""

    arrays: Arrays  # by leaf
    cotangents: Cotangents
    seed: int = 0  # for the function's own random draws
    layouts: Mapping[str, str] = field(default_factory=dict)  # by leaf; else as in the example
    cotangent_layout: str = "contiguous"
    is_example: bool = True  # in its sizes, layouts and integers

    @classmethod
    def of_example(cls, leaves: Mapping[str, Leaf]) -> "Draw":
        """Without cotangents."""
        return cls({name: leaf.example for name, leaf in leaves.items()}, lambda *_: None)


class Write(NamedTuple):
    """An array that was changed behind the framework's back."""

    name: str
    by: str  # `forward` or `backward`


class CustomRule(NamedTuple):
    """A derivative that a user wrote."""

    owner: str
    name: str  # such as `backward`
    site: Site
    forward_site: Site = Site()
    jvp_site: Site = Site()


@dataclass
class Step:
    """One forward and backward pass."""

    values: Arrays  # the floating results, by name
    # By leaf. One to which no path leads is absent, and one that its rule leaves out is 0.
    gradients: Arrays = field(default_factory=dict)
    seeded: Collection[int] = ()  # the results that have a gradient at all
    second: Arrays = field(default_factory=dict)  # those that a second backward pass changes
    writes: list[Write] = field(default_factory=list)
    error: BaseException | None = None  # of a backward pass; `NotRun` if it has none
    is_second_error: bool = False
    rules: list[CustomRule] = field(default_factory=list)
    suspicion: tuple[CustomRule, str] | None = None  # what the framework knows to spoil a gradient


class Replay(Protocol):
    """The ops of one call, with custom rules left out and random draws kept."""

    flow: Flow
    dtypes: set[str]  # that its differentiated values had
    is_differentiable: bool  # whether differences of it are its derivatives, as no sampler's are
    may_leak: (
        bool  # whether other numbers should give the real results, unless some left the record
    )

    def run(
        self, arrays: Arrays, cotangents: Cotangents | None, wide: bool = True, cuts: bool = True
    ) -> Step:
        """In float64, or else in each op's own dtype. Without `cuts`, `detach` does nothing."""


class Subject(ABC):
    """A function with its example, taken apart into arrays. No call leaves a trace."""

    leaves: dict[str, Leaf]
    device = "cpu"
    layouts: Sequence[str] = ()  # that its arrays can have, beside `contiguous`
    can_shrink = True  # whether a smaller array is safe to try
    can_cast = True
    stated_sizes: Collection[int] = ()  # Python's integers in its arguments, which may be sizes
    is_compiled = False  # as a whole or in part, where its eager form is another program
    left_out: list[str]  # what it holds fixed, in words

    @abstractmethod
    def values(self, draw: Draw) -> Arrays: ...

    @abstractmethod
    def step(self, draw: Draw, twice: bool = False) -> Step:
        """It raises what the forward pass raises. `twice` adds a second backward pass."""

    def accepts(self, draw: Draw) -> bool:
        try:
            self.values(draw)
        except Exception:
            return False
        return True

    def takes_its_example(self) -> bool:
        draw = Draw.of_example(self.leaves)
        is_held = all(x.dtype.kind != "f" or not np.isposinf(x).any() for x in draw.arrays.values())
        return is_held and self.accepts(draw)

    def shows_fresh_memory(self, draw: Draw) -> bool:
        """For values with a NaN: whether it is what fresh memory was filled with."""
        return False

    def tangents(self, draw: Draw, tangents: Arrays) -> Arrays:
        """Forward mode, along tangents of some arguments."""
        raise NotRun("it has no forward mode")

    def replay(self, draw: Draw) -> Replay | None:
        """None if some of it cannot be seen, or if it does not give the values that were seen."""
        return None

    def record(self, draw: Draw) -> Record | None:
        """For the blamer. Its arguments are the leaves that move, by their names."""
        return None

    @abstractmethod
    def arguments(self, draw: Draw) -> tuple[Any, ...]:
        """The example, with the draw's arrays in it."""

    @property
    def moving(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves.values() if leaf.moves]


def choose_moving(leaves: Collection[Leaf], wrt: Sequence[str]) -> None:
    """Those named; else those that ask for a gradient, and all arguments if none of them does."""
    floating = [x for x in leaves if is_floating(x.example) and x.role is not Role.STATE]
    for name in wrt:
        if not any(is_within(leaf.name, name) for leaf in floating):
            if not floating:
                raise UsageError(f"wrt names {name!r}, but there is no floating array")
            raise unknown("array in wrt:", name, [leaf.name for leaf in floating])
    any_asks = any(x.asks_for_gradient for x in floating if x.role is Role.ARGUMENT)
    for leaf in floating:
        if wrt:
            leaf.moves = any(is_within(leaf.name, name) for name in wrt)
        else:
            leaf.moves = leaf.asks_for_gradient or (leaf.role is Role.ARGUMENT and not any_asks)


def integers_in(thing: Any) -> set[int]:
    if isinstance(thing, partial):
        return integers_in([thing.args, thing.keywords])
    if isinstance(thing, tuple | list | dict):
        return set().union(*map(integers_in, thing.values() if isinstance(thing, dict) else thing))
    return {thing} if type(thing) is int else set()


def as_identifier(leaf: str) -> str:
    """As `--where` and `--space` name an array inside an argument: `pose_q` for `pose['q']`."""
    return re.sub(r"\W+", "_", leaf).rstrip("_")


def is_within(leaf: str, name: str) -> bool:
    return leaf == name or leaf.startswith((f"{name}.", f"{name}["))
