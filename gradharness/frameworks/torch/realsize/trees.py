"""The tensors in arguments and results, whatever holds them."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from gradharness.frameworks.torch.recorder.kernels import can_move
from gradharness.inputs.trees import Opened, Trees, open_plain
from gradharness.realsize.subject import RESULT


def _open(thing: Any) -> Opened | None:
    if isinstance(thing, torch.nn.Module):
        return None  # its tensors are weights
    plain = open_plain(thing)
    if type(thing) not in _pytree.SUPPORTED_NODES or (plain and not plain.is_rigid):
        return plain
    children, structure = _pytree.tree_flatten(thing, is_leaf=lambda x: x is not thing)
    return Opened({f"[{k}]": x for k, x in enumerate(children)}, structure.unflatten)


TENSORS = Trees(lambda thing: isinstance(thing, Tensor), _open)
STATEFUL = Trees(lambda thing: isinstance(thing, torch.nn.Module | torch.Generator), _open)


def has_known_dtype(tensor: Tensor) -> bool:
    """Not a float of 8 bits or fewer."""
    return tensor.element_size() > 1 or not can_move(tensor)


def results_in(result: Any) -> dict[str, Tensor]:
    """The floating ones. An object may keep one under two names, as a distribution does."""
    found: dict[str, Tensor] = {}
    for place, tensor in TENSORS.arrays(result, RESULT):
        is_repeat = place.is_rigid and any(tensor is other for other in found.values())
        if can_move(tensor) and tensor.numel() and has_known_dtype(tensor) and not is_repeat:
            found[place.name] = tensor
    return found
