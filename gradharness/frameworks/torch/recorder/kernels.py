"""A function of tensors, run and differentiated on numpy arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradharness.floats import FORMATS
from gradharness.record.model import Array


def mapped(thing: Any, kinds: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(thing, kinds):
        return change(thing)
    if type(thing) in (list, tuple):
        return type(thing)([mapped(part, kinds, change) for part in thing])
    if type(thing) is dict:
        return {key: mapped(part, kinds, change) for key, part in thing.items()}
    return thing


def among(thing: Any, kinds: Any) -> list[Any]:
    if isinstance(thing, kinds):
        return [thing]
    if isinstance(thing, list | tuple | dict):
        parts = thing.values() if isinstance(thing, dict) else thing
        return [found for part in parts for found in among(part, kinds)]
    return []


def to_array(tensor: Tensor) -> Array:
    """On the CPU it shares the tensor's memory. `.numpy()` would forbid resizing that."""
    if tensor._is_zerotensor():
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype)
    plain = tensor.detach().to_dense().cpu().resolve_conj().resolve_neg()
    if plain.dtype == torch.bfloat16:
        return np.from_dlpack(plain.view(torch.int16)).view(FORMATS["bfloat16"].numpy)
    return np.from_dlpack(plain)


def to_tensor(array: Array, device: Any = "cpu") -> Tensor:
    """A copy in the same layout, on which a dropout's mask and a sum's rounding depend."""
    copy = np.array(array, order="K")
    if copy.dtype.name == "bfloat16":
        return torch.from_numpy(copy.view(np.int16)).view(torch.bfloat16).to(device)
    return torch.from_numpy(copy).to(device)


def can_move(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def is_plain(tensor: Tensor) -> bool:
    is_dense = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_dense and not (tensor.is_meta or tensor.is_nested)


def random_state() -> list[Tensor]:
    on_gpu = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *on_gpu]


def _set_random_state(state: list[Tensor]) -> None:
    torch.set_rng_state(state[0])
    if state[1:]:
        torch.cuda.set_rng_state(state[1])


def autocast_on(tensor: Tensor) -> tuple[str, torch.dtype] | None:
    device = torch._C._is_any_autocast_enabled() and tensor.device.type
    if device and torch.is_autocast_enabled(device):
        return device, torch.get_autocast_dtype(device)
    return None


class Circumstances(NamedTuple):
    """What the result of a call depends on, beside its arguments."""

    grad_enabled: bool = True
    autocast: tuple[str, torch.dtype] | None = None
    random_state: list[Tensor] | None = None

    @contextmanager
    def restored(self) -> Iterator[None]:
        device, dtype = self.autocast or ("cuda" if torch.cuda.is_initialized() else "cpu", None)
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(self.grad_enabled))
            if dtype or torch._C._is_any_autocast_enabled():
                stack.enter_context(torch.autocast(device, dtype, enabled=dtype is not None))
            if self.random_state:
                stack.callback(_set_random_state, random_state())
                _set_random_state(self.random_state)
            yield


class TorchKernel:
    def __init__(
        self,
        function: Callable[..., Any],
        moving: Sequence[bool] = (),
        devices: Sequence[Any] = (),
        circumstances: Circumstances | None = None,
    ) -> None:
        """By default all floating inputs move, and all are on the CPU."""
        self.function, self._moving, self.devices = function, moving, devices
        self.circumstances = circumstances or Circumstances()
        self.dtypes: Sequence[torch.dtype] = ()  # of its inputs, where it was recorded
        self.layouts: Sequence[torch.layout] = ()  # an array is dense, though its tensor was not

    def tensors(self, inputs: Sequence[Array]) -> list[Tensor]:
        tensors = [*map(to_tensor, inputs, self.devices or ["cpu"] * len(inputs))]
        for k, layout in enumerate(self.layouts):
            if layout in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
                tensors[k] = tensors[k].to_sparse(layout=layout)
        moving = self._moving or [*map(can_move, tensors)]
        return [x.requires_grad_(moves) for x, moves in zip(tensors, moving, strict=True)]

    def outputs(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        with self.circumstances.restored():
            return among(self.function(*tensors), Tensor)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [*map(to_array, self.outputs(self.tensors(inputs)))]

    def pull(
        self, inputs: Sequence[Array], cotangents: Sequence[Array | None]
    ) -> list[Array | None]:
        tensors = self.tensors(inputs)
        pairs = zip(self.outputs(tensors), cotangents, strict=True)
        seeded = [
            (y, to_tensor(x, y.device)) for y, x in pairs if x is not None and y.requires_grad
        ]
        moving = [x for x in tensors if x.requires_grad]
        if not seeded or not moving:
            return [None] * len(tensors)
        outputs, seeds = zip(*seeded, strict=True)
        found = iter(torch.autograd.grad(outputs, moving, seeds, allow_unused=True))
        return _arrays([next(found) if x.requires_grad else None for x in tensors])

    def push(self, inputs: Sequence[Array], tangents: Sequence[Array | None]) -> list[Array | None]:
        """The jvp."""
        with forward_ad.dual_level():
            duals = [
                x if own is None else forward_ad.make_dual(x, to_tensor(own, x.device))
                for x, own in zip(self.tensors(inputs), tangents, strict=True)
            ]
            return _arrays([forward_ad.unpack_dual(y).tangent for y in self.outputs(duals)])


def _arrays(tensors: Sequence[Tensor | None]) -> list[Array | None]:
    return [None if x is None else to_array(x) for x in tensors]
