"""Triton's interpreter: supplying what it lacks, and refusing what it would compute wrongly."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.frameworks.torch.realsize.bounds import KernelBounds

_BFLOAT16 = "Triton's interpreter computes bfloat16 wrongly"
_NO_DRIVER = "active drivers"
# The functions of libdevice, which are empty there.
_LIBDEVICE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: getattr(np, name) for name in ("log1p", "sqrt", "cbrt", "sin", "cos", "tan", "hypot")},
    **{
        name: getattr(np, name) for name in ("sinh", "cosh", "tanh", "floor", "ceil", "rint", "abs")
    },
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    **{name: np.vectorize(getattr(math, name), [float]) for name in ("erf", "erfc", "lgamma")},
    **{"pow": np.power, "fast_expf": np.exp, "fast_logf": np.log, "fast_dividef": np.divide},
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


@contextmanager
def interpreting(bounds: KernelBounds) -> Iterator[None]:
    """What the interpreter cannot do is no fault of the kernel, so that is not run."""
    with ExitStack() as stack:
        if interpreter := sys.modules.get("triton.runtime.interpreter"):
            _complete(stack, interpreter)
            bounds.guard(stack, interpreter)
        try:
            yield
        except Exception as error:
            raise (why_not_run(error) or error) from error.__cause__


def why_not_run(error: BaseException) -> NotRun | None:
    if isinstance(error, RuntimeError) and _NO_DRIVER in str(error):
        if os.environ.get("TRITON_INTERPRET") == "1":
            return NotRun("it asks Triton for a GPU's driver, which the interpreter does not have")
        return NotRun("Triton finds no GPU: set TRITON_INTERPRET=1 before it is imported")
    if type(error).__name__ != "InterpreterError":
        return None
    while type(error).__name__ == "InterpreterError" and error.__cause__:
        error = error.__cause__
    if isinstance(error, NotRun):
        return error
    is_missing = isinstance(error, NotImplementedError) or "NoneType" in str(error)
    return NotRun(f"Triton's interpreter cannot run it: {error}") if is_missing else None


def _complete(stack: ExitStack, interpreter: Any) -> None:
    language, convert, handle = interpreter.tl, interpreter._implicit_cvt, interpreter.TensorHandle
    check_handle = handle.__post_init__

    def tensor(data: Any, kind: Any) -> Any:
        return language.tensor(handle(data, kind.scalar), kind)

    def with_floats(argument: Any) -> Any:
        """A GPU gets each as a float32."""
        if isinstance(argument, float):
            return tensor(np.array([argument], np.float32), language.float32)
        return convert(argument)

    def without_bfloat16(own: Any) -> None:
        if own.dtype == language.bfloat16:
            raise NotRun(_BFLOAT16)
        check_handle(own)

    def by_numpy(name: str, *args: Any) -> Any:
        tensors = [x for x in args if isinstance(x, language.tensor)]
        widest = max(tensors, key=lambda x: x.handle.data.size)
        numbers = (
            x.handle.data if isinstance(x, language.tensor) else getattr(x, "value", x)
            for x in args
        )
        return tensor(_LIBDEVICE[name](*numbers).astype(widest.handle.data.dtype), widest.type)

    stack.enter_context(patch.object(interpreter, "_implicit_cvt", with_floats))
    stack.enter_context(patch.object(handle, "__post_init__", without_bfloat16))
    if os.environ.get("TRITON_INTERPRET") == "1":  # timing its settings would need a GPU
        stack.enter_context(patch("triton.runtime.autotuner.Autotuner._bench", return_value=[0.0]))
    if libdevice := sys.modules.get("triton.language.extra.libdevice"):
        stack.enter_context(patch.object(libdevice, "_by_numpy", by_numpy, create=True))
        for name in _LIBDEVICE.keys() & vars(libdevice).keys():
            # Kernels hold the very functions, having imported them by name.
            stub, body = getattr(libdevice, name), f"lambda *args: _by_numpy({name!r}, *args)"
            stack.callback(setattr, stub, "__code__", stub.__code__)
            stub.__code__ = eval(body).__code__
