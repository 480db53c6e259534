"""Running TorchScript as it is written.

After a few calls its executor keeps an optimised plan, which detaches the inputs and differentiates
by rules of its own. A copy of the graph has no such plan, and the user's is left as it was.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch

from gradharness.safe._hooks import reaches

_KINDS = [getattr(torch._C, name, None) for name in ("ScriptFunction", "ScriptMethod")]
SCRIPT_KINDS = [kind for kind in _KINDS if kind]
_OWN_CALL = SCRIPT_KINDS[0].__call__ if SCRIPT_KINDS else None


@contextmanager
def unoptimised() -> Iterator[None]:
    """It is entered for each sample, which `mock.patch` is too slow for."""
    calls = {kind: vars(kind)["__call__"] for kind in SCRIPT_KINDS}
    call_function = SCRIPT_KINDS[0].__call__ if SCRIPT_KINDS else None

    def call(script: Any, *args: Any, **kwargs: Any) -> Any:
        return _call_copy(call_function, script, args, kwargs)

    try:
        for kind in SCRIPT_KINDS:
            kind.__call__ = call
        yield
    finally:
        for kind, own in calls.items():
            kind.__call__ = own


def _call_copy(call: Any, script: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = [script.owner, *args] if hasattr(script, "owner") else [*args]
    for parameter in script.schema.arguments[len(given) :]:
        if parameter.name not in kwargs and not parameter.has_default_value():
            raise TypeError(f"{script.name}() is missing its argument {parameter.name!r}")
        given.append(kwargs.pop(parameter.name, parameter.default_value))
    # A watcher may call the copy again later, with the optimiser on, so it gets one of its own.
    copy_of = _copy_of if call is _OWN_CALL else _copy_of.__wrapped__
    with torch.jit.optimized_execution(False):
        return call(copy_of(script.name, script.graph), *given, **kwargs)


@lru_cache(maxsize=256)
def _copy_of(name: str, graph: Any) -> Callable[..., Any]:
    inlined = graph.copy()
    torch._C._jit_pass_inline(inlined)  # or the functions that it calls would keep their own plans
    copy: Callable[..., Any] = torch._C._create_function_from_graph(name, inlined)
    return copy


def is_hooked() -> bool:
    """Or else this torch has no TorchScript."""
    if not SCRIPT_KINDS:
        return True
    with warnings.catch_warnings(action="ignore"):
        function = torch.jit.CompilationUnit("def same(x: int):\n    return x\n").same
    return reaches(torch._C.ScriptFunction, "__call__", lambda: function(1))
