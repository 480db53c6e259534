"""Putting our function in the place of a framework's, wherever that was imported to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any

_is_inside = ContextVar("is_inside", default=False)


@contextmanager
def originals() -> Iterator[None]:
    """Within this, a framework's function is its own again."""
    token = _is_inside.set(True)
    try:
        yield
    finally:
        _is_inside.reset(token)


def _forwarding(*args: Any, _gradharness: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    return _gradharness()(*args, **kwargs)


@contextmanager
def swapped(function: Any, ours: Callable[..., Any]) -> Iterator[None]:
    """Its code is replaced and not its name, so a `partial` or an earlier import follows too."""
    own = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    own.__kwdefaults__, own.__annotations__ = function.__kwdefaults__, function.__annotations__
    function.__code__ = _forwarding.__code__.replace(co_name=function.__name__)
    function.__defaults__, function.__wrapped__ = None, own
    function.__kwdefaults__ = {"_gradharness": lambda: own if _is_inside.get() else ours}
    try:
        yield
    finally:
        function.__code__, function.__defaults__ = own.__code__, own.__defaults__
        function.__kwdefaults__ = own.__kwdefaults__
        del function.__wrapped__
