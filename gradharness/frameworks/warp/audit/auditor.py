"""Warp's differentiable builtins, each mapped over a few rows."""

import hashlib
from typing import ClassVar

import numpy as np
import warp as wp

from gradharness.audit.auditor import OpCall
from gradharness.audit.tables import Maker, TabledAuditor, uniform
from gradharness.frameworks.warp.audit import differentiating, table
from gradharness.frameworks.warp.realsize.subject import WarpSubject
from gradharness.realsize.numbers import Array
from gradharness.realsize.subject import Request, Subject

_ROWS = 5
# What a row is viewed as, by the names of the arrays.
_TYPES = {
    **dict.fromkeys("uv", "vector(3, {})"),
    **dict.fromkeys("VW", "vector(6, {})"),
    **dict.fromkeys("QR", "quaternion({})"),
    **dict.fromkeys("TU", "transformation({})"),
    **dict.fromkeys("ABS", "matrix((3, 3), {})"),
    "C": "matrix((2, 2), {})",
    "D": "matrix((4, 4), {})",
}


def _regular(size: int) -> Maker:
    return lambda random: uniform(-1, 1, _ROWS, size, size)(random) + np.diag(np.arange(size) + 2)


def _symmetric(random: np.random.Generator) -> Array:
    square = _regular(3)(random)
    return square + square.swapaxes(1, 2)


class WarpAuditor(TabledAuditor):
    backend, imports = "warp", "from typing import Any\n\nimport warp as wp"
    differentiating = differentiating
    modes = ("value", "reverse")
    has_long_vectors = False  # a vector's length is part of its type, and lies in registers
    table = table.CALLS
    arrays: ClassVar[dict[str, Maker]] = {
        **dict.fromkeys("xyz", uniform(-3, 3, _ROWS)),
        "p": uniform(0.5, 4, _ROWS),
        "f": uniform(0.1, 0.9, _ROWS),
        "s": uniform(-0.9, 0.9, _ROWS),
        **dict.fromkeys("uv", uniform(-2, 2, _ROWS, 3)),
        **dict.fromkeys("VW", uniform(-2, 2, _ROWS, 6)),
        **dict.fromkeys("QR", uniform(-1, 1, _ROWS, 4)),
        **dict.fromkeys("TU", uniform(-1, 1, _ROWS, 7)),
        **{"A": _regular(3), "B": _regular(3), "C": _regular(2), "D": _regular(4), "S": _symmetric},
    }

    def is_offered(self, op: str) -> bool:
        name = op.removeprefix("wp.")
        return hasattr(wp, name) or name in wp._src.context.builtin_functions

    def definition(self, call: OpCall) -> str:
        """`wp.map` knows a function by its name, so no two calls may share one."""
        name = f"builtin_{hashlib.sha256(call.expression.encode()).hexdigest()[:8]}"
        views = [
            f"{x}.view(wp.types.{_TYPES[x].format(f'{x}.dtype')})" if x in _TYPES else x
            for x in call.arrays
        ]
        *statements, result = call.expression.split("; ")
        body = "".join(f"    {line}\n" for line in [*statements, f"return {result}"])
        return (
            f"@wp.func\ndef {name}({', '.join(f'{x}: Any' for x in call.arrays)}):\n{body}\n\n"
            f"def function({', '.join(call.arrays)}):\n"
            f"    return wp.map({name}, {', '.join(views)})\n"
        )

    def subject(self, request: Request) -> Subject:
        subject = WarpSubject(request)
        subject.can_cast = True  # these functions are generic
        return subject
