"""Running calls under torch.compile with Inductor, and proving that they were compiled.

Inductor's cost is mostly for each graph, so `prepare` puts many functions into one.
"""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gradharness.backends import running
from gradharness.backends.base import Call, NotRun
from gradharness.backends.running import Array
from gradharness.errors import describe
from gradharness.frameworks.torch.calls import modes
from gradharness.frameworks.torch.calls.tensors import (
    LANES,
    checked,
    explaining_refusals,
    to_numpy,
    to_torch,
)

BLOCK = 1024
MOST_IN_A_GRAPH = 48


class FellBackToEager(Exception):
    """The function ran, but not as Inductor's code."""


def _apply_each(functions: Sequence[Any], inputs: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [function(*inputs[place]) for place, function in enumerate(functions)]


class Member(NamedTuple):
    """One function of a graph: a call's own, or its tangent when one argument moves."""

    call: Call
    moved: int | None
    has_backward: bool

    @property
    def key(self) -> tuple[Any, ...]:
        return *running.identity_of(self.call), self.moved, self.has_backward

    def function(self) -> modes.Function:
        bound = partial(self.call.implementation.function, **self.call.params)
        return bound if self.moved is None else partial(_tangent, bound, self.moved)

    def idle_inputs(self, size: int) -> list[Tensor]:
        arrays = [running.pad(arg[:1], size) for arg in self.call.args.values()]
        tensors = _copies([to_torch(array, self.call.device) for array in arrays])
        if self.moved is None:
            return [tensor.requires_grad_(self.has_backward) for tensor in tensors]
        return [*tensors, torch.zeros_like(tensors[self.moved])]


def _tangent(function: modes.Function, moved: int, *inputs: Tensor) -> Tensor:
    *args, direction = inputs

    def alone(arg: Tensor) -> Tensor:
        return function(*args[:moved], arg, *args[moved + 1 :])

    return torch.func.jvp(alone, (args[moved],), (direction,))[1]


def _members(call: Call) -> list[Member]:
    if call.mode == "forward":
        return [Member(call, place, False) for place in range(len(call.args))]
    # The value of an op that has no derivative must not fail for want of one.
    return [Member(call, None, call.mode != "value" or _works_eagerly(call))]


class Graph:
    """Several functions compiled together, each with arguments of its own."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.runs = 0
        self._functions = [member.function() for member in members]
        # Inductor fuses loops of equal length, and then one op could alter another's code.
        self.sizes = [BLOCK + LANES * place for place in range(len(members))]
        self._idle = list(map(Member.idle_inputs, members, self.sizes))
        # Dynamo counts recompilations for each code object, and gives up after eight.
        entry = FunctionType(_apply_each.__code__.replace(), globals())
        self._compiled = torch.compile(entry, backend=self._inductor, fullgraph=True, dynamic=False)

    def _inductor(self, graph: Any, examples: Any) -> Callable[..., Any]:
        compiled = torch._dynamo.lookup_backend("inductor")(graph, examples)

        def counted(*args: Any) -> Any:
            self.runs += 1
            return compiled(*args)

        return counted

    def run(self, place: int, *args: Tensor) -> Tensor:
        inputs = [*self._idle[:place], list(args), *self._idle[place + 1 :]]
        before = self.runs
        # Donated buffers would forbid a second backward pass, which a Jacobian needs.
        with torch._functorch.config.patch(donated_buffer=False):
            result = self._compiled(self._functions, inputs)[place]
        if self.runs == before:
            raise FellBackToEager("torch.compile did not run Inductor's code")
        return result

    def warm_up(self) -> None:
        result = self.run(0, *self._idle[0])
        if self._idle[0][0].requires_grad:
            torch.autograd.grad(result.sum(), self._idle[0], retain_graph=True, allow_unused=True)


class Compiler:
    def __init__(self) -> None:
        self._places: dict[tuple[Any, ...], tuple[Graph, int]] = {}
        if running.in_worker():
            os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", running.worker_cache("inductor"))
            os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

    def prepare(self, calls: Sequence[Call]) -> None:
        groups: dict[tuple[Any, ...], dict[tuple[Any, ...], Member]] = {}
        for call in calls:
            new = {one.key: one for one in _members(call) if one.key not in self._places}
            if new and call.mode != "second" and _works_eagerly(call):
                groups.setdefault((call.dtype, call.device, call.mode == "forward"), {}).update(new)
        for group in groups.values():
            members = list(group.values())
            graphs = math.ceil(len(members) / MOST_IN_A_GRAPH)
            for start in range(graphs):
                self._build(members[start::graphs])

    def _build(self, members: Sequence[Member]) -> None:
        """Halve a graph that fails, until the culprit is left to fail alone in `evaluate`."""
        if len(members) < 2:
            return
        try:
            graph = Graph(members)
            graph.warm_up()
        except Exception:
            self._build(members[: len(members) // 2])
            self._build(members[len(members) // 2 :])
        else:
            self._places |= {one.key: (graph, place) for place, one in enumerate(members)}

    def evaluate(self, call: Call, batched: bool) -> dict[str, Array]:
        if not batched:
            raise NotRun("only a function that takes a batch is run under torch.compile")
        if call.mode == "second":
            raise NotRun("torch.compile does not support double backward")
        with explaining_refusals():
            _run_eagerly(call)
        try:
            return running.run_ways(call, ["inductor"], lambda _: self._run(call))
        except torch._dynamo.exc.Unsupported as error:
            if call.implementation.kind == "safe":
                raise  # safe ops promise to compile
            raise NotRun(f"it cannot be compiled as one graph: {describe(error)[:200]}") from None

    def _run(self, call: Call) -> Array:
        parts = []
        for member in _members(call):
            if member.key not in self._places:
                self._places[member.key] = Graph([member]), 0
            graph, place = self._places[member.key]
            run = partial(_run_block, member, partial(graph.run, place))
            parts.append(running.in_blocks(call, graph.sizes[place], run))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


def _run_eagerly(call: Call) -> None:
    """A rule that eager torch lacks is not run when compiled either."""
    tensors = [to_torch(arg[:1], call.device) for arg in call.args.values()]
    function = partial(call.implementation.function, **call.params)
    method = modes.METHODS[running.methods_of(call)[0]]
    method(lambda *args: checked(function(*args), (1,), call), lambda: _copies(tensors), 1.0)


def _works_eagerly(call: Call) -> bool:
    try:
        _run_eagerly(call if call.mode == "forward" else replace(call, mode="reverse"))
    except Exception:
        return False
    return True


def _copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _run_block(member: Member, function: modes.Function, arrays: list[Array]) -> Array:
    args = _copies([to_torch(array, member.call.device) for array in arrays])
    if member.moved is not None:
        seeds = modes.seeds(args[member.moved], member.call.tangent)
        return to_numpy(modes.stack([modes.flat(function(*_copies(args), s)) for s in seeds], 2))
    # `value` is the forward pass of the same graph that `reverse` differentiates.
    method = modes.METHODS[running.methods_of(member.call)[0]]
    with torch._functorch.config.patch(donated_buffer=False):
        leaves = [arg.requires_grad_(member.has_backward) for arg in args]
        return to_numpy(method(function, lambda: leaves, member.call.cotangent))
