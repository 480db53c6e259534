"""A failed step, copied off the tape, so that it can be replayed after the run has moved on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gradharness.frameworks.torch.recorder.kernels import among, can_move, mapped
from gradharness.frameworks.torch.watcher import gauge
from gradharness.frameworks.torch.watcher.shards import Shards, is_distributed
from gradharness.frameworks.torch.watcher.stand_ins import Batch, FromLocal, into_vmap
from gradharness.frameworks.torch.watcher.tape import Faint, Source, TapedCall, calls_behind

_TESTS_BACK = 3  # calls between a mask and the tensor with a gradient that it tests


@dataclass(eq=False)
class Input:
    """A tensor that no call of the step made. The copy is on the host, to spare the device."""

    copy: Tensor
    device: torch.device
    moves: bool
    levels: Sequence[int] = ()  # of `vmap`, for its first axes
    name: str = ""
    is_state: bool = False
    unseen_op: str = ""

    def restored(self) -> Any:
        tensor: Any = self.copy.to(self.device).detach().requires_grad_(self.moves)
        for level in self.levels:
            tensor = into_vmap(tensor, 0, level)
        return tensor


class Snapshot:
    """Its calls hold an `Input` for each tensor, and so does the `kept` of their sources."""

    def __init__(
        self,
        roots: Any,
        names: Mapping[int, str],
        state: Mapping[int, str] = {},
        leaves: Sequence[Tensor] = (),
        shards: Shards | None = None,
        sample: Mapping[int, int] = {},
    ) -> None:
        """The roots are sources or tensors, in any lists. Under `vmap`, one sample is enough."""
        self._names, self._state, self._shards = names, state, shards
        self.sample = sample
        self._inputs: dict[int, Input] = {}
        self._copies: dict[TapedCall, TapedCall] = {}
        moving = _in_order(calls_behind(among(roots, Source)))
        # What all ranks gather together comes first, in an order that they share.
        for call in moving:
            for known in among((call.args, call.kwargs), (Tensor, Source)):
                if isinstance(tensor := getattr(known, "kept", known), Tensor):
                    self._input(tensor)
        for call in _in_order({*moving, *self._calls_without_a_gradient(roots, moving)}):
            self._copy(call)
        self.roots = self._frozen(roots)
        self.calls = [x for x in self._copies.values() if x.args is not None]
        own = [x for x in leaves if type(x) is torch.nn.Parameter and not shards]
        self._weights = [(x, self._input(x)) for x in own]
        self._inputs, self._copies = {}, {}

    @property
    def needs_every_rank(self) -> bool:
        return any(isinstance(getattr(x.func, "stand_in", None), FromLocal) for x in self.calls)

    @contextmanager
    def weights_as_they_were(self) -> Iterator[None]:
        """For calls that find them by themselves, as a checkpointed block does."""
        now = [weight.data for weight, _ in self._weights]
        try:
            for weight, then in self._weights:
                weight.data = then.copy.to(weight.device)
            yield
        finally:
            for (weight, _), data in zip(self._weights, now, strict=True):
                weight.data = data

    def _calls_without_a_gradient(self, roots: Any, moving: list[TapedCall]) -> set[TapedCall]:
        """Those behind a number that is not finite, a random draw, or a test."""
        taken = among([roots, *((x.args, x.kwargs) for x in moving)], Source)
        pending = [x.call for x in taken if not x.call.moves and _is_worth_a_replay(x)]
        found: set[TapedCall] = set()
        while pending:
            if (call := pending.pop()) not in found and call.args is not None:
                parts = _parts(call)
                if all(x is not None and self._is_at_hand(x) for x in parts):
                    found.add(call)
                    pending += [x.call for x in parts if isinstance(x, Source)]
        return found

    def _is_at_hand(self, known: Source | Tensor) -> bool:
        """Without any other rank."""
        if isinstance(known, Source):
            return not isinstance(getattr(known.call.func, "stand_in", None), FromLocal)
        is_freed = known.numel() and not gauge.numbers_of(known).numel()
        return id(known) in self._inputs or not (is_freed or is_distributed(known))

    def _copy(self, call: TapedCall) -> None:
        args, kwargs = self._frozen((call.args, call.kwargs))
        self._copies[call] = replace(call, args=args, kwargs=kwargs)

    def _frozen(self, things: Any) -> Any:
        def frozen(thing: Any) -> Any:
            thing = thing.resolved() if isinstance(thing, Faint) else thing
            if isinstance(thing, Tensor):
                return self._input(thing)
            lost = TapedCall(None, None, {}, thing.call.place)
            kept: Any = None if thing.kept is None else self._input(thing.kept)
            return Source(self._copies.get(thing.call, lost), thing.output, kept)

        return mapped(things, (Tensor, Source, Faint), frozen)

    def _input(self, tensor: Tensor) -> Input:
        if (key := id(tensor)) not in self._inputs:
            whole, levels = gauge.unbatched(self._shards.whole(tensor) if self._shards else tensor)
            chosen = tuple(self.sample.get(level, slice(None)) for level in levels)
            whole = whole.detach()[chosen] if chosen else whole.detach()
            found = self._inputs[key] = Input(
                whole.to("cpu", copy=True),
                whole.device,
                tensor.requires_grad and can_move(whole),
                [level for level in levels if level not in self.sample],
            )
            found.name = self._state.get(key) or self._names.get(key, "")
            found.is_state = key in self._state or isinstance(tensor, torch.nn.Parameter)
            found.unseen_op = "" if tensor.grad_fn is None else tensor.grad_fn.name()
        return self._inputs[key]


def input_bytes(roots: Any) -> int:
    calls = calls_behind(among(roots, Source))
    tensors = {id(x): x for call in calls for x in among((call.args, call.kwargs), Tensor)}
    return sum(x.numel() * x.itemsize for x in tensors.values())


def samples_of(thing: Any) -> list[Tensor]:
    if isinstance(thing, Batch):
        return [x for sample in thing.samples for x in samples_of(sample)]
    return [thing]


def _in_order(calls: set[TapedCall]) -> list[TapedCall]:
    return sorted(calls, key=lambda call: call.order)


def _parts(call: TapedCall) -> list[Any]:
    parts = among((call.args, call.kwargs), (Tensor, Source, Faint))
    return [x.resolved() if isinstance(x, Faint) else x for x in parts]


def _is_worth_a_replay(source: Source) -> bool:
    if (kept := source.kept) is None or source.call.random_state:
        return True
    if kept.dtype == torch.bool:
        return _tests_a_gradient(source.call, _TESTS_BACK)
    return can_move(kept) and not gauge.is_finite(kept)


def _tests_a_gradient(call: TapedCall, depth: int) -> bool:
    return depth > 0 and any(
        x.call.moves or _tests_a_gradient(x.call, depth - 1)
        if isinstance(x, Source)
        else x is not None and x.requires_grad
        for x in _parts(call)
    )
