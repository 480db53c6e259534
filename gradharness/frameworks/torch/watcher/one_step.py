"""Watching one call of a loss function."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from sys import modules
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map_only

from gradharness.errors import UsageError
from gradharness.frameworks.torch.recorder.kernels import among, can_move
from gradharness.frameworks.torch.watcher.backward import (
    all_finite,
    follow_inner_gradients,
    leaves_of,
)
from gradharness.frameworks.torch.watcher.compiled import following_graphs
from gradharness.frameworks.torch.watcher.following import following
from gradharness.frameworks.torch.watcher.opaque import following_opaque_calls
from gradharness.frameworks.torch.watcher.probes import prove_hooks
from gradharness.frameworks.torch.watcher.replay import record_of
from gradharness.frameworks.torch.watcher.tape import Tape
from gradharness.record.model import Record


def taped_loss(
    function: Callable[..., Any], args: Sequence[Any], names: Sequence[str] = ()
) -> tuple[Tensor, Callable[[], Record]]:
    """The loss, which is the first result, and a way to its record."""
    prove_hooks()
    tape = Tape()
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if "torch._dynamo" in modules:
            stack.enter_context(following_graphs())
        stack.enter_context(following_opaque_calls())
        stack.enter_context(following(tape, {"grad": partial(follow_inner_gradients, tape)}))
        results = among(function(*args), Tensor)
    if not results or not can_move(loss := results[0]):
        raise UsageError("the loss function must return a floating tensor")
    seeds = [(tape.source_of(loss), torch.ones_like(loss))]
    return loss, partial(record_of, seeds, None, [*_named_tensors(args, names)])


def _named_tensors(args: Sequence[Any], names: Sequence[str]) -> Iterator[tuple[str, Tensor]]:
    for name, arg in zip(names, args, strict=False):
        if isinstance(arg, torch.nn.Module):
            yield from arg.named_parameters(name)
        for path, leaf in tree_flatten_with_path(arg)[0]:
            if isinstance(leaf, Tensor):
                yield name + keystr(path), leaf


def failing_step(
    function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
) -> Callable[[], Record] | None:
    """By whatever requires a gradient, or else by the floating arguments. It sets no `.grad`."""
    loss, make_record = taped_loss(function, args, names)
    if not loss.requires_grad:
        moving = tree_map_only(Tensor, lambda x: x.detach().requires_grad_(can_move(x)), args)
        loss, make_record = taped_loss(function, moving, names)
    leaves = leaves_of([loss])
    before = [leaf.grad for leaf in leaves]
    try:
        for leaf in leaves:
            leaf.grad = None
        if leaves:
            loss.backward(torch.ones_like(loss), retain_graph=True)
        is_finite = all_finite([loss, *(x.grad for x in leaves if x.grad is not None)])
    finally:
        for leaf, gradient in zip(leaves, before, strict=True):
            leaf.grad = gradient
    return None if is_finite else make_record
