"""Which value of the record each tensor holds, though tensors share memory and are written to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gradharness.frameworks.torch.recorder.kernels import TorchKernel, is_plain, to_array
from gradharness.record.model import Formula, Op, Record, Value
from gradharness.record.sites import Site


class Plumbing(Enum):
    """What an op is to its lowering, where that is no ATen call."""

    MOVE = auto()  # it only moves entries
    CARRY = auto()  # the numbers of its first input, with the gradient of its second
    COMPLEX_OR_SPARSE = auto()
    BITS = auto()


class Layout(NamedTuple):
    storage: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        if not is_plain(tensor):
            return cls(id(tensor), tensor.dtype, (), (), 0)
        storage = int(tensor.untyped_storage()._cdata)
        return cls(
            storage, tensor.dtype, (*tensor.shape,), tensor.stride(), tensor.storage_offset()
        )

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def end(self) -> int:
        return self.offset + 1 + int(np.dot(np.subtract(self.shape, 1), self.strides))

    @property
    def is_dense(self) -> bool:
        return self.end - self.offset == self.size

    def covers(self, other: "Layout") -> bool:
        is_within = self.offset <= other.offset and other.end <= self.end
        return self == other or (self.dtype == other.dtype and self.is_dense and is_within)

    def read(self, part: "Layout", whole: Tensor) -> Tensor:
        """A view of a tensor of this layout, as a function that shares no memory."""
        return self._view(part, self._laid_out(whole))

    def write(self, part: "Layout", whole: Tensor, new: Tensor) -> Tensor:
        self._view(part, changed := self._laid_out(whole)).copy_(new)
        return changed

    def _laid_out(self, whole: Tensor) -> Tensor:
        return whole.new_empty_strided(self.shape, self.strides).copy_(whole)

    def _view(self, part: "Layout", whole: Tensor) -> Tensor:
        return whole.as_strided(part.shape, part.strides, part.offset - self.offset)


@dataclass(eq=False)
class _Memory:
    """A storage, as the value of one tensor that covers it."""

    layout: Layout
    value: Value
    is_foreign: bool = False  # it was there before the function ran
    writes: int = 0
    sharers: list[Value] = field(default_factory=list)  # whose arrays lie in it


class _Held(NamedTuple):
    tensor: Tensor  # kept, so that no other takes its id or its storage
    layout: Layout
    value: Value
    memory: _Memory
    writes: int  # those of the memory so far
    is_hidden: bool  # it has a gradient that autograd does not see


class Contents:
    def __init__(self, record: Record, site: Callable[[], Site]) -> None:
        self._record, self._site = record, site
        self._held: dict[int, _Held] = {}
        self._memories: dict[int, _Memory] = {}  # by storage; a foreign one only once it is written
        self._inputs: set[int] = set()
        self._detached: dict[Value, Value] = {}
        self.written: list[Layout] = []  # of each write that may change a gradient
        self.hidden = 0
        # Copies of lazily conjugated tensors, which torch makes where autograd does not see it.
        self.resolved: set[int] = set()

    @contextmanager
    def hiding(self) -> Iterator[None]:
        """Autograd is off in a custom forward pass and in a decomposition, yet gradients flow."""
        self.hidden += 1
        try:
            yield
        finally:
            self.hidden -= 1

    def add_argument(self, tensor: Tensor, value: Value) -> None:
        self._inputs.add(id(tensor))
        self.hold(tensor, value)

    def read(self, tensor: Tensor) -> Value:
        """As an op takes it, so without a gradient if autograd has none."""
        held = self._current(tensor)
        if not held.value.moves or self._has_gradient(held):
            return held.value
        if (value := held.value) not in self._detached:
            op = self._op("detach", Tensor.detach, [value], tensor)
            op.formula = Formula("copy", [value])
            (self._detached[value],) = self._record.add(op, [self._record.numbers[value]], [False])
            held.memory.sharers.append(self._detached[value])
        return self._detached[value]

    def attached(self, tensor: Tensor) -> Value:
        """As a view takes it. Autograd may give a view its gradient only later."""
        return self._current(tensor).value

    def hold(self, tensor: Tensor, value: Value) -> None:
        """A tensor in new memory."""
        layout = Layout.of(tensor)
        memory = self._memories[layout.storage] = _Memory(layout, value)
        self._bind(tensor, value, memory, bool(self.hidden))

    def hold_view(self, view: Tensor, value: Value, base: Tensor) -> None:
        held = self._current(base)
        self._bind(view, value, held.memory, bool(self.hidden) and self._has_gradient(held))

    def rename(self, tensor: Tensor, value: Value) -> None:
        """The same numbers, as the result of another op."""
        held = self._current(tensor)
        memory, layout = held.memory, held.layout
        if not memory.is_foreign and layout.is_dense and layout.covers(memory.layout):
            memory.layout, memory.value = layout, value
        self._bind(tensor, value, memory, held.is_hidden)

    def forget(self, tensor: Tensor) -> None:
        self._held.pop(id(tensor), None)

    def window(self, tensor: Tensor, base: Tensor) -> None:
        """A view that is given by its place in memory."""
        memory = self._current(base).memory
        self.hold_view(tensor, self._read_from(memory, tensor), base)

    def before_write(self, tensor: Tensor) -> Value:
        """What it holds until then."""
        held = self._current(tensor)
        self._part_with(held.memory)
        if held.memory.is_foreign:
            self._record.repairs.insert(0, partial(tensor.data.copy_, tensor.detach().clone()))
        return held.value

    def write(self, tensor: Tensor, value: Value, before: Value) -> None:
        memory, layout = self._held[id(tensor)].memory, Layout.of(tensor)
        numbers = self._record.numbers
        memory.sharers.append(value)
        if before.moves and not value.moves and numbers[before].shape == numbers[value].shape:
            # A write that autograd does not see leaves the old gradient in place.
            op = self._op("detach", _carried, [value, before], tensor, Plumbing.CARRY)
            (value,) = self._record.add(op, [numbers[value]])
        if layout.size >= memory.layout.size:
            memory.layout, memory.value = layout, value
        else:
            write = partial(memory.layout.write, layout)
            op = self._op("setitem", write, [memory.value, value], tensor, Plumbing.MOVE)
            whole = tensor.detach().as_strided(*memory.layout[2:])
            (memory.value,) = self._record.add(op, [to_array(whole)])
        memory.sharers.append(memory.value)
        memory.writes += 1
        self._memories[layout.storage] = memory
        self.written += [layout] if memory.value.moves else []
        self._bind(tensor, value, memory, bool(self.hidden))

    def repair(self) -> None:
        """Put back what the function changed outside itself, such as running statistics."""
        for memory in self._memories.values():
            if memory.is_foreign:
                self._part_with(memory)
        for repair in self._record.repairs:
            repair()

    def release(self) -> None:
        """Once recording has ended, so that its tensors need not wait for the garbage collector."""
        self._held.clear()
        self._memories.clear()

    def _part_with(self, memory: _Memory) -> None:
        numbers = self._record.numbers
        while memory.sharers:
            value = memory.sharers.pop()
            if value not in self._record.forgotten:
                numbers[value] = np.array(numbers[value], order="K")

    def _has_gradient(self, held: _Held) -> bool:
        tensor = held.tensor
        if (self.hidden and held.is_hidden) or id(tensor) in self.resolved:
            return True
        return bool(tensor.requires_grad and (id(tensor) in self._inputs or not tensor.is_leaf))

    def _current(self, tensor: Tensor) -> _Held:
        held, layout = self._held.get(id(tensor)), Layout.of(tensor)
        if held and held.layout == layout and held.writes == held.memory.writes:
            return held
        is_known = held and held.memory.layout[:2] == layout[:2]
        memory = held.memory if held and is_known else self._memories.get(layout.storage)
        if memory is None or not (is_known or memory.layout.covers(layout)):
            return self._add_input(tensor)
        is_hidden = held.is_hidden if held else False
        return self._bind(tensor, self._read_from(memory, tensor), memory, is_hidden)

    def _read_from(self, memory: _Memory, tensor: Tensor) -> Value:
        if (layout := Layout.of(tensor)) == memory.layout:
            return memory.value
        read = partial(memory.layout.read, layout)
        op = self._op("view", read, [memory.value], tensor, Plumbing.MOVE)
        return self._record.add(op, [to_array(tensor)])[0]

    def _add_input(self, tensor: Tensor) -> _Held:
        maker = "" if tensor.grad_fn is None else tensor.grad_fn.name()
        value = self._record.add_input(
            to_array(tensor), moves=tensor.requires_grad, unseen_op=maker
        )
        self._inputs.add(id(tensor))
        return self._bind(tensor, value, _Memory(Layout.of(tensor), value, is_foreign=True), False)

    def _bind(self, tensor: Tensor, value: Value, memory: _Memory, is_hidden: bool) -> _Held:
        memory.sharers.append(value)
        held = _Held(tensor, Layout.of(tensor), value, memory, memory.writes, is_hidden)
        self._held[id(tensor)] = held
        return held

    def _op(
        self, name: str, function: Any, inputs: Sequence[Value], like: Tensor, native: Any = None
    ) -> Op:
        kernel = TorchKernel(function, [x.moves for x in inputs], [like.device] * len(inputs))
        return Op(name, self._site(), kernel, inputs, native=native)


def _carried(new: Tensor, old: Tensor) -> Tensor:
    result = old.clone()
    result.data.copy_(new)
    return result
