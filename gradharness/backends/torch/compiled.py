"""Running calls under torch.compile with Inductor, and proving that they were compiled.

Inductor's cost is mostly for each graph, so `prepare` puts many functions into one.
"""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from gradharness.backends import running
from gradharness.backends.base import BadResult, Call, NotRun
from gradharness.backends.running import Array
from gradharness.backends.torch import modes
from gradharness.backends.torch.tensors import (
    LANES,
    checked,
    missing_rules_are_not_run,
    to_numpy,
    to_torch,
)
from gradharness.errors import describe

BLOCK = 1024
MOST_IN_A_GRAPH = 48


class FellBackToEager(Exception):
    """The function ran, but not as Inductor's code."""


def _apply_each(functions: Sequence[Any], inputs: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [function(*inputs[place]) for place, function in enumerate(functions)]


class Graph:
    """Several functions compiled together, each with arguments of its own."""

    def __init__(self, calls: Sequence[Call], forward: bool) -> None:
        self.calls = list(calls)
        self.runs = 0
        bound = [partial(call.implementation.function, **call.params) for call in calls]
        self._functions = [_with_tangents(function) for function in bound] if forward else bound
        # Inductor fuses loops of equal length, and then one op could alter another's code.
        self.sizes = [BLOCK + LANES * place for place in range(len(calls))]
        self._idle = [
            [
                to_torch(running.pad(arg[:1], size), call.device)
                .clone()
                .requires_grad_(not forward)
                for arg in list(call.args.values()) * (2 if forward else 1)
            ]
            for call, size in zip(calls, self.sizes, strict=True)
        ]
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
        return checked(result, (self.sizes[place],), self.calls[place])

    def warm_up(self) -> None:
        result = self.run(0, *self._idle[0])
        if self._idle[0][0].requires_grad:
            torch.autograd.grad(result.sum(), self._idle[0], retain_graph=True, allow_unused=True)


def _with_tangents(function: Any) -> Callable[..., Tensor]:
    """From the arguments and then their tangents to the result's tangent."""
    return lambda *both: torch.func.jvp(function, both[: len(both) // 2], both[len(both) // 2 :])[1]


def _key(call: Call) -> tuple[Any, ...]:
    return *running.identity_of(call), call.mode == "forward"


class Compiler:
    def __init__(self) -> None:
        self._places: dict[tuple[Any, ...], tuple[Graph, int]] = {}
        if running.in_worker():
            os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", running.worker_cache("inductor"))
            os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

    def prepare(self, calls: Sequence[Call]) -> None:
        groups: dict[tuple[Any, ...], dict[tuple[Any, ...], Call]] = {}
        for call in calls:
            if _key(call) not in self._places and not _refusal(call) and _works_eagerly(call):
                group = groups.setdefault((call.dtype, call.device, call.mode == "forward"), {})
                group[_key(call)] = call
        for group in groups.values():
            members = list(group.values())
            graphs = math.ceil(len(members) / MOST_IN_A_GRAPH)
            for start in range(graphs):
                self._build(members[start::graphs])

    def _build(self, calls: Sequence[Call]) -> None:
        """Halve a graph that fails, until the culprit is left to fail alone in `evaluate`."""
        if len(calls) < 2:
            return
        try:
            graph = Graph(calls, calls[0].mode == "forward")
            graph.warm_up()
        except Exception:
            self._build(calls[: len(calls) // 2])
            self._build(calls[len(calls) // 2 :])
        else:
            self._places |= {_key(call): (graph, place) for place, call in enumerate(calls)}

    def evaluate(self, call: Call, batched: bool) -> dict[str, Array]:
        if not batched:
            raise NotRun("only a function that takes a batch is run under torch.compile")
        if reason := _refusal(call):
            raise NotRun(reason)
        if _key(call) not in self._places:
            with missing_rules_are_not_run():
                _run_eagerly(call)
            self._places[_key(call)] = Graph([call], call.mode == "forward"), 0
        graph, place = self._places[_key(call)]
        run = partial(_run_block, call, partial(graph.run, place))
        try:
            return running.run_ways(
                call, ["inductor"], lambda _: running.in_blocks(call, graph.sizes[place], run)
            )
        except modes.Detached:
            raise BadResult(running.NO_GRADIENT) from None
        except torch._dynamo.exc.Unsupported as error:
            if call.implementation.kind == "safe" and call.mode != "forward":
                raise  # safe ops promise to compile
            raise NotRun(f"it cannot be compiled as one graph: {describe(error)[:200]}") from None


def _refusal(call: Call) -> str:
    if call.mode == "second":
        return "torch.compile does not support double backward"
    if call.mode == "forward" and len(call.args) > 1:
        return "under torch.compile, forward mode is run for ops of one argument only"
    return ""


def _run_eagerly(call: Call) -> None:
    """A rule that eager torch lacks is not run when compiled either."""
    tensors = [to_torch(arg[:1], call.device) for arg in call.args.values()]
    function = partial(call.implementation.function, **call.params)
    method = modes.METHODS[running.methods_of(call)[0]]
    try:
        method(lambda *args: checked(function(*args), (1,), call), lambda: _copies(tensors))
    except modes.Detached:
        raise BadResult(running.NO_GRADIENT) from None


def _works_eagerly(call: Call) -> bool:
    try:
        _run_eagerly(call if call.mode == "forward" else replace(call, mode="reverse"))
    except Exception:
        return False
    return True


def _copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _run_block(call: Call, function: modes.Function, arrays: list[Array]) -> Array:
    args = _copies([to_torch(array, call.device) for array in arrays])
    if call.mode == "forward":
        columns = [modes.flat(function(*_copies(args), seed)) for seed in modes.seeds(args[0])]
        return to_numpy(modes.stack(columns, 2))
    # `value` is the forward pass of the same graph that `reverse` differentiates.
    method = modes.METHODS[running.methods_of(call)[0]]
    with torch._functorch.config.patch(donated_buffer=False):
        return to_numpy(method(function, lambda: [arg.requires_grad_() for arg in args]))
