"""From numpy arrays to torch's answers. Scripts quote these, so they use nothing of ours."""

from typing import Any

import numpy as np
import torch

DEVICE = "cpu"  # a script sets its own


def native(array: Any, dtype: str) -> Any:
    if array.dtype.kind in "biuc":
        return torch.tensor(array, device=DEVICE)
    return torch.tensor(np.array(array, float)).to(DEVICE, getattr(torch, dtype))


def floats(function: Any, *arrays: Any) -> Any:
    results = torch.utils._pytree.tree_leaves(function(*arrays))
    results = [y.to_dense() for y in results if torch.is_tensor(y) and y.numel()]
    results = [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]
    return [y for y in results if y.is_floating_point()]


def values(function: Any, arrays: Any, dtype: str) -> Any:
    return [
        y.detach().cpu().double().numpy() for y in function(*(native(x, dtype) for x in arrays))
    ]


def reverse_mode(function: Any, arrays: Any, dtype: str, moving: Any, seeds: Any) -> Any:
    args = [native(x, dtype).requires_grad_(k in moving) for k, x in enumerate(arrays)]
    pairs = zip(function(*(x.clone() for x in args)), seeds, strict=True)
    torch.autograd.backward([(y * native(seed, dtype)).sum() for y, seed in pairs if seed.any()])
    return [np.zeros(x.shape) if x.grad is None else x.grad.cpu().double().numpy() for x in args]


def forward_mode(function: Any, arrays: Any, dtype: str, moving: Any, seeds: Any) -> Any:
    duals = torch.autograd.forward_ad
    with duals.dual_level():
        args = [native(x, dtype) for x in arrays]
        for k in moving:
            args[k] = duals.make_dual(args[k], native(seeds[k], dtype))
        found = [duals.unpack_dual(y) for y in function(*args)]
        return [(0 * y if dy is None else dy).detach().cpu().double().numpy() for y, dy in found]


def forward_over_forward(function: Any, arrays: Any, dtype: str, moving: Any, seeds: Any) -> Any:
    """Dual tensors do not nest."""
    args = [native(x, dtype) for x in arrays]

    def of_moving(*moved: Any) -> Any:
        given = dict(zip(moving, moved, strict=True))
        return function(*(given.get(k, x) for k, x in enumerate(args)))

    tangents = tuple(native(seeds[k], dtype) for k in moving)
    found = torch.func.jvp(of_moving, tuple(args[k] for k in moving), tangents)[1]
    return [y.detach().cpu().double().numpy() for y in found]
