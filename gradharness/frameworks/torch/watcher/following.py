"""Putting every call of torch on a tape."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch._C._dynamo import eval_frame
from torch.overrides import TorchFunctionMode

from gradharness.frameworks.torch.recorder.custom import CustomCall, entering_custom, hook_codes
from gradharness.frameworks.torch.watcher.tape import Inside, Tape

Handler = Callable[[Any, Sequence[Any], dict[str, Any]], Any]

_OPTIM = os.path.dirname(torch.optim.__file__)
# These return no tensor, and are asked for all the time.
_QUERIES = frozenset(("size", "dim", "numel", "stride", "__len__", "__set__", "is_floating_point"))


class CustomFunction:
    """The `apply` of an autograd function, which is one op."""

    def __init__(self, kind: Any) -> None:
        self.kind, self.writes = kind, False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.kind.apply(*args, **kwargs)


class ScriptFunction:
    """A function of TorchScript, which is one op."""

    def __init__(self, run: Callable[..., Any], name: str) -> None:
        self._run, self.name = run, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._run(*args, **kwargs)


class Composite:
    """A call that runs as a whole, and is replayed as the ops that it stands for.

    The replay is given the recorder first, so that it can tell it where each op stands.
    """

    def __init__(self, whole: Callable[..., Any], op_by_op: Callable[..., Any]) -> None:
        self._whole, self.op_by_op = whole, op_by_op

    def __call__(self, *args: Any) -> Any:
        with followers[-1].tape.blind() if followers else nullcontext():
            return self._whole(*args)


class Follower(TorchFunctionMode):
    def __init__(self, tape: Tape, handlers: dict[str, Handler]) -> None:
        """A handler takes the place of the tape for the functions of its name."""
        super().__init__()
        self.tape, self._handlers = tape, handlers

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        if name in _QUERIES or self.tape.is_blind:
            return func(*args, **kwargs)
        if not torch.is_grad_enabled() and sys._getframe(1).f_code.co_filename.startswith(_OPTIM):
            return func(*args, **kwargs)  # an update is many small calls, and no part of a loss
        if handler := self._handlers.get(name):
            return handler(func, args, kwargs)
        return self.tape.call(func, name, args, kwargs)


followers: list[Follower] = []


def taped(func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """For a call that torch does not announce."""
    if not followers or followers[-1].tape.is_blind or torch.compiler.is_compiling():
        return func(*args, **kwargs)
    with outside_the_mode():
        return followers[-1].tape.call(func, name, args, kwargs)


@contextmanager
def outside_the_mode() -> Iterator[None]:
    if isinstance(torch.overrides._get_current_function_mode(), Follower):
        with torch.overrides._pop_mode_temporarily():
            yield
    else:
        yield


def _custom(call: CustomCall) -> Any:
    tape = followers[-1].tape
    if tape.is_blind or torch.compiler.is_compiling():
        return call.forward()

    function = CustomFunction(call.kind)

    def forward() -> Any:
        with tape.blind():
            result = call.forward_with_own_results()
        function.writes = bool(call.context.dirty_tensors)
        return result

    with outside_the_mode():
        inside = Inside(forward, call.grad_enabled)
        return tape.call(function, "apply", call.args, call.kwargs, inside)


def _has_torch_function(tensors: Any) -> bool:
    """Under any mode, a transformer would leave its fused path, and give other bits."""
    with outside_the_mode():
        return bool(torch._C._has_torch_function(tensors))


# Where a compiled function falls back to Python, Dynamo must not take these for code to compile.
for _code in (Follower.__torch_function__.__code__, _has_torch_function.__code__, *hook_codes()):
    _skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(_code, eval_frame._FrameExecStrategy(_skip, _skip))


@contextmanager
def following(tape: Tape, handlers: dict[str, Handler] | None = None) -> Iterator[None]:
    with ExitStack() as stack:
        if followers:
            stack.enter_context(followers[-1].tape.blind())
        followers.append(follower := Follower(tape, handlers or {}))
        stack.callback(followers.pop)
        stack.enter_context(entering_custom(_custom))
        stack.enter_context(
            patch.object(torch.overrides, "has_torch_function", _has_torch_function)
        )
        stack.enter_context(follower)
        yield
