"""A record of torch, run again on tensors: in float64, and by autograd's own rules alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gradharness.frameworks.torch.realsize.layouts import viewed
from gradharness.frameworks.torch.recorder.contents import Plumbing
from gradharness.frameworks.torch.recorder.dispatch import CallAgain
from gradharness.frameworks.torch.recorder.kernels import TorchKernel, among, to_array
from gradharness.realsize.flow import Flow
from gradharness.realsize.numbers import Arrays, format_of, is_floating
from gradharness.realsize.subject import Cotangents, Step
from gradharness.record.model import Array, Branch, Op, Record, Value, leading_to
from gradharness.record.sites import Site

_OWN_NAMESPACES = ("aten", "prims")
_SHAPED_BY_DATA = ("unique2", "unique_dim", "unique_consecutive", "repeat_interleave", "bincount")
_COPIES = ("clone", "copy", "to_copy", "detach", "index", "gather", "index_select", "cat")


class CallListener:
    """The guide of a record that is only to be replayed, and so needs few of its numbers."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.is_general = True  # whether other numbers of these shapes give the same ops
        self.has_leaks = False
        self.size = 0  # of all the results, in numbers

    def follow(self, op: Op) -> None:
        for value in op.outputs:
            array = self._record.numbers[value]
            self.size += array.size if op.native is not Plumbing.MOVE else 0
            if is_floating(array) and (value.moves or not op.is_random):
                self._record.forget(value)

    def decide(self, branch: Branch) -> Array:
        self.is_general = False
        return self._record.numbers[branch.value]

    def leave(self, value: Value, site: Site, how: str) -> None:
        self.is_general = False
        self.has_leaks |= value.moves


