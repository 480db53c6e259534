"""The drop-ins in place of torch's functions, methods and operators, within a block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradharness.dropin.torch._twin import DROPINS, Function
from gradharness.safe._wiring.torch_reading import is_inexact, may_have_gradient

_OPERATORS = {
    "__pow__": "pow",
    "__truediv__": "true_divide",
    "__div__": "true_divide",
    "__abs__": "abs",
}
_REFLECTED = {"__rpow__": "pow", "__rtruediv__": "true_divide", "__rdiv__": "true_divide"}
_IN_PLACE = {"__ipow__": "pow", "__itruediv__": "true_divide", "__idiv__": "true_divide"}
_OTHER_ARGUMENTS = ("polygamma",)  # a method that does not take its function's arguments
# These run the user's code again, as for a checkpoint, which must be the same code as before.
_BACKWARD = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)


def _reflected(dropin: Function) -> Function:
    return lambda self, other: dropin(other, self)


def _in_place(method: Function, dropin: Function) -> Function:
    def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        given = (self, *args, *kwargs.values())
        if not (is_inexact(self) and any(map(may_have_gradient, given))):
            return method(self, *args, **kwargs)
        return self.copy_(dropin(self.clone(), *args, **kwargs))

    return in_place


@cache
def _replacements() -> dict[Any, Function]:
    found: dict[Any, Function] = {}
    for module, dropins in DROPINS.items():
        for name, dropin in dropins.items():
            if (native := attrgetter(f"{module}.{name}".removeprefix("torch."))(torch)) is dropin:
                continue
            found[native] = dropin
            if module == "torch" and name not in _OTHER_ARGUMENTS and hasattr(Tensor, name):
                found[getattr(Tensor, name)] = dropin
                for owner in (Tensor, torch):
                    if method := getattr(owner, f"{name}_", None):
                        found[method] = _in_place(method, dropin)
    ours = DROPINS["torch"]
    found[Tensor.polygamma] = lambda self, n: ours["polygamma"](n, self)
    found[Tensor.norm] = lambda self, p="fro", dim=None, keepdim=False, dtype=None: ours["norm"](
        self, p, dim, keepdim, dtype=dtype
    )
    found |= {getattr(Tensor, k): ours[name] for k, name in _OPERATORS.items()}
    found |= {getattr(Tensor, k): _reflected(ours[name]) for k, name in _REFLECTED.items()}
    return found | {
        getattr(Tensor, k): _in_place(getattr(Tensor, k), ours[name])
        for k, name in _IN_PLACE.items()
    }


class _Protection(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._replacements = _replacements()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (dropin := self._replacements.get(func)) is not None:
            return dropin(*args, **kwargs or {})
        if not torch.compiler.is_compiling() and _calls_other_ops(func):
            with self:
                return torch.overrides.redispatch_function(func, types, args, kwargs or {})
        return func(*args, **kwargs or {})


def _calls_other_ops(func: Callable[..., Any]) -> bool:
    """As `F.multi_head_attention_forward` does, whose softmax the mode would not see."""
    is_functional = getattr(func, "__module__", None) == "torch.nn.functional"
    return (is_functional or func in _BACKWARD) and hasattr(torch.overrides, "redispatch_function")


@contextmanager
def protect() -> Iterator[None]:
    """In this block and thread, torch's functions, methods and modules are the drop-ins."""
    with _Protection():
        yield
