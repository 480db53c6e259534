"""The usual gradient checkers, each used as its documentation advises. True means an alarm."""

import math
from collections.abc import Callable
from typing import Any

import hypothesis
import jax
import numpy as np
import torch
import warp as wp
import warp.autograd
from hypothesis import strategies as st
from jax.test_util import check_grads

from gradharness.safe._graph.registry import OpDefinition
from gradharness.safe._wiring import jax_call, torch_call
from gradharness.safe._wiring.signatures import define
from gradharness.safe._wiring.warp_function import SafeFunction

_POINTS = 20


def on_torch(op: OpDefinition) -> Callable[..., Any]:
    return define(op, __name__, torch_call.call, "dim", "keepdim")


def _shape(op: OpDefinition) -> tuple[int, ...]:
    return (len(op.args), 3) if op.takes_any_length else (len(op.args),)


def random_inputs(original: OpDefinition) -> list[np.ndarray]:
    """Normal float64 numbers, well inside the domain, where finite differences should work."""
    drawn = np.moveaxis(np.random.default_rng(0).normal(size=(1000, *_shape(original))), 1, 0)
    inside = np.ones(1000, bool)
    for shift in (-0.1, 0.1):
        inside &= on_torch(original)(*torch.tensor(drawn + shift)).isfinite().numpy()
    return [np.ascontiguousarray(arg[inside][:_POINTS]) for arg in drawn]


def gradcheck(op: OpDefinition, original: OpDefinition) -> bool:
    args = [torch.tensor(arg, requires_grad=True) for arg in random_inputs(original)]
    checks = (torch.autograd.gradcheck, torch.autograd.gradgradcheck)
    return not all(check(on_torch(op), args, raise_exception=False) for check in checks)


def jax_check_grads(op: OpDefinition, original: OpDefinition) -> bool:
    function = jax.jit(define(op, __name__, jax_call.call, "axis", "keepdims"))
    with jax.enable_x64(True):
        try:
            check_grads(function, tuple(random_inputs(original)), order=2)
        except AssertionError:
            return True
    return False


def warp_kernel(function: Any, arg_type: Any, result_type: Any, count: int) -> Any:
    """Applies a function of one or two arguments to arrays."""
    args, results = wp.array(dtype=arg_type), wp.array(dtype=result_type)

    def one(x: args, out: results) -> None:  # type: ignore[valid-type]
        out[wp.tid()] = wp.static(function)(x[wp.tid()])  # type: ignore[index]

    def two(x: args, y: args, out: results) -> None:  # type: ignore[valid-type]
        out[wp.tid()] = wp.static(function)(x[wp.tid()], y[wp.tid()])  # type: ignore[index]

    return wp.Kernel((one, two)[count - 1], function.key, wp.Module(f"bench_{function.key}"))


def warp_gradcheck(op: OpDefinition, original: OpDefinition) -> bool:
    kind = wp.vec3d if op.takes_any_length else wp.float64
    args = [wp.array(x, kind, device="cpu", requires_grad=True) for x in random_inputs(original)]
    out = wp.zeros(_POINTS, wp.float64, device="cpu", requires_grad=True)
    kernel = warp_kernel(SafeFunction(op), kind, wp.float64, len(args))
    return not warp.autograd.gradcheck(
        kernel, _POINTS, args, [out], raise_exception=False, show_summary=False, device="cpu"
    )


def hypothesis_isfinite(op: OpDefinition, original: OpDefinition) -> bool:
    """Wherever the true value is finite, so must the value and the gradient be."""
    size, floats = math.prod(_shape(op)), st.floats(width=32, allow_nan=False, allow_infinity=False)
    function, reference, alarms = on_torch(op), on_torch(original), []

    @hypothesis.settings(
        derandomize=True, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(st.lists(floats, min_size=size, max_size=size))
    def is_finite(numbers: list[float]) -> None:
        x = torch.tensor(numbers).reshape(_shape(op)).requires_grad_()
        hypothesis.assume(bool(reference(*x).isfinite()))
        value = function(*x)
        alarms.append(not (value.isfinite() and torch.autograd.grad(value, x)[0].isfinite().all()))

    is_finite()
    return any(alarms)


RIVALS = {
    "torch's `gradcheck` and `gradgradcheck`": gradcheck,
    "JAX's `check_grads`": jax_check_grads,
    "Warp's `gradcheck`": warp_gradcheck,
    "Hypothesis with `isfinite`": hypothesis_isfinite,
}
