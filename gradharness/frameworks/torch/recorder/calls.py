"""Recording a torch function. The ATen ops of each call that it makes are gathered into one op."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from gradharness.frameworks.torch.recorder import naming
from gradharness.frameworks.torch.recorder.custom import CustomCall, entering_custom
from gradharness.frameworks.torch.recorder.dispatch import Dispatch
from gradharness.frameworks.torch.recorder.kernels import (
    Circumstances,
    TorchKernel,
    among,
    autocast_on,
    can_move,
    is_plain,
    mapped,
    to_array,
    to_tensor,
)
from gradharness.record.model import Array, Custom, Op, Record, Rule, Value, leading_to
from gradharness.record.sites import definition_of
from gradharness.safe._wiring import torch_autograd

_EXITS = ("tolist", "numpy", "__array__", "__dlpack__", "data_ptr")
_FROM_LISTS = ("tensor", "as_tensor", "asarray", "new_tensor")
# What these compute depends on autograd's graph, so they cannot run alone.
_NEVER_WHOLE = ("grad", "backward")


@contextmanager
def aside() -> Iterator[None]:
    """For our own use of tensors, which is no part of the record."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


class Calls(TorchFunctionMode):
    def __init__(self, record: Record, enters_custom: bool = False) -> None:
        """A guide has followed the ATen ops by then, so for its sake nothing is gathered."""
        super().__init__()
        self.record, self.dispatch = record, Dispatch(record)
        self._contents = self.dispatch.contents
        self._enters_custom = enters_custom or bool(record.guide)

    @contextmanager
    def recording(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self._contents.release)
            stack.callback(self._contents.repair)
            stack.enter_context(entering_custom(self._custom))
            safe = partial(self._safe_op, torch_autograd.call)
            stack.enter_context(patch.object(torch_autograd, "call", safe))
            stack.enter_context(patch.object(torch, "cond", _cond))
            stack.enter_context(self)
            stack.enter_context(self.dispatch)
            yield

    def finish(self, results: Any) -> None:
        """While it is still recording."""
        with aside():
            self.record.results = [*map(self._contents.read, among(results, Tensor))]
        if not self.record.guide:
            self.record.ops = _with_parts_in_use(self.record.ops, set(self.record.results))

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__repr__", "__format__"):
            return "tensor(...)"  # as in the message of a failed validation
        if name in _EXITS:
            self._leave(args[:1], f".{name}()")
        elif name in _FROM_LISTS:
            lists = [arg for arg in args if isinstance(arg, list | tuple)]
            self._leave(among(lists, Tensor), f"torch.{name}([...]); use torch.stack")
        elif name == "__float__":  # torch would warn, before a guide refuses
            args = (args[0].detach(),)
        if self.record.guide or name in _NEVER_WHOLE or not _are_plain((args, kwargs)):
            return func(*args, **kwargs)
        return self.whole(func, name, args, kwargs)

    def _leave(self, tensors: Sequence[Tensor], how: str) -> None:
        with aside():
            for tensor in tensors:
                self.record.leave(self._contents.attached(tensor), self.dispatch.site(), how)

    def whole(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """A call that writes to an argument stays the ATen ops that it is made of."""
        start, writes = len(self.record.ops), len(self._contents.written)
        result = func(*args, **kwargs)
        if len(self.record.ops) == start:
            return result
        with aside():
            given, results = among((args, kwargs), Tensor), among(result, Tensor)
            written = {layout.storage for layout in self._contents.written[writes:]}
            is_new = results and not any(y is x for x in given for y in results)
            if given and is_new and written.isdisjoint(x.untyped_storage()._cdata for x in given):
                is_hidden = bool(self._contents.hidden)
                how = Circumstances(is_hidden or torch.is_grad_enabled(), autocast_on(given[0]))
                # The layout that a view needs may be lost.
                is_view = func is Tensor.view and not among(args, torch.dtype)
                op, own, keywords = self.dispatch.op_for(
                    Tensor.reshape if is_view else func,
                    *(naming.op_name(name), args, kwargs, self._contents.read, how),
                )
                naming.describe(op, func, name, own, keywords)
                self._gather(
                    op, start, results, None if is_hidden else Tensor.requires_grad.__get__
                )
        return result

    def _gather(
        self, op: Op, start: int, results: list[Tensor], moves: Callable[[Tensor], bool] | None
    ) -> None:
        """The ops from `start` on become its parts, but for those that give its inputs."""
        record, inner = self.record, [*map(self._contents.attached, results)]
        ops = record.ops[start:]
        record.ops[start:] = earlier = leading_to(ops, op.inputs)
        parts = [part for part in ops if part not in earlier]
        op.parts = replace(record, ops=parts, results=inner)
        assert isinstance(op.kernel, TorchKernel)
        for part in [part for part in parts if part.is_random][:1]:
            assert isinstance(part.kernel, TorchKernel)
            state = part.kernel.circumstances.random_state
            op.kernel.circumstances = op.kernel.circumstances._replace(random_state=state)
            op.is_random = True
        flags = [*map(moves, results)] if moves else [value.moves for value in inner]
        for tensor, value in zip(results, record.add(op, record.arrays(inner), flags), strict=True):
            self._contents.rename(tensor, value)

    def _custom(self, call: CustomCall) -> Any:
        kind, dispatch = call.kind, self.dispatch
        is_whole = not self._enters_custom and definition_of(kind.forward).file
        with aside():
            how = Circumstances(bool(self._contents.hidden) or call.grad_enabled)
            given = among((call.args, call.kwargs), Tensor)
            how = how._replace(autocast=autocast_on(given[0]) if given else None)
            op, args, _ = dispatch.op_for(
                partial(_on_copies, kind.apply),
                *(kind.__name__, call.args, call.kwargs, self._contents.read, how),
            )
        start = len(self.record.ops)
        with self._contents.hiding(), patch.object(dispatch, "known_site", None):
            result = call.forward_with_own_results()
            with aside():
                if is_whole:
                    op.custom = _custom_of(kind, op, args, call.has_context)
                    flows = how.grad_enabled and any(value.moves for value in op.inputs)
                    self._gather(op, start, among(result, Tensor), lambda x: flows and can_move(x))
        return result

    def _safe_op(self, call: Callable[..., Any], program: Any, tensors: Sequence[Tensor]) -> Any:
        with aside():
            inputs = [*map(self._contents.read, tensors)]
            with entering_custom(lambda custom: custom.forward()):
                results = [result.clone() for result in call(program, tensors)]
            moving, devices = [x.moves for x in inputs], [x.device for x in tensors]
            kernel = TorchKernel(lambda *own: call(program, own), moving, devices)
            op = Op(program.name, self.dispatch.site(), kernel, inputs, native=program)
            op.formula = naming.formula_of(program.name, inputs, {})
            flows = any(moving) and bool(self._contents.hidden or torch.is_grad_enabled())
            outputs = self.record.add(op, [*map(to_array, results)], [flows] * len(results))
            for result, value in zip(results, outputs, strict=True):
                self._contents.hold(result, value)
        return tuple(results)


def record_call(
    function: Callable[..., Any],
    record: Record,
    devices: Sequence[Any] = (),
    enters_custom: bool = False,
) -> None:
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
        calls = Calls(record, enters_custom)
        tensors = calls.dispatch.arguments(devices)
        with calls.recording():
            calls.finish(function(*tensors))


def _with_parts_in_use(ops: Sequence[Op], used: set[Value]) -> list[Op]:
    """A later op may read what a call saved for its backward pass, as in a gradient penalty."""
    found: list[Op] = []
    for op in reversed(ops):
        if op.parts and not used.isdisjoint(_inner_values(op)):
            inner = _with_parts_in_use(op.parts.ops, set(used))
            found += (parts := leading_to(inner, used))[::-1]
            used.update(value for part in parts for value in part.inputs)
        found.append(op)
        used.update(op.inputs)
    return found[::-1]


def _inner_values(op: Op) -> Iterator[Value]:
    for part in op.parts.ops if op.parts else ():
        yield from (*part.outputs, *_inner_values(part))


def _are_plain(arguments: Any) -> bool:
    is_transformed = torch._C._are_functorch_transforms_active()
    return not is_transformed and all(map(is_plain, among(arguments, Tensor)))


def _cond(test: Any, then: Any, otherwise: Any, operands: Sequence[Any] = ()) -> Any:
    return (then if test else otherwise)(*operands)


def _on_copies(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A custom forward pass may write to its inputs."""
    return function(*mapped(args, Tensor, Tensor.clone), **kwargs)


def _custom_of(kind: Any, op: Op, args: Sequence[Any], has_context: bool) -> Custom:
    def rule(*names: str) -> Rule | None:
        rules = (Rule(name, definition_of(getattr(kind, name))) for name in names)
        return next((own for own in rules if own.site.file), None)

    assert isinstance(op.kernel, TorchKernel)
    names = list(inspect.signature(kind.forward).parameters)[has_context:]
    by_value = {
        x: name for name, x in zip(names, args, strict=False) if any(x is y for y in op.inputs)
    }
    return Custom(
        rule("backward", "vjp") or Rule("backward", op.site),
        rule("jvp"),
        [by_value.get(value, "") for value in op.inputs],
        partial(_inside_custom, op.kernel),
        op.kernel.push,
    )


def _inside_custom(
    kernel: TorchKernel, inputs: Sequence[Array], cotangents: Sequence[Array | None]
) -> Record:
    if not cotangents:
        record = Record.starting_from("torch", inputs)
        record_call(lambda *x: kernel.outputs(x), record, kernel.devices, enters_custom=True)
        return record
    outputs = kernel.outputs(kernel.tensors(inputs))
    pairs = zip(outputs, cotangents, strict=True)
    seeds = [torch.zeros_like(y) if x is None else to_tensor(x, y.device) for y, x in pairs]
    node = next(y.grad_fn for y in outputs if y.grad_fn)
    record_call(torch.no_grad()(lambda: node.apply(*seeds)), record := Record("torch"))
    return record
