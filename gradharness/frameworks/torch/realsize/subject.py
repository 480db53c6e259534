"""A torch function or module, as a check at real size sees it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradharness.backends.base import NotRun
from gradharness.errors import UsageError
from gradharness.frameworks.torch.realsize import layouts, settings
from gradharness.frameworks.torch.realsize.backward import BackwardPass
from gradharness.frameworks.torch.realsize.graph import AutogradGraph
from gradharness.frameworks.torch.realsize.inventory import Inventory, Placed
from gradharness.frameworks.torch.realsize.replay import CallListener, TorchReplay
from gradharness.frameworks.torch.realsize.trees import results_in
from gradharness.frameworks.torch.recorder.calls import Calls, aside
from gradharness.frameworks.torch.recorder.kernels import to_array
from gradharness.realsize.memory import refuse_unless_it_fits
from gradharness.realsize.numbers import Arrays, coarsest
from gradharness.realsize.rule import is_close
from gradharness.realsize.subject import Draw, Request, Role, Step, Subject, Write, choose_moving
from gradharness.record.model import Record, Value
from gradharness.record.sites import through_caller

_MOST_REPLAYS = 3


class _Before(NamedTuple):
    numbers: int
    version: int
    node: Any


class TorchSubject(Subject):
    layouts = layouts.LAYOUTS

    def __init__(self, request: Request) -> None:
        self._inventory = inventory = Inventory(request)
        self.leaves, self.left_out = inventory.leaves, inventory.left_out
        self.device, self.is_compiled = inventory.device.type, inventory.is_compiled
        self.stated_sizes = inventory.stated_sizes
        choose_moving(self.leaves.values(), request.wrt)
        self._eager = request.function
        self._function = _compiled(request.function) if request.compiled else request.function
        self._replays: dict[object, TorchReplay] = {}

    def _compiling(self) -> AbstractContextManager[object]:
        return settings.compiling() if self.is_compiled else nullcontext()

    def _call(self, args: tuple[Any, ...]) -> tuple[dict[str, Tensor], AutogradGraph]:
        start = torch.autograd._get_sequence_nr()
        results = results_in(through_caller(self._function, args))
        return results, AutogradGraph([*results.values()], start)

    def values(self, draw: Draw) -> Arrays:
        """With gradients on, since some modules take another path without."""
        with self._inventory.placing(draw) as placed, self._compiling():
            results = results_in(through_caller(self._function, placed.args))
            return {name: to_array(x) for name, x in results.items()}

    def accepts(self, draw: Draw) -> bool:
        with suppress(Exception), settings.eagerly(), self._inventory.placing(draw) as placed:
            through_caller(self._eager, placed.args)
            return True
        return False

    def shows_fresh_memory(self, draw: Draw) -> bool:
        with suppress(Exception), settings.eagerly(), self._inventory.placing(draw) as placed:
            with settings.OnesForEmpty():
                results = results_in(through_caller(self._eager, placed.args))
            return not self.is_compiled and not any(x.isnan().any() for x in results.values())
        return False

    def step(self, draw: Draw, twice: bool = False) -> Step:
        with self._inventory.placing(draw) as placed, self._compiling():
            leaves = (x for x in self.leaves.values() if twice and x.role is not Role.STATE)
            watched = {leaf.name: placed.tensors[leaf.name] for leaf in leaves}
            before = {
                name: _Before(layouts.fingerprint(x), x._version, x.grad_fn)
                for name, x in watched.items()
            }
            results, graph = self._call(placed.args)
            graph.refuse_a_crash()
            step = Step({name: to_array(x.detach().clone()) for name, x in results.items()})
            step.writes = [Write(name, "forward") for name in self._written(placed, before)]
            backward = BackwardPass(step, draw, results, placed.anchors, graph)
            if twice:
                # Compiled code uses the memory of what it saved, so it runs backward only once.
                backward.run_watching(watched, repeats=not self.is_compiled)
            else:
                backward.run()
        return step

    def _written(self, placed: Placed, before: dict[str, _Before]) -> Iterator[str]:
        """torch knows of a write by a new node in its graph, or else by the tensor's version."""
        for name, old in before.items():
            leaf, tensor = self.leaves[name], placed.tensors[name]
            if layouts.fingerprint(tensor) == old.numbers:
                continue
            if leaf.moves and leaf.role is Role.ARGUMENT:
                is_told = tensor.grad_fn is not old.node
            else:  # batch norm updates its statistics unannounced, but a record sees that
                is_told = tensor._version != old.version or (not leaf.moves and bool(self._replays))
            if not is_told:
                yield name

    def tangents(self, draw: Draw, tangents: Arrays) -> Arrays:
        if self.is_compiled:
            raise NotRun("compiled code has none")
        with self._inventory.placing(draw) as placed:
            if lacking := self._call(placed.args)[1].without_jvp():
                raise NotRun(f"{lacking[0]} has no jvp")
        try:
            return self._by_duals(draw, tangents)
        except RuntimeError as error:
            if "Nested forward mode" not in str(error):
                raise
        with self._inventory.placing(draw, attaches=False) as placed:

            def results(moved: dict[str, Tensor]) -> dict[str, Tensor]:
                return results_in(self._function(*self._inventory.filled(placed.tensors | moved)))

            primals = {name: placed.tensors[name] for name in tangents}
            seeds = {
                k: layouts.viewed(np.array(tangents[k])).to(x.device) for k, x in primals.items()
            }
            found = torch.func.jvp(results, (primals,), (seeds,))[1]
            return {name: to_array(x) for name, x in found.items()}

    def _by_duals(self, draw: Draw, tangents: Arrays) -> Arrays:
        """They suit more functions than `torch.func` does, but none with a forward mode inside."""
        with self._inventory.placing(draw, attaches=False) as placed, forward_ad.dual_level():
            tensors = dict(placed.tensors)
            for name, tangent in tangents.items():
                seed = layouts.viewed(np.array(tangent)).to(tensors[name].device)
                tensors[name] = forward_ad.make_dual(tensors[name], seed)
            results, _ = self._call(self._inventory.filled(tensors))
            found = {name: forward_ad.unpack_dual(x).tangent for name, x in results.items()}
            return {
                name: to_array(torch.zeros_like(results[name]) if x is None else x)
                for name, x in found.items()
            }

    def _recorded(self, draw: Draw, record: Record) -> tuple[dict[Value, str], Arrays]:
        """The leaves by their values in the record, and the results."""
        inventory, calls = self._inventory, Calls(record)
        portable = settings.in_portable_ops(inventory.device)
        with settings.eagerly(), portable, inventory.placing(draw) as placed:
            leaves = {calls.dispatch.contents.attached(x): k for k, x in placed.tensors.items()}
            with calls.recording():
                results = results_in(through_caller(self._eager, placed.args))
                calls.finish([*results.values()])
                with aside():
                    return leaves, {k: to_array(x.detach().clone()) for k, x in results.items()}

    def replay(self, draw: Draw) -> TorchReplay | None:
        key = *((x.shape, x.dtype) for x in draw.arrays.values()), *draw.layouts.items(), draw.seed
        if key in self._replays and self._replays[key].is_general:
            return self._replays[key]
        try:
            replay, values = self._new_replay(draw)
            if replay.is_opaque or not self._gives(replay, draw, values):
                return None
        except UsageError:
            raise
        except Exception:
            return None
        self._replays = dict([*self._replays.items()][1 - _MOST_REPLAYS :]) | {key: replay}
        return replay

    def _new_replay(self, draw: Draw) -> tuple[TorchReplay, Arrays]:
        record = Record("torch")
        record.guide = listener = CallListener(record)
        leaves, values = self._recorded(draw, record)
        record.guide = None
        if not self._replays:
            refuse_unless_it_fits({k: x.shape for k, x in draw.arrays.items()}, listener.size)
        return TorchReplay(record, listener, leaves, [*values], self._inventory.device), values

    def _gives(self, replay: TorchReplay, draw: Draw, values: Arrays) -> bool:
        """A kernel that writes through a pointer leaves no op in the record."""
        with settings.in_portable_ops(self._inventory.device):
            again = replay.run(draw.arrays, None, wide=False).values
        share = 4 * coarsest(values.values()).eps
        pairs = zip(again.values(), values.values(), strict=True)
        return all(is_close(x, y, share, nan_is_nan=True) for x, y in pairs)

    def record(self, draw: Draw) -> Record:
        leaves, _ = self._recorded(draw, record := Record("torch"))
        for value, name in leaves.items():
            value.name, value.unseen_op = name, ""
        record.arguments = [value for value in leaves if value.moves]
        return record

    def arguments(self, draw: Draw) -> tuple[Any, ...]:
        names = (leaf.name for leaf in self.leaves.values() if leaf.role is Role.ARGUMENT)
        tensors = {name: self._inventory.tensor(name, draw) for name in names}
        # A pickle would hold all the memory around a tensor.
        return self._inventory.filled(
            {k: x.clone() if x.is_contiguous() else x for k, x in tensors.items()}
        )


def _compiled(function: Callable[..., Any]) -> Any:
    """Around code of its own, so that what is compiled is not kept with the user's."""

    def call(*args: Any) -> Any:
        return function(*args)

    call.__code__ = call.__code__.replace()
    return torch.compile(call)
