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
from gradharness.frameworks.torch.watcher import gauge
from gradharness.frameworks.torch.watcher.backward import leaves_of, running_the_engine_by
from gradharness.frameworks.torch.watcher.compiled import following_graphs
from gradharness.frameworks.torch.watcher.following import announcing_the_rest, following
from gradharness.frameworks.torch.watcher.probes import prove_hooks
from gradharness.frameworks.torch.watcher.replay import record_of
from gradharness.frameworks.torch.watcher.snapshot import Snapshot
from gradharness.frameworks.torch.watcher.tape import Tape
from gradharness.record.model import Record


def _taped_loss(tape: Tape, function: Callable[..., Any], args: Sequence[Any]) -> Tensor:
    """The first result."""
    prove_hooks()
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if "torch._dynamo" in modules:
            stack.enter_context(following_graphs())
        stack.enter_context(announcing_the_rest())
        follower = stack.enter_context(following(tape))
        stack.enter_context(running_the_engine_by(lambda call: call.run_on(follower)))
        results = among(function(*args), Tensor)
    if not results or not can_move(results[0]):
        raise UsageError("the loss function must return a floating tensor")
    return results[0]


def _names(args: Sequence[Any], names: Sequence[str]) -> Iterator[tuple[int, str]]:
    for name, arg in zip(names, args, strict=False):
        if isinstance(arg, torch.nn.Module):
            yield from ((id(weight), own) for own, weight in arg.named_parameters(name))
        for path, leaf in tree_flatten_with_path(arg)[0]:
            yield id(leaf), name + keystr(path)


def failing_step(
    function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
) -> Callable[[], Record] | None:
    """By whatever requires a gradient, or else by the floating arguments. It sets no `.grad`."""
    loss = _taped_loss(tape := Tape(), function, args)
    if not loss.requires_grad:
        args = tree_map_only(Tensor, lambda x: x.detach().requires_grad_(can_move(x)), args)
        loss = _taped_loss(tape, function, args)
    leaves = leaves_of([loss])
    before = [leaf.grad for leaf in leaves]
    try:
        for leaf in leaves:
            leaf.grad = None
        if leaves:
            loss.backward(torch.ones_like(loss), retain_graph=True)
        screened = [loss, *(x.grad for x in leaves if x.grad is not None)]
    finally:
        for leaf, gradient in zip(leaves, before, strict=True):
            leaf.grad = gradient
    with gauge.unobserved():
        if all(map(gauge.is_finite, screened)):
            return None
        own, state = dict(_names(args, names)), tape.places.state_names()
        state |= {key: own[key] for key in state.keys() & own.keys()}
        return partial(record_of, Snapshot(([tape.source_of(loss)], [None], None), own, state))
