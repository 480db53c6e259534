"""The parts of a reproducer that do not depend on the framework."""

import ast
import keyword
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradharness.backends.base import Call
from gradharness.backends.running import point_shapes, seed_size
from gradharness.backends.users import UserFunction
from gradharness.floats import widen

# What our scripts call their own variables and modules.
_RESERVED = """f args point result seed seeds row gradient gradients tangent tangents numbers i k
    torch jax jnp np wp forward_ad safe dual print float zip range len list enumerate under_test
    kernel tape array inner outer direction derivative out jets real Any"""


def literal(value: Any) -> str:
    """Python for a number or an array. It reads back exactly, and so in any narrower dtype."""
    if np.ndim(value):
        return f"[{', '.join(literal(entry) for entry in value)}]"
    number = float(widen(np.asarray(value)))
    return repr(number) if math.isfinite(number) else f'float("{number}")'


def seed_literal(call: Call) -> str:
    return repr(seed_size(call)).removesuffix(".0")


def argument_names(call: Call) -> list[str]:
    """The spec's names for the arguments, unless the script needs them for something else."""
    implementation = call.implementation
    taken = set(_RESERVED.split()) | _globals_of(implementation.preamble)
    names = []
    for name in call.args:
        while name in taken or keyword.iskeyword(name):
            name += "_"
        taken.add(name)
        names.append(name)
    return names


def _globals_of(preamble: str) -> set[str]:
    names = set()
    for statement in ast.parse(preamble).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.add(statement.name)
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.alias):
                names.add(node.asname or node.name.split(".")[0])
    return names


def header(preamble: str, imports: Iterable[str]) -> list[str]:
    """Our imports and an implementation's preamble, with nothing imported twice."""
    theirs = preamble.strip().splitlines()
    ours = [line for line in imports if line not in theirs]
    return [*theirs, *ours, ""] if "__future__" in preamble else [*ours, *theirs, ""]


def define_function(call: Call, names: Sequence[str]) -> tuple[str, list[str]]:
    """A name for the function under test with its parameters bound, and the lines defining it."""
    implementation = call.implementation
    name = "under_test" if "f" in _globals_of(implementation.preamble) else "f"
    positional: list[float] = []
    keywords = dict(call.params)
    member = ""  # what picks the call's member from a tuple
    if isinstance(user := implementation.function, UserFunction):
        positional, keywords = user.place(len(names), call.params)
        member = "" if user.index is None else f"[{user.index}]"
    extra = [literal(value) for value in positional]
    extra += [f"{key}={literal(value)}" for key, value in keywords.items()]
    source = implementation.source
    if not extra and not member:
        return name, [f"{name} = {source}"]
    callee = f"({source})" if source.startswith("lambda") else source
    return name, [
        f"{name} = lambda {', '.join(names)}: {callee}({', '.join([*names, *extra])}){member}"
    ]


def locate(call: Call, row: int) -> tuple[int, int]:
    """Which argument holds the `row`th number of a point, and at which entry."""
    for argument, shape in enumerate(point_shapes(call)):
        if row < math.prod(shape):
            return argument, row
        row -= math.prod(shape)
    raise IndexError("the arguments have fewer numbers than that")


def subscript(shape: tuple[int, ...], entry: int) -> str:
    """What follows a batch's first index to pick an entry: `, 1, 2`, or nothing for a scalar."""
    return "".join(f", {index}" for index in np.unravel_index(entry, shape)) if shape else ""
