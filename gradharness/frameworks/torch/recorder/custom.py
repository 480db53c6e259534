"""Stepping into each call of an `autograd.Function`.

Its `apply` cannot be patched: from torch 2.14 it is a method in C, and people keep it under another
name. But every call makes a context and then looks up `forward`, so the context puts us there.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from gradharness.frameworks.torch.recorder.kernels import mapped

_SECONDS_FOR_A_TURN = 0.05


class CustomCall(NamedTuple):
    kind: Any
    args: tuple[Any, ...]  # without the context
    kwargs: dict[str, Any]
    grad_enabled: bool  # where `apply` was called; inside `forward` it never is
    context: Any
    forward: Callable[[], Any]
    has_context: bool  # whether `forward` takes it

    def forward_with_own_results(self) -> Any:
        """torch would make a view of an input that is returned, where no hook can see it."""
        with torch._C.DisableTorchFunction():
            tensors = [x for x in self.args if isinstance(x, Tensor) and not x.is_inference()]
            versions = [(x, x._version) for x in tensors]
        result = self.forward()
        with torch._C.DisableTorchFunction():
            intact = {id(x) for x, version in versions if x._version == version}
            intact -= {*map(id, self.context.dirty_tensors or ())}
            return mapped(result, Tensor, lambda x: x.view_as(x) if id(x) in intact else x)


# Stands in for `forward`, so its results have no `grad_fn` yet.
Handler = Callable[[CustomCall], Any]


@contextmanager
def entering_custom(handler: Handler, in_any_thread: bool = False) -> Iterator[None]:
    hook = _Hook(handler, None if in_any_thread else threading.get_ident())

    def on_context(context: Any) -> None:
        hook.arm(context)

    try:
        with patch.object(BackwardCFunction, "__init__", on_context):
            yield
    finally:
        hook.disarm()


class _Hook:
    def __init__(self, handler: Handler, thread: int | None) -> None:
        self._handler, self._thread = handler, thread
        # The thread that waits for it, a class, and its own `forward` if it has one.
        self._armed: tuple[int, Any, Any] | None = None
        self._turn = threading.Lock()

    def arm(self, context: Any) -> None:
        thread = threading.get_ident()
        if self._thread not in (None, thread):
            return
        self.disarm()  # the last call may have raised before its `forward`
        if not self._turn.acquire(timeout=_SECONDS_FOR_A_TURN):
            return
        kind, grad_enabled = context._forward_cls, torch.is_grad_enabled()
        forward = kind.forward

        def entered(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != thread:
                return forward(*args, **kwargs)
            self.disarm()
            has_context = bool(args) and args[0] is context
            own, run = args[has_context:], partial(forward, *args, **kwargs)
            return self._handler(
                CustomCall(kind, own, kwargs, grad_enabled, context, run, has_context)
            )

        self._armed = thread, kind, vars(kind).get("forward")
        kind.forward = staticmethod(entered)

    def disarm(self) -> None:
        if (armed := self._armed) and armed[0] == threading.get_ident():
            (_, kind, own), self._armed = armed, None
            if own is None:
                del kind.forward
            else:
                kind.forward = own
            self._turn.release()


def hook_codes() -> list[Any]:
    """The code that torch calls, for whoever must keep a compiler out of it."""
    outer = (entering_custom.__wrapped__, _Hook.arm)  # type: ignore[attr-defined]
    return [x for each in outer for x in each.__code__.co_consts if hasattr(x, "co_code")]
