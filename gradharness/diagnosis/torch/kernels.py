"""A function of tensors, run and differentiated on numpy arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradharness.diagnosis.record import Array
from gradharness.diagnosis.torch.tape import among
from gradharness.floats import FORMATS


def to_array(tensor: Tensor) -> Array:
    plain = tensor.detach().to_dense().cpu().resolve_conj().resolve_neg()
    if plain.dtype == torch.bfloat16:
        return plain.view(torch.int16).numpy().view(FORMATS["bfloat16"].numpy)
    return plain.numpy()


def to_tensor(array: Array, device: Any = "cpu") -> Tensor:
    """A copy in the same layout, on which a dropout's mask and a sum's rounding depend."""
    copy = np.array(array, order="K")
    if copy.dtype.name == "bfloat16":
        return torch.from_numpy(copy.view(np.int16)).view(torch.bfloat16).to(device)
    return torch.from_numpy(copy).to(device)


def can_move(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


class TorchKernel:
    def __init__(
        self,
        function: Callable[..., Any],
        moving: Sequence[bool] = (),
        devices: Sequence[Any] = (),
    ) -> None:
        """By default all floating inputs move, and all are on the CPU."""
        self.function, self._moving, self.devices = function, moving, devices

    def tensors(self, inputs: Sequence[Array]) -> list[Tensor]:
        tensors = [*map(to_tensor, inputs, self.devices or ["cpu"] * len(inputs))]
        moving = self._moving or [*map(can_move, tensors)]
        return [x.requires_grad_(moves) for x, moves in zip(tensors, moving, strict=True)]

    def outputs(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        with torch.enable_grad():
            return among(self.function(*tensors), Tensor)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [*map(to_array, self.outputs(self.tensors(inputs)))]

    def gradients(
        self, tensors: Sequence[Tensor], cotangents: Sequence[Tensor | None], again: bool = False
    ) -> list[Tensor | None]:
        """With `again`, they can be differentiated in turn."""
        pairs = zip(self.outputs(tensors), cotangents, strict=True)
        seeded = [
            (y, seed.to(y.device)) for y, seed in pairs if seed is not None and y.requires_grad
        ]
        moving = [x for x in tensors if x.requires_grad]
        if not seeded or not moving:
            return [None] * len(tensors)
        outputs, seeds = zip(*seeded, strict=True)
        found = iter(torch.autograd.grad(outputs, moving, seeds, None, again, allow_unused=True))
        return [next(found) if x.requires_grad else None for x in tensors]

    def pull(
        self, inputs: Sequence[Array], cotangents: Sequence[Array | None]
    ) -> list[Array | None]:
        seeds = [None if x is None else to_tensor(x) for x in cotangents]
        found = self.gradients(self.tensors(inputs), seeds)
        return [None if x is None else to_array(x) for x in found]
