"""The value and gradient of one call, as a step to time in each framework."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import torch
import warp as wp

from gradharness.backends.base import Call
from gradharness.backends.running import count_points
from gradharness.frameworks.warp.calls import source
from gradharness.frameworks.warp.calls.kernels import BLOCK_DIM, Kernels

Step = Callable[[], object]
Builder = Callable[[Call], Step]


def _torch(function: Any, call: Call) -> Step:
    tensors = [torch.tensor(arg, requires_grad=True) for arg in call.args.values()]
    ones = torch.ones(count_points(call), *call.result_shape)
    return lambda: torch.autograd.grad(function(*tensors), tensors, ones, allow_unused=True)


def eager_torch(call: Call) -> Step:
    return _torch(partial(call.implementation.function, **call.params), call)


def compiled_torch(call: Call) -> Step:
    function, params = call.implementation.function, call.params
    return _torch(torch.compile(lambda *xs: function(*xs, **params)), call)


def jitted_jax(call: Call) -> Step:
    @jax.jit
    def both(cotangent: Any, *xs: Any) -> Any:
        value, pull_back = jax.vjp(partial(call.implementation.function, **call.params), *xs)
        return value, pull_back(cotangent)

    ones = jax.numpy.ones((count_points(call), *call.result_shape))
    arrays = [ones, *map(jax.numpy.asarray, call.args.values())]
    return lambda: jax.block_until_ready(both(*arrays))


def warp_tape(call: Call) -> Step:
    kernel, count = Kernels().get(call, source.TAPE), count_points(call)
    place = {"device": "cpu", "requires_grad": True}
    slots = zip(call.args.values(), kernel.adj.args, strict=False)
    inputs = [wp.array(arg, dtype=slot.type.dtype, **place) for arg, slot in slots]
    inputs += source.scalar_inputs(call, source.TAPE)
    shape = (count, math.prod(call.result_shape))
    out, ones = wp.empty(shape, wp.float32, **place), wp.ones(shape, device="cpu")

    def step() -> None:
        with wp.Tape() as tape:
            wp.launch(kernel, count, inputs, [out], device="cpu", block_dim=BLOCK_DIM["cpu"])
        tape.backward(grads={out: ones})

    return step
