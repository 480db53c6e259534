"""Steps whose weights are spread over ranks, by FSDP or as DTensors.

Every rank of such a step takes it together, so they can agree on whether it failed, and then gather
what a replay needs.
"""

import gc
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gradharness.frameworks.torch.watcher.stand_ins import own_slices


def is_distributed(tensor: Tensor) -> bool:
    return hasattr(tensor, "_local_tensor")


class Shards:
    def __init__(self, leaves: Sequence[Tensor]) -> None:
        self._sharded: dict[int, Tensor] = dict(_sharded_by_fsdp())
        # Those that hold the gradients once the backward pass has ended.
        self.weights = [self._sharded.get(id(x), x) for x in leaves]
        meshes = {x.device_mesh: None for x in self.weights if is_distributed(x)}
        groups = [group for mesh in meshes for group in mesh.get_all_groups()]
        groups += [x.process_group for x in filter(None, map(_flat_handle, self.weights))]
        self._groups = sorted(set(groups), key=lambda group: group.group_name)

    @classmethod
    def of(cls, leaves: Sequence[Tensor]) -> "Shards | None":
        shards = cls(leaves) if dist.is_available() and dist.is_initialized() else None
        return shards if shards and shards._groups else None

    def on_any_rank(self, flag: Tensor | bool) -> Tensor:
        """1 or 0, and still on the device."""
        device = getattr(self.weights[0], "_local_tensor", self.weights[0]).device
        shared = torch.as_tensor(flag).to(torch.float32, copy=True)
        for group in self._groups:
            needs_gpu = dist.get_backend(group) == "nccl" and device.type == "cpu"
            shared = shared.to("cuda" if needs_gpu else device)
            dist.all_reduce(shared, dist.ReduceOp.MAX, group)
        return shared

    def whole(self, tensor: Tensor) -> Tensor:
        """As the forward pass saw it."""
        if (sharded := self._sharded.get(id(tensor))) is not None:
            return sharded.full_tensor().to(tensor.dtype)
        if is_distributed(tensor):
            return tensor.full_tensor()
        if handle := _flat_handle(tensor):
            parts = [torch.empty_like(tensor._local_shard) for _ in range(handle.world_size)]
            dist.all_gather(parts, tensor._local_shard, handle.process_group)
            size = tensor._unpadded_unsharded_size.numel()
            return torch.cat(parts)[:size].to(handle._fwd_bwd_param_dtype)
        return tensor


def _sharded_by_fsdp() -> Iterator[tuple[int, Tensor]]:
    """Each weight of `fully_shard`, by the id of the whole one that the forward pass takes."""
    registry = sys.modules.get("torch.distributed._composable_state")
    for entry in list(registry._module_state_mapping.values()) if registry else ():
        state = entry() if callable(entry) else entry
        groups = getattr(state, "_fsdp_param_groups", None)
        for group in [getattr(state, "_fsdp_param_group", None)] if groups is None else groups:
            for weight in group.fsdp_params if group else ():
                if hasattr(weight, "_unsharded_param"):
                    yield id(weight._unsharded_param), weight.sharded_param


_handles: dict[int, Any] = {}


def _flat_handle(tensor: Tensor) -> Any:
    """That of `FullyShardedDataParallel`, which its flat weight does not point to."""
    if not hasattr(tensor, "_is_flat_param"):
        return None
    known = _handles.get(id(tensor), lambda: None)()
    if known is None or known.flat_param is not tensor:
        for thing in gc.get_objects():
            if type(thing).__name__ == "FlatParamHandle":
                _handles[id(thing.flat_param)] = weakref.ref(thing)
        known = _handles[id(tensor)]()
    return known if known.uses_sharded_strategy else None


def rest_of(local: Tensor, spec: Any) -> tuple[Tensor, Callable[[Tensor, Tensor], Tensor]]:
    """What the other ranks add to a DTensor, and how this rank's part joins that."""
    from torch.distributed.tensor import DTensor

    own, part = local.detach(), own_slices(spec)
    layout = {"shape": spec.shape, "stride": spec.stride, "run_check": False}
    others = DTensor.from_local(own, spec.mesh, spec.placements, **layout).full_tensor().clone()
    others[part] = torch.where(own.isfinite(), others[part] - own, 0)
    return others, partial(_joined, part)


def _joined(part: Any, own: Tensor, others: Tensor) -> Tensor:
    whole = others.clone()
    whole[part] += own
    return whole


def exchange(received: Tensor, *sent: Tensor) -> Tensor:
    """What was received, with a gradient for each number that was sent.

    The true one would need the other ranks, but an infinite slope shows under any.
    """
    total = sum(x.mean() for x in sent if x.numel())
    return received + (total - torch.as_tensor(total).detach()) if sent else received.clone()
