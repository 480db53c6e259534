"""One run of autograd's engine, which every way to a gradient in reverse mode ends in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._C import _functorch
from torch._subclasses.fake_tensor import is_fake

from gradharness.frameworks.torch.recorder.kernels import among
from gradharness.frameworks.torch.watcher.following import (
    Follower,
    keep_from_dynamo,
    outside_the_mode,
)
from gradharness.frameworks.torch.watcher.replay import gradient_of
from gradharness.frameworks.torch.watcher.tape import Inside

_ACCUMULATE = torch._C._functions.AccumulateGrad


class Backward:
    def __init__(
        self, engine: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self.run = partial(engine, *args, **kwargs)
        roots, seeds, retains_graph, self.creates_graph, inputs = args[:5]
        pairs = [pair for pair in zip(roots, seeds, strict=True) if isinstance(pair[0], Tensor)]
        self.roots: list[Tensor] = [root for root, _ in pairs]
        self.seeds: list[Tensor | None] = [seed for _, seed in pairs]
        self._edges = [x.node for x in roots if not isinstance(x, Tensor)]
        self.inputs: list[Tensor] | None = among(list(inputs), Tensor) or None
        self.returns_gradients = not kwargs["accumulate_grad"]
        self.keeps_graph = retains_graph or self.creates_graph

    @property
    def is_nested(self) -> bool:
        """Within another backward pass, as that of a checkpointed block is."""
        return bool(torch._C._current_graph_task_id() != -1)

    @property
    def is_traced(self) -> bool:
        return torch.compiler.is_compiling() or any(is_fake(x) or x.is_meta for x in self.roots)

    @property
    def is_inner(self) -> bool:
        """Whether another gradient may be taken of this one."""
        if not (self.returns_gradients and self.creates_graph):
            return False
        if not any(map(_functorch.is_functorch_wrapped_tensor, self.roots)):
            return True
        own, levels = _functorch.maybe_get_level(self.roots[0]), _functorch.get_interpreter_stack()
        return any(
            x.key() == _functorch.TransformType.Grad and x.level() != own for x in levels or ()
        )

    def run_on(self, follower: Follower) -> Any:
        """A gradient that has a graph goes on the tape, since a loss may depend on it."""
        with outside_the_mode(), follower.blind():
            if not (self.returns_gradients and self.creates_graph):
                return self.run()
            args, inside = (
                (self.roots, self.inputs, self.seeds),
                Inside(self.run, grad_enabled=True),
            )
            return follower.tape.call(gradient_of, "grad", args, {}, inside)

    def leaves(self) -> list[Tensor]:
        return self.inputs or leaves_of(self.roots, self._edges)


def leaves_of(roots: Iterable[Tensor], edges: Iterable[Any] = ()) -> list[Tensor]:
    """The tensors whose gradients a backward pass fills in."""
    nodes = [*edges, *(root.grad_fn for root in roots if root.grad_fn)]
    seen, leaves = {None, *nodes}, [x for x in roots if x.requires_grad and x.is_leaf]
    for node in nodes:
        if type(node) is _ACCUMULATE:
            leaves.append(node.variable)
            continue
        for other, _ in node.next_functions:
            if other not in seen:
                seen.add(other)
                nodes.append(other)
    return leaves


@contextmanager
def running_the_engine_by(handler: Callable[[Backward], Any]) -> Iterator[None]:
    """In every thread. The handler runs the call, and returns what that does."""
    engine = torch.autograd._engine_run_backward

    def _engine_run_backward(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return engine(*args, **kwargs)
        return handler(Backward(engine, args, kwargs))

    keep_from_dynamo(_engine_run_backward.__code__)
    with patch.object(torch.autograd, "_engine_run_backward", _engine_run_backward):
        yield
