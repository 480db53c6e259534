"""One op of a trace again, alone and on other numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from gradharness.floats import Floats
from gradharness.trace.path import Replay


def replay_of(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Replay:
    leaves, structure = tree_flatten((args, kwargs))
    dtypes = {place: x.dtype for place, x in enumerate(leaves) if isinstance(x, Tensor)}

    def replay(inputs: list[Floats], cotangents: list[Floats]) -> tuple[list[Floats], list[Floats]]:
        with torch.inference_mode(False), torch.enable_grad():
            tensors = [
                torch.tensor(x).to(dtype).requires_grad_(dtype.is_floating_point)
                for x, dtype in zip(inputs, dtypes.values(), strict=True)
            ]
            given = dict(zip(dtypes, (x.clone() for x in tensors), strict=True))
            args, kwargs = tree_unflatten(
                [given.get(*each) for each in enumerate(leaves)], structure
            )
            outputs = [x for x in tree_leaves(function(*args, **kwargs)) if isinstance(x, Tensor)]
            outputs = outputs[: len(cotangents)]
            pairs = zip(outputs, cotangents, strict=False)
            seeds = {x: torch.tensor(seed).to(x.dtype) for x, seed in pairs if x.requires_grad}
            if seeds:
                moving = [x for x in tensors if x.requires_grad]
                torch.autograd.backward(list(seeds), list(seeds.values()), inputs=moving)
        gradients = [np.zeros(x.shape) if x.grad is None else numbers_of(x.grad) for x in tensors]
        return [*map(numbers_of, outputs)], gradients

    return replay


def numbers_of(tensor: Tensor) -> Floats:
    return np.asarray(tensor.detach().cpu().double().resolve_neg().numpy())
