"""An ATen call of a record, with an array of nodes behind each of its tensors."""

from functools import cached_property
from typing import Any

from torch import Tensor

from gradharness.exact.expr.library import Array
from gradharness.floats import FORMATS, Format
from gradharness.frameworks.torch.recorder.aten import AtenCall
from gradharness.frameworks.torch.recorder.kernels import mapped, to_tensor
from gradharness.lowering.arrays import constants
from gradharness.lowering.ops import Lowering
from gradharness.record.model import Op, Value


class LoweredCall(AtenCall):
    def __init__(self, op: Op, lowering: Lowering) -> None:
        tensors = {value: to_tensor(lowering.record.numbers[value]) for value in op.inputs}
        arguments = mapped((op.native.args, op.native.kwargs), Value, tensors.__getitem__)
        super().__init__(op.native.func, *arguments)
        self.path, self._lowering = lowering.path, lowering
        self._values = {id(tensor): value for value, tensor in tensors.items()}

    @cached_property
    def fmt(self) -> Format | None:
        """That Python numbers are rounded to."""
        floats = [x for x in self.tensors if x.is_floating_point()]
        widest = max(floats, key=lambda x: (x.ndim > 0, x.itemsize), default=None)
        return None if widest is None else FORMATS.get(str(widest.dtype).removeprefix("torch."))

    def read(self, tensor: Tensor) -> Array:
        return self._lowering.read(self._values[id(tensor)])

    def array(self, value: Any) -> Array:
        return self.read(value) if isinstance(value, Tensor) else constants(value, self.fmt)

    def arrays(self, name: str) -> Any:
        """An argument, with its tensors as arrays of nodes."""
        return mapped(self.named[name], Tensor, self.read)
