"""The table of ops, and the tracing of an op's formula into a program."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeVar

import numpy as np

from gradharness.safe._graph.node import Precision, SafeNode, lift
from gradharness.safe._graph.program import SafeProgram, new_input

# What an argument is: None for a number; an int or ANY for a vector; a shape; or COMPLEX.
ANY: Literal["any"] = "any"
COMPLEX: Literal["complex"] = "complex"
N: Literal["n"] = "n"  # in a shape: a small size, for each of which the formula is traced anew
SQUARE = (N, N)
Length = int | Literal["any", "complex"] | tuple[int | Literal["n"], ...] | None

# A parameter whose value comes at run time: as an array of the op's precision, or as a float64.
ARRAY = "array"
FLOAT64 = "float64"

Formula = TypeVar("Formula", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class OpDefinition:
    name: str
    formula: Callable[..., Any]
    args: Mapping[str, Length]
    params: Mapping[str, float]
    skip: tuple[str, ...]
    gives: str  # a `quaternion`, a `complex` number or a `tuple`; by default an array
    most: int  # of N

    @property
    def takes_any_length(self) -> bool:
        return ANY in self.args.values()

    def shape_of(self, name: str, size: int = 0) -> tuple[int, ...]:
        """Of the entries that an argument is taken apart into. `size` stands for N."""
        length = self.args[name]
        if isinstance(length, tuple):
            return tuple(size if axis == N else axis for axis in length)
        return (length,) if isinstance(length, int) else (2,) if length == COMPLEX else ()


OPS: dict[str, OpDefinition] = {}


def op(
    *, skip: tuple[str, ...] = (), gives: str = "", most: int = 0, **lengths: Length
) -> Callable[[Formula], Formula]:
    """Offer a formula as an op of every framework but those in `skip`.

    Its keyword-only arguments are the parameters. `v=ANY` makes `v` one node that stands for a
    vector of any length (then every argument must be one), and `q=4` makes `q` a list of four
    nodes, and `A=SQUARE` a list of rows. It returns a node, or a list of them for a vector, or a
    list of rows for a matrix.
    """

    def register(formula: Formula) -> Formula:
        parameters = inspect.signature(formula).parameters.values()
        args = {p.name: lengths.get(p.name) for p in parameters if p.kind != p.KEYWORD_ONLY}
        params = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}
        name = formula.__name__.rstrip("_")
        OPS[name] = OpDefinition(name, formula, args, params, skip, gives, most)
        return formula

    return register


@lru_cache(maxsize=1024)
def trace(
    op: OpDefinition, precision: Precision, params: tuple[float | str, ...], size: int = 0
) -> tuple[SafeProgram, tuple[int, ...]]:
    """The program, and the shape that its outputs fill.

    Its inputs are the arguments, those of fixed length entry by entry, and then the parameters
    that come at run time.
    """
    inputs: list[SafeNode] = []
    args = []
    for name, length in op.args.items():
        entries = np.empty(op.shape_of(name, size), object)
        for place in np.ndindex(entries.shape):
            inputs.append(new_input(precision, is_vector=length == ANY))
            entries[place] = inputs[-1]
        args.append(entries.tolist())
    keywords = {}
    for name, value in zip(op.params, params, strict=True):
        if isinstance(value, str):
            inputs.append(
                SafeNode("input", exact=True) if value == FLOAT64 else new_input(precision)
            )
        keywords[name] = inputs[-1] if isinstance(value, str) else lift(value)
    result = np.array(op.formula(*args, **keywords), dtype=object)
    return SafeProgram(
        op.name,
        inputs,
        list(result.flat),
        params=params,
        size=size,
        by_partials=not size and len(inputs) < 9,
    ), result.shape
