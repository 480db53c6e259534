"""Proving, once in a process, that the hooks of the watcher fire."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax._src import api, pjit
from jax._src.interpreters import ad

from gradharness.frameworks.jax.watcher.programs import Use, use_of_derivatives
from gradharness.safe._hooks import prove, reaches

_NUMBER = jax.ShapeDtypeStruct((), np.float32)


def _square(x: Any) -> Any:
    return x * x


def _is_reached(owner: Any, name: str, derivative: Callable[..., Any]) -> bool:
    return reaches(owner, name, lambda: jax.make_jaxpr(derivative)(_NUMBER))


def _tells_gradients() -> bool:
    return use_of_derivatives(jax.make_jaxpr(jax.grad(_square))(_NUMBER).jaxpr) is Use.PASSED_ON


def _is_called_by_jit(name: str) -> bool:
    return reaches(pjit, name, lambda: jax.jit(lambda x: x)(np.float32(1)))


@cache
def prove_watcher() -> None:
    """Nothing runs, since a script may configure its devices after it has imported JAX."""
    probes = {
        "jax.grad": lambda: _is_reached(ad, "linearize", jax.grad(_square)),
        "jax.vjp": lambda: _is_reached(api.VJP, "__call__", jax.grad(_square)),
        "jax.jvp": lambda: _is_reached(api, "_jvp", jax.jacfwd(_square)),
        "jax.linearize": lambda: _is_reached(
            api, "_lift_linearized", lambda x: jax.linearize(_square, x)[1](x)
        ),
        "compiled gradients": _tells_gradients,
        "tracing under jit": lambda: _is_called_by_jit("_infer_params"),
        "calls under jit": lambda: _is_called_by_jit("_run_python_pjit"),
    }
    prove("jax", probes)
