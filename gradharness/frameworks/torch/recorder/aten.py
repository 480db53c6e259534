"""One call of an ATen op, with its arguments by the names of its schema."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gradharness.frameworks.torch.recorder.kernels import among


@dataclass
class AtenCall:
    func: Any
    args: Any
    kwargs: dict[str, Any]

    @cached_property
    def name(self) -> str:
        """That of the op which writes nothing: `add` for `add_`."""
        name = str(self.func.overloadpacket.__name__)
        return name if name.endswith("__") else name.removesuffix("_")

    @cached_property
    def functional(self) -> Any:
        if not self.func._schema.is_mutable:
            return self.func
        packet = getattr(torch.ops.aten, self.name, None)
        overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
        alike = (other for other in overloads if _types(other) == _types(self.func))
        return next((other for other in alike if not other._schema.is_mutable), self.func)

    @cached_property
    def named(self) -> dict[str, Any]:
        """With the defaults."""
        schema = self.func._schema.arguments
        given = dict(zip((arg.name for arg in schema), self.args, strict=False)) | self.kwargs
        return {arg.name: given.get(arg.name, arg.default_value) for arg in schema}

    @cached_property
    def plain_kwargs(self) -> dict[str, Any]:
        """Without `out`."""
        outs = [arg.name for arg in self.func._schema.arguments if arg.is_out]
        return {name: value for name, value in self.kwargs.items() if name not in outs}

    @cached_property
    def tensors(self) -> list[Tensor]:
        return among((self.args, self.plain_kwargs), Tensor)

    @cached_property
    def written(self) -> list[Tensor]:
        schema = self.func._schema.arguments
        names = [arg.name for arg in schema if arg.alias_info and arg.alias_info.is_write]
        return among([self.named[name] for name in names], Tensor)

    @property
    def statistics(self) -> list[Tensor]:
        """Batch norm writes them, though its schema does not say so."""
        found = map(self.named.get, ("running_mean", "running_var"))
        return [tensor for tensor in found if tensor is not None]

    @property
    def is_random(self) -> bool:
        if torch.Tag.nondeterministic_seeded not in self.func.tags:
            return False
        return all(self.named.get(name) not in (0, False) for name in ("dropout_p", "training"))

    @property
    def fills_by_mask(self) -> bool:
        """`x[mask] = number`, which decides no shape."""
        indices, values = self.named.get("indices", ()), self.named.get("values")
        masks = [index for index in indices if index is not None and index.dtype == torch.bool]
        return values is not None and values.numel() == 1 and len(indices) == len(masks) == 1

    def run(self, /, **changed: Any) -> Any:
        """The real op. With other arguments, one that writes nothing."""
        if not changed:
            return self.func(*self.args, **self.kwargs)
        schema, values = self.functional._schema.arguments, self.named | changed
        keywords = {arg.name: values[arg.name] for arg in schema if arg.kwarg_only}
        return self.functional(*(values[a.name] for a in schema if not a.kwarg_only), **keywords)


def _types(func: Any) -> list[str]:
    return [str(arg.type) for arg in func._schema.arguments if not arg.is_out]
