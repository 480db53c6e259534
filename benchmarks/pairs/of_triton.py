"""Triton kernels. Without a GPU, they need TRITON_INTERPRET=1."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from benchmarks.pairs import Twin, pair
from benchmarks.pairs.of_torch import randn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BLOCK = 64


@triton.jit
def _gate(x: Any, up: Any, out: Any, count: Any, BLOCK: tl.constexpr) -> None:
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    own = tl.load(x + places, inside)
    tl.store(out + places, own * tl.sigmoid(own) * tl.load(up + places, inside), inside)


@triton.jit
def _gate_gradients(
    g: Any,
    x: Any,
    up: Any,
    by_x: Any,
    by_up: Any,
    count: Any,
    BLOCK: tl.constexpr,
    WHOLE: tl.constexpr,
) -> None:
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    own, seed = tl.load(x + places, inside), tl.load(g + places, inside)
    gate = tl.sigmoid(own)
    slope = gate * (1 + WHOLE * own * (1 - gate))
    tl.store(by_x + places, seed * tl.load(up + places, inside) * slope, inside)
    tl.store(by_up + places, seed * own * gate, inside)


def swiglu(fault: str) -> Twin:
    class SwiGLU(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, up: Tensor) -> Tensor:
            x, up = x.contiguous(), up.contiguous()
            ctx.save_for_backward(x, up)
            out = torch.empty_like(x)
            _gate[(triton.cdiv(x.numel(), BLOCK),)](x, up, out, x.numel(), BLOCK)
            return out

        @staticmethod
        def backward(ctx: Any, g: Tensor) -> tuple[Tensor, Tensor]:
            x, up = ctx.saved_tensors
            g = g if fault == "strides" else g.contiguous()
            by_x, by_up = (
                (x, up) if fault == "write" else (torch.zeros_like(x), torch.zeros_like(x))
            )
            blocks = x.numel() // BLOCK if fault == "block" else triton.cdiv(x.numel(), BLOCK)
            whole = int(fault != "formula")
            _gate_gradients[(blocks,)](g, x, up, by_x, by_up, x.numel(), BLOCK, whole)
            return by_x, by_up

    return Twin(SwiGLU.apply, (randn(4, 64).to(DEVICE), randn(4, 64, seed=1).to(DEVICE)))


@pair("wrong gradient")
def term_left_out(faulty: bool) -> Twin:
    return swiglu("formula" if faulty else "")


@pair("last block")
def grid_rounded_down(faulty: bool) -> Twin:
    return swiglu("block" if faulty else "")


@pair("contiguity", "FlagGems#1084")
def cotangent_by_its_pointer(faulty: bool) -> Twin:
    return swiglu("strides" if faulty else "")


@pair("write")
def gradients_in_the_inputs_memory(faulty: bool) -> Twin:
    return swiglu("write" if faulty else "")
