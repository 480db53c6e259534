"""Turning an implementation into a checked function of a batch of one of very few sizes."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from gradharness.backends import running, users
from gradharness.backends.base import BadResult, Call, NotRun
from gradharness.backends.running import Array
from gradharness.frameworks.jax.calls.modes import Function

# XLA compiles again for every shape, so batches come in these sizes only.
SCALARS, VECTORS, SWEEP = 4096, 1024, 2**21
_SHORT_SWEEP = 2**15
_MOST_NUMBERS = 2**22  # in a block's answers, of which JAX holds several copies


def form_of(call: Call) -> str:
    """`batch`; or, for a function of one sample, `vmap` if it can be traced and else `loop`."""

    def trial(function: Function, arrays: list[Array]) -> Array:
        with jax.enable_x64(arrays[0].dtype == np.float64):
            args = map(jax.device_put, arrays)
            return np.asarray(function(*args, **call.params))

    if users.takes_batches(call, trial):
        return "batch"
    with suppress(Exception):
        jax.eval_shape(batched(call, "vmap"), *_specimens(call))
        return "vmap"
    if call.compiled:
        raise NotRun("jax.jit cannot trace the function, whose Python code depends on values")
    return "loop"


def block_size(call: Call, form: str) -> int:
    count = running.count_points(call)
    if form == "loop":
        return 1
    if any(running.point_shapes(call)):
        numbers = math.prod(running.answer_shape(call)[1:])
        return min(VECTORS, max(1, _MOST_NUMBERS // numbers))
    return next((size for size in (SWEEP, _SHORT_SWEEP) if count > size * 3 // 4), SCALARS)


def batched(call: Call, form: str) -> Function:
    function = partial(call.implementation.function, **call.params)
    # Keep no reference to the call's points: compiled functions live long.
    expected = replace(call, args={})

    def on_sample(*args: Any) -> Any:
        result = function(*args)
        if type(result) in (int, float):  # a branch that returns a constant
            result = jnp.asarray(result, expected.dtype)
        return _checked(result, (), expected)

    if form == "batch":
        return lambda *args: _checked(function(*args), (len(args[0]),), expected)
    return jax.vmap(on_sample) if form == "vmap" else on_sample


def _checked(result: Any, batch: tuple[int, ...], call: Call) -> Any:
    if not isinstance(result, jax.Array | np.ndarray | np.generic):
        raise BadResult(f"the result is a {type(result).__name__}, not an array")
    running.check_result(result.shape, str(result.dtype), batch, call)
    return result


def _specimens(call: Call) -> list[Any]:
    return [jax.ShapeDtypeStruct((1, *arg.shape[1:]), arg.dtype) for arg in call.args.values()]


def is_detached(call: Call, function: Function) -> bool:
    """JAX gives a detached result a gradient of 0, so look for `stop_gradient` on every path."""
    try:
        specimens = _specimens(call)
        forward = jax.make_jaxpr(function)(*specimens).jaxpr
        if _is_constant(forward):
            return True
        if "stop_gradient" not in str(forward):
            return False
        seed = jax.eval_shape(function, *specimens)
        pull = jax.make_jaxpr(lambda seed, *args: jax.vjp(function, *args)[1](seed))
        program = pull(seed, *specimens).jaxpr
    except Exception:
        return False  # it cannot be traced; running it will tell what is wrong, if anything is
    return _is_constant(program)


def _is_constant(program: Any) -> bool:
    _, used_inputs = dce_jaxpr(program, [True] * len(program.outvars))
    return not any(used_inputs)
