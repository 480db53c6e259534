"""What all drop-ins share: where they are offered, and which calls they leave to torch."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial, wraps
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._ordinary import Quick, may_look
from gradharness.safe._wiring.torch_reading import is_inexact, may_have_gradient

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
    *paths: str,
    quick: Quick | None = None,
    autocast: Autocast | None = None,
    complex: bool = False,
    jagged: bool = False,
    copies: bool = True,
) -> Callable[[Function], Function]:
    """Offer a function in place of each of these paths below `torch`.

    It gets only calls that may have a gradient to mend: with floats, no empty tensor and no `out`,
    which torch never differentiates. `complex` and `jagged` admit such tensors too. It may return
    `NotImplemented`, and then torch's op answers the call or raises its own error.

    Where the numbers can be looked at, `quick` comes first, and gives torch's result if they are
    ordinary. Otherwise the function gets `copies` of the tensors, since the safe ops save their
    inputs, and many of torch's let a caller write to those.
    """

    def offer(body: Function) -> Function:
        options = _Options(
            quick, autocast, (*_REAL, *_COMPLEX) if complex else _REAL, jagged, copies
        )
        dropins = [_dropin(path, body, options) for path in paths]
        return dropins[0]

    return offer


class _Options(NamedTuple):
    quick: Quick | None
    autocast: Autocast | None
    dtypes: tuple[torch.dtype, ...]
    jagged: bool
    copies: bool


def keep_native(*paths: str) -> None:
    """Offer torch's own ops, where those have nothing to mend."""
    for path in paths:
        _register(path, attrgetter(path)(torch))


def _register(path: str, function: Function) -> None:
    module, _, name = f"torch.{path}".rpartition(".")
    DROPINS.setdefault(module, {})[name] = function


def _dropin(path: str, body: Function, options: _Options) -> Function:
    native = attrgetter(path)(torch)
    parameters = inspect.signature(body).parameters
    synonyms = {
        other: name
        for other, name in _SYNONYMS.items()
        if inspect.isbuiltin(native) and name in parameters and other not in parameters
    }
    quick, autocast, dtypes, jagged, copies = options
    copies = copies and quick is not None and "inplace" not in parameters

    @wraps(body)
    def dropin(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if any(isinstance(value, torch.fx.Proxy) for value in given):
            return torch.overrides.handle_torch_function(dropin, given, *args, **kwargs)
        tensors = [value for value in given if isinstance(value, Tensor)]
        with _as_quiet_as_native():
            if kwargs.get("out") is not None or not _has_gradient_to_mend(tensors, dtypes, jagged):
                return native(*args, **kwargs)
            positional, named = args, _renamed(kwargs, synonyms)
            if autocast is not None:
                positional, named = _changed(autocast.cast, positional, named)
            if (
                quick is not None
                and may_look(*tensors)
                and not any(x.is_complex() for x in tensors)
            ):
                result = quick(partial(native, *args, **kwargs), *positional, **named)
                if result is not None:
                    return result
            if copies:
                positional, named = _changed(_copied, positional, named)
            result = body(*positional, **named)
        return native(*args, **kwargs) if result is NotImplemented else result

    dropin.__module__, _, name = f"gradharness.dropin.torch.{path}".rpartition(".")
    dropin.__name__ = dropin.__qualname__ = name
    dropin.__doc__ = f"`torch.{path}` with a safe gradient. {body.__doc__ or ''}".strip()
    # torch.compile takes functions that share their code for one, and compiles only a few of them.
    dropin.__code__ = dropin.__code__.replace(co_name=name)  # type: ignore[attr-defined]
    _register(path, dropin)
    return dropin


def _as_quiet_as_native() -> AbstractContextManager[object]:
    """torch.jit.trace warns of each test of a size in Python, but not of torch's own in C++."""
    if torch.jit.is_tracing():
        return warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning)
    return nullcontext()


def _changed(change: Function, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return [change(x) for x in args], {name: change(x) for name, x in kwargs.items()}


def _copied(value: Any) -> Any:
    may_be_written = may_have_gradient(value) and (torch.jit.is_tracing() or not value.is_leaf)
    return value.clone() if may_be_written else value


def _renamed(kwargs: dict[str, Any], synonyms: dict[str, str]) -> dict[str, Any]:
    renamed = {synonyms.get(name, name): value for name, value in kwargs.items()}
    if len(renamed) < len(kwargs):
        raise TypeError(f"two of the arguments {', '.join(kwargs)} are names for the same one")
    return renamed


def _has_gradient_to_mend(tensors: Sequence[Tensor], dtypes: Sequence[Any], jagged: bool) -> bool:
    inexact = [tensor for tensor in tensors if is_inexact(tensor)]
    return (
        len(inexact) > 0
        and all(tensor.dtype in dtypes for tensor in inexact)
        and all(_is_filled_array(tensor, jagged) for tensor in tensors)
    )


def _is_filled_array(tensor: Tensor, jagged: bool) -> bool:
    if tensor.is_nested:
        return jagged and tensor.layout == torch.jagged
    return tensor.layout == torch.strided and tensor.numel() > 0
