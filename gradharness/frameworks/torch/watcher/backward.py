"""One call of `backward` or `autograd.grad`: what it differentiates, and whether that is finite."""

import inspect
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from gradharness.frameworks.torch.recorder.kernels import among, is_plain
from gradharness.frameworks.torch.watcher.replay import gradient_of
from gradharness.frameworks.torch.watcher.tape import Inside, Tape

_signature = cache(inspect.signature)


class Backward:
    def __init__(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.run = partial(func, *args, **kwargs)
        given = _signature(func).bind(*args, **kwargs).arguments
        first, seeds = args[0], map(given.get, ("gradient", "grad_tensors", "grad_outputs"))
        self.roots: list[Tensor] = among(first, Tensor)
        self._seeds = next((x for x in seeds if x is not None), None)
        self.inputs: list[Tensor] | None = among(given.get("inputs"), Tensor) or None
        self.returns_gradients = func.__name__ == "grad"
        self._on_unused = {x: given[x] for x in ("allow_unused", "materialize_grads") if x in given}
        self.creates_graph = bool(given.get("create_graph"))
        self.keeps_graph = self.creates_graph or bool(given.get("retain_graph"))
        is_transformed = (
            given.get("is_grads_batched") or torch._C._are_functorch_transforms_active()
        )
        self.is_plain = bool(self.roots) and all(map(is_plain, self.roots)) and not is_transformed

    def seeds(self) -> list[Tensor]:
        given = (
            self._seeds
            if isinstance(self._seeds, list | tuple)
            else [self._seeds] * len(self.roots)
        )
        return [
            torch.ones_like(root) if seed is None else seed
            for root, seed in zip(self.roots, given, strict=True)
        ]

    def run_on(self, tape: Tape) -> Any:
        """For a gradient that the loss will depend on."""
        args = (self.roots, self.inputs, self.seeds(), self._on_unused)
        return tape.call(gradient_of, "grad", args, {}, Inside(self.run, grad_enabled=True))

    def losses(self) -> list[Tensor]:
        return [root for root in self.roots if root.numel() == 1]

    def gradients(self, result: Any) -> list[Tensor]:
        if self.returns_gradients:
            return among(result, Tensor)
        return [x.grad for x in self.inputs or leaves_of(self.roots) if x.grad is not None]


def leaves_of(roots: Iterable[Tensor]) -> list[Tensor]:
    """The tensors whose gradients a backward pass fills in."""
    pending = [root.grad_fn for root in roots if root.grad_fn]
    seen, leaves = set(pending), [x for x in roots if x.requires_grad and x.is_leaf]
    while pending:
        node = pending.pop()
        if hasattr(node, "variable"):
            leaves.append(node.variable)
        for other, _ in node.next_functions:
            if other is not None and other not in seen:
                seen.add(other)
                pending.append(other)
    return leaves


def all_finite(tensors: Iterable[Tensor]) -> bool:
    dense = [x._values() if x.is_sparse else x for x in tensors]
    dense = [x.detach() for x in dense if is_plain(x)]
    # One sum for each, and one wait for the device. A sum can overflow by itself.
    sums = [x.sum().to(dense[0].device) for x in dense]
    if not sums or torch.stack(sums).isfinite().all():
        return True
    return all(bool(x.isfinite().all()) for x in dense)


def follow_inner_gradients(tape: Tape, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if func.__name__ != "grad" or not inspect.isfunction(func):
        return func(*args, **kwargs)
    call = Backward(func, args, kwargs)
    return call.run_on(tape) if call.is_plain and call.creates_graph else call.run()
