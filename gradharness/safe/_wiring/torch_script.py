"""What TorchScript needs: a refusal to compile an op, and shapes that its tracer ignores."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor


def refuse_scripting(function: Callable[..., Any]) -> None:
    def refuse() -> NoReturn:
        raise RuntimeError(
            f"torch.jit.script cannot compile {function.__module__}.{function.__name__}; "
            "use torch.export or torch.jit.trace, which keep its gradient"
        )

    vars(function)["__prepare_scriptable__"] = refuse


def plain_shapes(tensors: Sequence[Tensor]) -> list[tuple[int, ...]]:
    """Under torch.jit.trace a size is a tensor, and checking one would warn."""
    state = torch._C._get_tracing_state()
    if state is None:
        return [tuple(tensor.shape) for tensor in tensors]
    torch._C._set_tracing_state(None)
    try:
        return plain_shapes(tensors)
    finally:
        torch._C._set_tracing_state(state)
