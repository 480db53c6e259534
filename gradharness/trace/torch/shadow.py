"""The nodes that stand for the contents of tensors. They go by storage, so views come free."""

import numpy as np
import torch
from torch import Tensor

from gradharness.expr.graph import Node
from gradharness.expr.library import Array
from gradharness.floats import FORMATS, Format
from gradharness.trace.arrays import constants
from gradharness.trace.limits import Refusal, refuse_many_operations


def format_of(tensor: Tensor) -> Format | None:
    return FORMATS.get(str(tensor.dtype).removeprefix("torch."))


class Shadow:
    def __init__(self) -> None:
        # Each storage is kept alive, so that no other takes its address.
        self._storages: dict[int, tuple[object, dict[int, Node | None]]] = {}

    def follows(self, tensor: object) -> bool:
        is_dense = isinstance(tensor, Tensor) and tensor.layout == torch.strided
        return is_dense and storage_key(tensor) in self._storages

    def read(self, tensor: Tensor) -> Array:
        """What was never written here is a constant."""
        refuse_many_operations(tensor.numel())
        _, known = self._storages.get(storage_key(tensor), (None, {}))
        addresses = _addresses(tensor)
        if all(address in known for address in addresses):
            entries = [known[address] for address in addresses]
        else:
            plain = tensor.detach().cpu()
            values = constants((plain.double() if plain.is_floating_point() else plain).numpy())
            entries = list(map(known.get, addresses, values.flat))
        if any(entry is None for entry in entries):
            raise Refusal("cannot trace a by-product of a factorisation or a fused op")
        return np.array(entries, object).reshape(tuple(tensor.shape))

    def write(self, tensor: Tensor, entries: Array | None) -> None:
        """None stands for entries that no rule gives."""
        _, known = self._storages.setdefault(storage_key(tensor), (tensor.untyped_storage(), {}))
        whole = np.broadcast_to(np.asarray(entries, object), tuple(tensor.shape))
        known.update(zip(_addresses(tensor), whole.flat, strict=True))


def storage_key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _addresses(tensor: Tensor) -> list[int]:
    indices = np.indices(tuple(tensor.shape))
    offsets = sum(index * stride for index, stride in zip(indices, tensor.stride(), strict=True))
    return list(np.ravel(offsets + tensor.storage_offset()).tolist())