class TorchReplay:
    def __init__(
        self,
        record: Record,
        listener: CallListener,
        leaves: Mapping[Value, str],
        names: list[str],
        device: Any,
    ) -> None:
        """`names` are those of the results."""
        self._ops = leading_to(record.ops, record.results)
        self._results, self._device = dict(zip(names, record.results, strict=True)), device
        self._leaves, self._devices = dict(leaves), _devices_of(self._ops)
        self._varied = self._downstream_of_leaves()
        draws = [op for op in self._ops if _is_draw(op)]
        self._ops = [op for op in self._ops if not _is_draw(op)]
        self._last_uses = {value: op for op in self._ops for value in op.inputs}
        made = {value for op in self._ops for value in op.outputs}
        constants = {*self._last_uses, *record.results} - made - leaves.keys()
        self._constants = {value: record.numbers[value] for value in constants}
        for value in record.results:
            self._last_uses.pop(value, None)
        self._own_dtypes = {value: record.numbers[value].dtype for value in leaves}
        moving = (record.numbers[value] for value in self._varied if value.moves)
        self.dtypes = {format_of(x).name for x in moving if is_floating(x)}
        self.flow = self._flow()
        self.is_opaque = any(map(_is_foreign, self._ops))
        self.is_differentiable = not any(op.is_random for op in self._ops)
        is_drawn_by_data = any(not self._varied.isdisjoint(op.inputs) for op in draws)
        is_shaped_by_data = any(op.name in _SHAPED_BY_DATA for op in self._ops)
        self.is_general = listener.is_general and not (is_drawn_by_data or is_shaped_by_data)
        self.may_leak = listener.has_leaks or self.is_general

    def _downstream_of_leaves(self) -> set[Value]:
        varied = set(self._leaves)
        for op in self._ops:
            if not _is_draw(op) and not varied.isdisjoint(op.inputs):
                varied.update(op.outputs)
        return varied

    def _flow(self) -> Flow:
        flow = Flow(self._leaves)
        for op in self._ops:
            named = getattr(op.native, "named", {})
            label = named.get("other") if op.name in ("eq", "ne") else named.get("ignore_index")
            only_moves = op.native is Plumbing.MOVE or op.name in _COPIES
            flow.follow(
                op.name, op.inputs, op.outputs, only_moves, label if type(label) is int else 0
            )
        return flow

    def run(
        self, arrays: Arrays, cotangents: Cotangents | None, wide: bool = True, cuts: bool = True
    ) -> Step:
        tensors = {value: self._tensor(value, x) for value, x in self._constants.items()}
        moving: dict[str, Tensor] = {}
        for value, name in self._leaves.items():
            array = (
                arrays[name] if wide else arrays[name].astype(self._own_dtypes[value], copy=False)
            )
            tensors[value] = self._tensor(value, array, wide)
            if value.moves and cotangents:
                moving[name] = tensors[value].requires_grad_()
        with torch.inference_mode(False), torch.set_grad_enabled(bool(cotangents)):
            for op in self._ops:
                outputs = self._apply(op, [tensors[value] for value in op.inputs], wide, cuts)
                for value, output in zip(op.outputs, outputs, strict=True):
                    tensors[value] = output if value.moves or not cuts else output.detach()
                for value in op.inputs:
                    if self._last_uses.get(value) is op:
                        del tensors[value]
                del outputs
            results = {name: tensors[value] for name, value in self._results.items()}
            step = Step({name: to_array(x) for name, x in results.items()})
            if cotangents:
                step.gradients = _pulled(results, step.values, cotangents, moving)
        return step

    def _tensor(self, value: Value, array: Array, wide: bool = False) -> Tensor:
        """What does not move is copied, since batch norm writes to its statistics."""
        tensor = viewed(array)
        dtype = _wider(tensor.dtype) if wide else tensor.dtype
        copies = not value.moves and tensor.ndim == 1
        return tensor.to(self._devices.get(value, self._device), dtype, copy=copies)

    def _apply(self, op: Op, inputs: list[Tensor], wide: bool, cuts: bool) -> list[Tensor]:
        kernel = op.kernel
        assert isinstance(kernel, TorchKernel)
        function = kernel.function
        if self._varied.isdisjoint(op.inputs):
            return among(function(*inputs), Tensor)
        if op.is_random or op.native is Plumbing.BITS:
            return self._in_own_dtypes(op, kernel, inputs, wide)
        if op.name == "detach" and not cuts:
            return inputs[:1]
        if call := _call_of(op):
            function = call.widened(_wider) if wide else call
            if op.name == "embedding" and not cuts:  # its padding is a `detach` too
                function = replace(function, args=function.args[:2], kwargs={})
        return among(function(*(x.to(_wider(x.dtype)) if wide else x for x in inputs)), Tensor)

    def _in_own_dtypes(
        self, op: Op, kernel: TorchKernel, inputs: list[Tensor], wide: bool
    ) -> list[Tensor]:
        """What it draws, or reads as bits, depends on the dtype."""
        narrow = [
            x.to(dtype)
            for x, dtype in zip(inputs, kernel.dtypes or [x.dtype for x in inputs], strict=True)
        ]
        with kernel.circumstances._replace(grad_enabled=torch.is_grad_enabled()).restored():
            outputs = among(kernel.function(*narrow), Tensor)
        return [x.to(_wider(x.dtype)) if wide else x for x in outputs]


def _wider(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point and dtype.itemsize > 1 else dtype


def _is_draw(op: Op) -> bool:
    return op.is_random and not any(value.moves for value in op.outputs)


def _is_foreign(op: Op) -> bool:
    """As a `custom_op` is, whose derivative is the user's own."""
    call = _call_of(op)
    return call is not None and getattr(call.func, "namespace", "aten") not in _OWN_NAMESPACES


def _call_of(op: Op) -> CallAgain | None:
    function = getattr(op.kernel, "function", None)
    return function if isinstance(function, CallAgain) else None


def _devices_of(ops: list[Op]) -> dict[Value, Any]:
    return {
        value: device
        for op in ops
        for value, device in zip(op.inputs, getattr(op.kernel, "devices", ()), strict=False)
    }


def _pulled(
    results: dict[str, Tensor], values: Arrays, cotangents: Cotangents, moving: dict[str, Tensor]
) -> Arrays:
    outputs, seeds = [], []
    for place, (name, result) in enumerate(results.items()):
        if result.requires_grad and (seed := cotangents(place, values[name])) is not None:
            outputs.append(result)
            seeds.append(viewed(seed).to(result.device, result.dtype))
    if not outputs or not moving:
        return {}
    found = torch.autograd.grad(outputs, [*moving.values()], seeds, allow_unused=True)
    return {name: to_array(x) for name, x in zip(moving, found, strict=True) if x is not None}
