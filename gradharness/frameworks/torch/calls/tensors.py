"""Moving numbers between numpy and torch, bit for bit, and laying them out in batches."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradharness.backends.base import BadResult, Call, NotRun
from gradharness.backends.running import Array, check_result
from gradharness.errors import describe
from gradharness.floats import FORMATS

# The widest loop of a CPU kernel. In a multiple of it, no point falls into the scalar tail.
LANES = 64
BESIDE_ZEROS = "beside-zeros"

_NOT_OFFERED = re.compile(
    r"not implemented for '|derivative for .* is not implemented|Trying to use forward AD"
    r"|must implement (either )?the (jvp|backward)|does not currently support double backward"
    r"|Low precision dtypes not supported"
)


def to_torch(array: Array, device: str) -> Tensor:
    """On the CPU the tensor may share the array's memory."""
    array = np.require(array, requirements=["C", "W"])
    if array.dtype.type.__name__ == "bfloat16":  # `dtype.name` is built anew on each call
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(device)
    return torch.from_numpy(array).to(device)


def to_numpy(tensor: Tensor) -> Array:
    tensor = tensor.detach().cpu().resolve_neg()
    if tensor._is_zerotensor():
        tensor = tensor.clone()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(FORMATS["bfloat16"].numpy)
    return tensor.numpy()


def strided(tensor: Tensor) -> Tensor:
    """A copy with a gap after every number, which sends kernels down their scalar path."""
    if tensor.dtype == torch.float32 and tensor.ndim == 1 and sys.byteorder == "little":
        # Widening the bits leaves the same gaps, several times faster than a strided copy.
        return tensor.view(torch.int32).to(torch.int64).view(torch.float32)[::2].detach()
    return tensor.new_empty((*tensor.shape, 2))[..., 0].copy_(tensor).detach()


def layouts_of(call: Call) -> tuple[str, ...]:
    """torch's answer at a point can depend on its company.

    A reduction may choose one formula for a whole batch: `prod` divides by each entry, unless some
    entry anywhere is zero. So vectors that hold a zero run apart from the others, then beside them.
    """
    mixed = (BESIDE_ZEROS,) if groups_of(call, "contiguous") else ()
    return ("contiguous", "strided", *mixed)


def groups_of(call: Call, layout: str) -> list[Array]:
    """The points of each batch; nothing if they all go into one."""
    vectors = [x.reshape(len(x), -1) for x in call.args.values() if x.ndim > 1]
    if not vectors or layout not in ("contiguous", "strided"):
        return []
    holds_zero = (np.hstack(vectors) == 0).any(axis=1)
    return [holds_zero, ~holds_zero] if holds_zero.any() and not holds_zero.all() else []


def checked(result: Any, batch: tuple[int, ...], call: Call) -> Tensor:
    if not isinstance(result, Tensor):
        raise BadResult(
            f"the result is a {type(result).__name__}, not a tensor, and has no gradient"
        )
    check_result(result.shape, str(result.dtype).removeprefix("torch."), batch, call)
    return result


@contextmanager
def explaining_refusals() -> Iterator[None]:
    """A rule that torch lacks is not run; a mutated input is told with its mend."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or _NOT_OFFERED.search(str(error)):
            raise NotRun(describe(error).split(". ")[0]) from None
        if "leaf Variable that requires grad" in str(error):
            raise BadResult(
                "the function mutates its input in-place, which autograd refuses for a leaf; "
                "if that is meant, check `lambda x: f(x.clone())`"
            ) from error
        raise
