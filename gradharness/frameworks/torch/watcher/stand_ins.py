"""What stands on the tape for a call that cannot simply be made again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradharness.frameworks.torch.recorder.custom import CustomCall
from gradharness.frameworks.torch.recorder.kernels import among

# They only hang hooks on the graph, or move a DTensor, which a replay holds whole.
_PASSING_ON = (
    *("RegisterPostBackwardFunction", "RegisterPreBackwardFunction", "BackwardHookFunction"),
    *("_DDPSink", "Redistribute"),
)


class CustomFunction:
    """The `apply` of an autograd function, which is one op."""

    def __init__(self, kind: Any) -> None:
        self.kind, self.writes = kind, False
        self.stand_in: Any = None


class ScriptFunction:
    """A function of TorchScript, which is one op."""

    def __init__(self, call: Callable[..., Any], script: Any) -> None:
        self._call, self._script = call, script

    @property
    def name(self) -> str:
        return str(self._script.name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(self._script, *args, **kwargs)


@dataclass
class Composite:
    """A call that runs as a whole, and is replayed as the ops that it stands for.

    The replay is given the recorder first, so that it can tell it where each op stands.
    """

    whole: Callable[..., Any]
    op_by_op: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.whole(*args)


@dataclass
class Batch:
    """A tensor under `vmap`, which is replayed sample by sample."""

    level: int
    samples: list[Any]


def into_vmap(tensor: Any, axis: int, level: int) -> Any:
    if isinstance(tensor, Batch):
        return Batch(tensor.level, [into_vmap(x, axis, level) for x in tensor.samples])
    return Batch(level, list(tensor.unbind(axis)))


def out_of_vmap(tensor: Any, level: int, size: int, axis: int) -> Any:
    if isinstance(tensor, Batch) and tensor.level != level:
        return Batch(tensor.level, [out_of_vmap(x, level, size, axis) for x in tensor.samples])
    return torch.stack(tensor.samples if isinstance(tensor, Batch) else [tensor] * size, axis)


@dataclass
class Received:
    """For a call that communicates. Its results are kept, since no rank would answer again."""

    results: list[Tensor]


@dataclass
class FromLocal:
    """For `DTensor.from_local`, which every rank replays at the same time."""

    spec: Any


def stand_in_for(call: CustomCall, result: Any, has_communicated: bool) -> Any:
    name, is_torchs = call.kind.__name__, call.kind.__module__.startswith("torch.")
    if is_torchs and name in _PASSING_ON:
        return _passed_on
    if is_torchs and name == "_ToTorchTensor":
        return partial(_own_part, call.args[0]._spec)
    if is_torchs and name == "_FromTorchTensor":
        is_whole = all(placement.is_replicate() for placement in result.placements)
        return _passed_on if is_whole else FromLocal(result._spec)
    return Received([x.detach() for x in among(result, Tensor)]) if has_communicated else None


def _passed_on(*args: Any, **_: Any) -> list[Tensor]:
    return among(args, Tensor)


def own_slices(spec: Any) -> Sequence[slice]:
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

    shape, start = compute_local_shape_and_global_offset(spec.shape, spec.mesh, spec.placements)
    return tuple(slice(k, k + size) for k, size in zip(start, shape, strict=True))


def _own_part(spec: Any, whole: Tensor, *_: Any) -> Tensor:
    with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
        part = own_slices(spec)
    return whole[part]
