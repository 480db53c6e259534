"""torch, for the ops on whole arrays."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from gradharness.safe._arrays.interface import Array, Arrays
from gradharness.safe._wiring.torch_autograd import is_watched
from gradharness.safe._wiring.torch_deferred import with_hessian_of
from gradharness.safe._wiring.torch_reading import can_read, may_have_gradient, numbers_of


class TorchArrays(Arrays):
    np = torch

    def working(self, *arrays: Any) -> tuple[list[Array], Any]:
        if not all(isinstance(x, Tensor) and not x.is_complex() for x in arrays):
            raise TypeError("this op takes tensors of real numbers")
        floats = [x.dtype for x in arrays if x.is_floating_point()] or [torch.get_default_dtype()]
        dtype = reduce(torch.promote_types, floats)
        return [x.to(torch.promote_types(dtype, torch.float32)) for x in arrays], dtype

    def cast(self, x: Array, dtype: Any) -> Array:
        return x.to(dtype)

    def detach(self, x: Array) -> Array:
        return x.detach()

    def exponent_field(self, x: Array) -> Array:
        digits, bias = self.layout(x)
        if not torch.jit.is_tracing():
            return abs(x).view(_integers_like(x)) >> digits
        # TorchScript cannot run a view of another dtype.
        return torch.where(x.isfinite(), (x.frexp().exponent + bias - 1).clamp(min=0), 2 * bias + 1)

    def power_of_two(self, exponent: Array, like: Array) -> Array:
        digits, bias = self.layout(like)
        if torch.jit.is_tracing():
            return exponent.to(like.dtype).exp2()
        return ((exponent + bias).to(_integers_like(like)) << digits).view(like.dtype)

    def eye(self, like: Array) -> Array:
        return torch.eye(*like.shape[-2:], dtype=like.dtype, device=like.device)

    def triangle(self, v: Array) -> Array:
        places = torch.arange(v.shape[-1], device=v.device)
        return places[:, None] >= places

    def rows_of(self, a: Array, order: Array) -> Array:
        return a.gather(-2, order[..., None].expand(a.shape))

    def lu(self, a: Array) -> tuple[Array, Array, Callable[[], Array]]:
        factors, swaps, _ = torch.linalg.lu_factor_ex(a)
        parity = (swaps != torch.arange(1, a.shape[-1] + 1, device=a.device)).sum(-1) % 2
        inverse = partial(torch.linalg.lu_solve, factors, swaps, self.eye(a).expand(a.shape))
        return factors.diagonal(0, -2, -1), (1 - 2 * parity).to(a.dtype), inverse

    def solve(self, a: Array, b: Array) -> Array:
        # With as many axes as `a`, `b` cannot be taken for a batch of vectors.
        return torch.linalg.solve_ex(a, b[(None,) * (a.dim() - b.dim())]).result

    def cholesky(self, a: Array) -> tuple[Array, Array]:
        lower, info = torch.linalg.cholesky_ex(a)
        return lower, info == 0

    def branch(self, test: Array, quick: Callable[[], Any], general: Callable[[], Any]) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return torch.cond(test, lambda: _dense(quick()), lambda: _dense(general()))
        return quick() if can_read(test) and numbers_of(test).all() else general()

    def curvature(self, form: Callable[..., Array], change: Array, *held: Array) -> Array:
        if is_watched():
            return form(change, *held)
        if torch.compiler.is_dynamo_compiling() or not may_have_gradient(change):
            return 0  # a compiled graph has no second derivative
        if not can_read(change):
            return form(change, *held)
        return with_hessian_of(form, change.new_zeros(change.shape[:-2]), change, *held)

    def by_blocks(
        self, function: Callable[..., Array], rows: Array, size: int, *held: Array
    ) -> Array:
        is_plain = is_watched() or torch.jit.is_tracing()
        run = function if is_plain else partial(checkpoint, function, use_reentrant=False)
        return torch.cat([run(block, *held) for block in rows.split(size, -2)], -2)

    def precisely(self) -> Any:
        for device in ("cuda", "mps", "xpu", "cpu"):
            if torch.is_autocast_enabled(device):
                return torch.autocast(device, enabled=False)
        return nullcontext()


def _integers_like(x: Tensor) -> torch.dtype:
    return torch.int64 if x.dtype == torch.float64 else torch.int32


def _dense(results: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Both branches of `torch.cond` must give the same strides."""
    return tuple(x.clone(memory_format=torch.contiguous_format) for x in results)


TORCH = TorchArrays()
