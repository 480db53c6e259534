"""Proving, once in a process, that the hooks of the watcher fire."""

import sys
from functools import cache
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
from jax._src import api, pjit

from gradharness.frameworks.jax.watcher.programs import Gradients, gradients_in, is_of_a_gradient
from gradharness.safe._hooks import prove, reaches

_NUMBER = jax.ShapeDtypeStruct((), np.float32)


def _sees_gradients() -> bool:
    plain, seen = api.vjp, []

    def vjp(*args: Any, **options: Any) -> Any:
        seen.append(is_of_a_gradient(sys._getframe(1)))
        return plain(*args, **options)

    with patch.object(api, "vjp", vjp):
        jax.make_jaxpr(jax.grad(lambda x: x * x))(_NUMBER)
    return seen == [True]


def _tells_gradients() -> bool:
    program = jax.make_jaxpr(jax.grad(lambda x: x * x))(_NUMBER).jaxpr
    return gradients_in(program) is Gradients.PASSED_ON


def _is_called_by_jit(name: str) -> bool:
    return reaches(pjit, name, lambda: jax.jit(lambda x: x)(np.float32(1)))


@cache
def prove_watcher() -> None:
    """Nothing runs, since a script may configure its devices after it has imported JAX."""
    probes = {
        "jax.grad": _sees_gradients,
        "compiled gradients": _tells_gradients,
        "tracing under jit": lambda: _is_called_by_jit("_infer_params"),
        "calls under jit": lambda: _is_called_by_jit("_run_python_pjit"),
    }
    prove("jax", probes)
