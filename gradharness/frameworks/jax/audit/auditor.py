"""JAX's table of calls, and the arrays that it names."""

import pkgutil
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from gradharness.audit.tables import Maker, TabledAuditor, uniform
from gradharness.backends import registry
from gradharness.frameworks.jax import derivatives
from gradharness.frameworks.jax.audit import differentiating, table
from gradharness.realsize.numbers import Array
from gradharness.realsize.subject import Request, Subject


def _regular(random: np.random.Generator) -> Array:
    return uniform(-1, 1, 3, 3)(random) + np.diag([2, -3, 4])


def _definite(random: np.random.Generator) -> Array:
    square = uniform(-0.5, 0.5, 3, 3)(random)
    return square + square.T + np.diag([2, 4, 6])


class JaxAuditor(TabledAuditor):
    backend, imports, compiler = "jax", "import jax\nimport jax.scipy", "jax.jit"
    differentiating, derivatives = differentiating, derivatives
    compiled_modes = TabledAuditor.modes
    seeds_all = True
    table = table.CALLS
    arrays: ClassVar[dict[str, Maker]] = {
        **dict.fromkeys("xyz", uniform(-3, 3, 3, 4)),
        **dict.fromkeys("pq", uniform(0.5, 4, 3, 4)),
        "f": uniform(0.1, 0.9, 3, 4),
        "s": uniform(-0.9, 0.9, 3, 4),
        "g": uniform(1.5, 4, 3, 4),
        **dict.fromkeys("uv", uniform(-2, 2, 4)),
        "w": uniform(0.5, 2, 4),
        "b": uniform(-2, 2, 3),
        **dict.fromkeys("AB", _regular),
        "S": _definite,
        "T": uniform(-2, 2, 4, 3),
        "X": uniform(-2, 2, 1, 2, 5, 4),
        "K": uniform(-1, 1, 2, 2, 2, 3),
        "i": lambda _: np.array([2, 0, 2], np.int32),
        "m": lambda _: np.arange(12).reshape(3, 4) % 3 > 0,
    }

    def is_offered(self, op: str) -> bool:
        try:
            pkgutil.resolve_name(op)
        except (AttributeError, ImportError):
            return False
        return True

    def subject(self, request: Request) -> Subject:
        backend: Any = registry.load(self.backend)
        backend.forget_programs()
        return super().subject(replace(request, op_by_op=not request.compiled))
