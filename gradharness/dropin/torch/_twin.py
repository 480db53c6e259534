"""What all drop-ins share: where they are offered, and which calls they leave to torch."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast

Function = Callable[..., Any]

# By the torch module that they stand in for, and then by name.
DROPINS: dict[str, dict[str, Function]] = {}

_REAL = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_COMPLEX = (torch.complex64, torch.complex128)
# torch's builtins also know their arguments by these names, most of them NumPy's.
_SYNONYMS = {
    "axis": "dim",
    "keepdims": "keepdim",
    "self": "input",
    "a": "input",
    "x": "input",
    "x1": "input",
    "x2": "other",
}


def twin(
    *paths: str, autocast: Autocast | None = None, complex: bool = False, jagged: bool = False
) -> Callable[[Function], Function]:
    """Offer a function in place of each of these paths below `torch`.

    It gets only calls that may have a gradient to mend: with floats, no empty tensor and no `out`,
    which torch never differentiates. `complex` and `jagged` admit such tensors too. It may return
    `NotImplemented`, and then torch's op answers the call or raises its own error.
    """

    def offer(body: Function) -> Function:
        dropins = [_dropin(path, body, autocast, complex, jagged) for path in paths]
        return dropins[0]

    return offer


def keep_native(*paths: str) -> None:
    """Offer torch's own ops, where the safe op is that very op."""
    for path in paths:
        _register(path, attrgetter(path)(torch))


def _register(path: str, function: Function) -> None:
    module, _, name = f"torch.{path}".rpartition(".")
    DROPINS.setdefault(module, {})[name] = function


def _dropin(
    path: str, body: Function, autocast: Autocast | None, complex: bool, jagged: bool
) -> Function:
    native = attrgetter(path)(torch)
    parameters = inspect.signature(body).parameters
    synonyms = {
        other: name
        for other, name in _SYNONYMS.items()
        if inspect.isbuiltin(native) and name in parameters and other not in parameters
    }
    dtypes = (*_REAL, *_COMPLEX) if complex else _REAL

    @wraps(body)
    def dropin(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if any(isinstance(value, torch.fx.Proxy) for value in given):
            return torch.overrides.handle_torch_function(dropin, given, *args, **kwargs)
        result = NotImplemented
        if kwargs.get("out") is None and _has_gradient_to_mend(given, dtypes, jagged):
            positional, named = args, _renamed(kwargs, synonyms)
            if autocast is not None:
                positional = tuple(autocast.cast(value) for value in positional)
                named = {name: autocast.cast(value) for name, value in named.items()}
            result = body(*positional, **named)
        return native(*args, **kwargs) if result is NotImplemented else result

    dropin.__module__, _, name = f"gradharness.dropin.torch.{path}".rpartition(".")
    dropin.__name__ = dropin.__qualname__ = name
    dropin.__doc__ = f"`torch.{path}` with a safe gradient. {body.__doc__ or ''}".strip()
    # torch.compile takes functions that share their code for one, and compiles only a few of them.
    dropin.__code__ = dropin.__code__.replace(co_name=name)  # type: ignore[attr-defined]
    _register(path, dropin)
    return dropin


def _renamed(kwargs: dict[str, Any], synonyms: dict[str, str]) -> dict[str, Any]:
    renamed = {synonyms.get(name, name): value for name, value in kwargs.items()}
    if len(renamed) < len(kwargs):
        raise TypeError(f"two of the arguments {', '.join(kwargs)} are names for the same one")
    return renamed


def _has_gradient_to_mend(given: Sequence[Any], dtypes: Sequence[Any], jagged: bool) -> bool:
    tensors = [value for value in given if isinstance(value, Tensor)]
    inexact = [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
    return (
        len(inexact) > 0
        and all(tensor.dtype in dtypes for tensor in inexact)
        and all(_is_filled_array(tensor, jagged) for tensor in tensors)
    )


def _is_filled_array(tensor: Tensor, jagged: bool) -> bool:
    if tensor.is_nested:
        return jagged and tensor.layout == torch.jagged
    return tensor.layout == torch.strided and tensor.numel() > 0
