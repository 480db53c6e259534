"""Whether Python may look at a tensor's numbers, to choose the quickest way that is right."""

import torch
from torch import Tensor
from torch._C import _functorch

_PLAIN = (Tensor, torch.nn.Parameter)


def can_read(*tensors: Tensor) -> bool:
    """Not while a graph is recorded, which must be right for other numbers too."""
    if (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
    ):
        return False
    for tensor in tensors:
        if (
            type(tensor) not in _PLAIN
            or tensor.is_meta
            or _functorch.is_legacy_batchedtensor(tensor)
        ):
            return False
        if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
            return False
    return True


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def may_have_gradient(value: object) -> bool:
    """A trace may get one later, and must be the same when torch checks it without one."""
    if not isinstance(value, Tensor):
        return False
    if torch.jit.is_tracing():
        return is_inexact(value)
    return value.requires_grad and torch.is_grad_enabled()


def numbers_of(tensor: Tensor) -> Tensor:
    """Without its gradient. Under `vmap`, those of every sample."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor
