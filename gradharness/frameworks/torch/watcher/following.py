"""Putting every call of torch on a tape, in each thread that asks for it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch._functorch import vmap
from torch.overrides import TorchFunctionMode
from torch.utils.data._utils import worker

from gradharness.frameworks.torch.recorder.custom import CustomCall, entering_custom, hook_codes
from gradharness.frameworks.torch.recorder.kernels import among
from gradharness.frameworks.torch.recorder.script import SCRIPT_KINDS
from gradharness.frameworks.torch.watcher import stand_ins
from gradharness.frameworks.torch.watcher.stand_ins import CustomFunction, ScriptFunction
from gradharness.frameworks.torch.watcher.tape import Inside, Tape

Handler = Callable[[Any, Sequence[Any], dict[str, Any]], Any]

# These return no tensor with a history, and are asked for all the time.
_QUERIES = frozenset(
    (
        *("size", "dim", "numel", "stride", "__len__", "__hash__", "__bool__", "data_ptr"),
        *("is_floating_point", "is_complex", "is_contiguous", "element_size", "untyped_storage"),
        *("backward", "grad", "tolist", "numpy", "_set_grad_enabled", "register_hook", "device"),
        *("_record_function_enter_new", "_record_function_exit", "__deepcopy__", "__repr__"),
    )
)
_VIEW_PROPERTIES = frozenset(("T", "mT", "H", "mH", "real", "imag", "data"))
_COLLECTIVES = {
    *("all_reduce", "all_gather", "all_gather_into_tensor", "all_gather_single", "broadcast"),
    *("reduce", "reduce_scatter", "reduce_scatter_tensor", "reduce_scatter_single", "gather"),
    *("scatter", "all_to_all", "all_to_all_single", "send", "recv", "isend", "irecv"),
}
_is_compiling, _is_inference = torch.compiler.is_compiling, torch.is_inference_mode_enabled


class Follower(TorchFunctionMode):
    """One thread's."""

    def __init__(self, tape: Tape, handlers: dict[str, Handler]) -> None:
        """A handler takes the place of the tape for the functions of its name."""
        super().__init__()
        self.tape, self._handlers = tape, handlers
        self.is_blind = self.has_communicated = self._is_aside = False

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_compiling():
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        if name == "__get__":
            if getattr(func.__self__, "__name__", "") not in _VIEW_PROPERTIES:
                return func(*args)
        elif name in _QUERIES:
            return func(*args, **kwargs)
        elif name in _COLLECTIVES and "distributed" in (getattr(func, "__module__", "") or ""):
            self.has_communicated = True
            for tensor in among((args, kwargs), Tensor):
                self.tape.forget(tensor)
            return func(*args, **kwargs)
        if self.is_blind or _is_inference() or worker._worker_info is not None:
            return func(*args, **kwargs)
        if name in self._handlers:
            return self._handlers[name](func, args, kwargs)
        return self.tape.call(func, name, args, kwargs)

    @contextmanager
    def blind(self) -> Iterator[None]:
        before, self.is_blind = self.is_blind, True
        try:
            yield
        finally:
            self.is_blind = before

    def is_on_top(self) -> bool:
        return torch.overrides._get_current_function_mode() is self

    def step_aside(self) -> bool:
        """Off the stack of modes, where even a call that is only passed on costs time."""
        if self.is_on_top():
            torch.overrides._pop_mode()
            self._is_aside = True
        return self._is_aside

    def step_back(self) -> None:
        if self._is_aside:
            torch.overrides._push_mode(self)
            self._is_aside = False

    def leave(self) -> None:
        """Even if the program has entered other modes since."""
        modes = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
        for mode in reversed(modes):
            if mode is not self:
                torch.overrides._push_mode(mode)


class _Thread(threading.local):
    follower: Follower | None = None


_thread = _Thread()


def own_follower() -> Follower | None:
    return _thread.follower


@contextmanager
def following(tape: Tape, handlers: dict[str, Handler] | None = None) -> Iterator[Follower]:
    """In this thread. A follower that it has already is blind meanwhile."""
    outer, follower = _thread.follower, Follower(tape, handlers or {})
    with outer.blind() if outer else nullcontext():
        _thread.follower = follower
        torch.overrides._push_mode(follower)
        try:
            yield follower
        finally:
            follower.is_blind = True
            follower.leave()
            if _thread.follower is follower:
                _thread.follower = outer


def _is_looking() -> bool:
    follower = _thread.follower
    return not (follower is None or follower.is_blind or _is_inference() or torch._C._is_tracing())


def taped(func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """For a call that torch does not announce. The calls within it are not kept."""
    if _is_compiling() or not _is_looking():
        return func(*args, **kwargs)
    follower: Any = _thread.follower
    with outside_the_mode(), follower.blind():
        return follower.tape.call(func, name, args, kwargs)


@contextmanager
def outside_the_mode() -> Iterator[None]:
    if isinstance(torch.overrides._get_current_function_mode(), Follower):
        with torch.overrides._pop_mode_temporarily():
            yield
    else:
        yield


def _custom(call: CustomCall) -> Any:
    if _is_compiling() or not _is_looking() or torch._C._are_functorch_transforms_active():
        return call.forward()
    follower: Any = _thread.follower
    function, has_mode = CustomFunction(call.kind), follower.is_on_top()

    def forward() -> Any:
        follower.has_communicated = False
        with follower.blind(), follower if has_mode else nullcontext():
            result = call.forward_with_own_results()
        function.writes = bool(call.context.dirty_tensors)
        function.stand_in = stand_ins.stand_in_for(call, result, follower.has_communicated)
        return result

    with outside_the_mode():
        inside = Inside(forward, call.grad_enabled)
        return follower.tape.call(function, "apply", call.args, call.kwargs, inside)


def _has_torch_function(tensors: Any) -> bool:
    """Under any mode, a transformer would leave its fused path, and give other bits."""
    with outside_the_mode():
        return bool(torch._C._has_torch_function(tensors))


def _taping_script(call: Callable[..., Any]) -> Callable[..., Any]:
    def __call__(script: Any, *args: Any, **kwargs: Any) -> Any:
        return taped(ScriptFunction(call, script), "graph", args, kwargs)

    return __call__


def _taping_batches(function: Callable[..., Any], replay: Any) -> Callable[..., Any]:
    def across_vmap(*args: Any) -> Any:
        if _is_compiling() or not _is_looking():
            return function(*args)
        follower: Any = _thread.follower
        with outside_the_mode():
            return follower.tape.call(
                replay, "vmap", args, {}, Inside(lambda: function(*args), torch.is_grad_enabled())
            )

    return across_vmap


def keep_from_dynamo(*codes: Any) -> None:
    """Where a compiled function falls back to Python, Dynamo must not compile our code."""
    skip = eval_frame._FrameAction.SKIP
    for code in codes:
        eval_frame.set_code_exec_strategy(code, eval_frame._FrameExecStrategy(skip, skip))


keep_from_dynamo(Follower.__torch_function__.__code__, _has_torch_function.__code__, *hook_codes())


@contextmanager
def announcing_the_rest() -> Iterator[None]:
    """Calls that no mode is told of go to the follower of their thread, too."""
    patches = [
        (torch.overrides, "has_torch_function", _has_torch_function),
        (vmap, "_add_batch_dim", _taping_batches(vmap._add_batch_dim, stand_ins.into_vmap)),
        (vmap, "_remove_batch_dim", _taping_batches(vmap._remove_batch_dim, stand_ins.out_of_vmap)),
        *((kind, "__call__", _taping_script(kind.__call__)) for kind in SCRIPT_KINDS),
    ]
    with ExitStack() as stack:
        stack.enter_context(entering_custom(_custom, in_any_thread=True))
        for each in patches:
            stack.enter_context(patch.object(*each))
        yield
