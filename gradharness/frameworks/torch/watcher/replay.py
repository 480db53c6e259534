"""Running the calls of a snapshot again, under the recorder."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradharness.frameworks.torch.recorder.calls import Calls, aside
from gradharness.frameworks.torch.recorder.kernels import among, can_move, mapped, to_array
from gradharness.frameworks.torch.watcher import shards
from gradharness.frameworks.torch.watcher.places import site_of
from gradharness.frameworks.torch.watcher.snapshot import Input, Snapshot, samples_of
from gradharness.frameworks.torch.watcher.stand_ins import (
    Batch,
    Composite,
    CustomFunction,
    FromLocal,
    Received,
    ScriptFunction,
    into_vmap,
    out_of_vmap,
)
from gradharness.frameworks.torch.watcher.tape import Source, TapedCall
from gradharness.record.model import Record, Value
from gradharness.safe._wiring import torch_autograd


def record_of(snapshot: Snapshot, factor: float = 1) -> Record:
    """Its roots are the results, a seed or None for each, and the inputs whose gradients count.

    If those are None, every input's does that requires one. The seeds are divided by the factor.
    """
    results, seeds, wanted = snapshot.roots
    replay = _Replay(snapshot)
    record, recorder = replay.record, replay.recorder
    with torch.inference_mode(False), recorder.recording():
        for call in snapshot.calls:
            replay.make(call)
        losses, others = (
            [samples_of(replay.tensor(x))[0] for x in own] for own in (results, wanted or ())
        )
        replay.describe_inputs()
        recorder.finish([*losses, *others])
    moving = [x for x in record.inputs if x.moves]
    record.arguments = moving if wanted is None else record.results[len(losses) :]
    cotangents = {}
    for value, seed in zip(record.results, seeds, strict=False):
        array = record.numbers[value]
        own = torch.ones(array.shape) if seed is None else seed.copy
        cotangents[value] = to_array(own / factor).astype(array.dtype)
    return record.seeded(cotangents)


def gradient_of(outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Any]) -> Any:
    """Stands on the tape for `autograd.grad(..., create_graph=True)`."""
    return torch.autograd.grad(outputs, inputs, seeds, create_graph=True, allow_unused=True)


class _Lost(Exception):
    """A part of the step was released before it was copied."""


class _Replay:
    def __init__(self, snapshot: Snapshot) -> None:
        self.record = Record("torch", is_exact=True)
        self.recorder, self._sample = Calls(self.record), snapshot.sample
        self._results: dict[TapedCall, list[Any]] = {}
        self._tensors: dict[Input, Any] = {}

    def _value_of(self, tensor: Tensor) -> Value:
        with aside():
            return self.recorder.dispatch.contents.attached(tensor)

    def describe_inputs(self) -> None:
        for given, tensor in self._tensors.items():
            for value in map(self._value_of, samples_of(tensor)):
                value.name, value.is_state = given.name, given.is_state
                value.unseen_op = given.unseen_op

    def tensor(self, known: Source | Input) -> Any:
        if isinstance(known, Input):
            if known not in self._tensors:
                with aside():
                    self._tensors[known] = known.restored()
            return self._tensors[known]
        kept: Any = known.kept
        if known.call in self._results:
            again = self._results[known.call][known.output]
            if kept is None or _is_alike(again, kept):
                return again
        if kept is None:
            raise _Lost("a part of its history was already released")
        return self.tensor(kept)

    def make(self, call: TapedCall) -> None:
        """One without a gradient may fail, since its result was kept."""
        with suppress(_Lost if call.moves else Exception):
            args, kwargs = mapped((call.args, call.kwargs), (Source, Input), self.tensor)
            self.recorder.dispatch.known_site = site_of(call.place)
            with call.circumstances.restored():
                if call.func is into_vmap and args[2] in self._sample:
                    self._results[call] = [args[0].select(args[1], self._sample[args[2]])]
                elif call.func in (into_vmap, out_of_vmap):
                    self._results[call] = [call.func(*args)]
                else:
                    self._results[call] = _by_sample(partial(self._run, call), args, kwargs)

    def _run(self, call: TapedCall, args: Any, kwargs: dict[str, Any]) -> Any:
        func, recorder = call.func, self.recorder
        if call.writes:
            func(changed := args[0].clone(), *args[1:], **kwargs)
            return changed
        if getattr(func, "__name__", "") == "_make_dual":
            return self._moving(args[0])
        if isinstance(func, ScriptFunction):
            with torch._C.DisableTorchFunction():
                return recorder.whole(func, func.name, args, kwargs)
        if isinstance(func, Composite):
            self.record.is_exact = False
            return func.op_by_op(recorder.dispatch, *args)
        if isinstance(func, CustomFunction):
            return self._custom(func, args, kwargs)
        return func(*args, **kwargs)

    def _moving(self, tensor: Tensor) -> Tensor:
        """What fails in forward mode fails in reverse mode too, at the same op."""
        with aside():
            return tensor if tensor.requires_grad else tensor.clone().requires_grad_()

    def _custom(self, func: CustomFunction, args: Any, kwargs: dict[str, Any]) -> Any:
        if isinstance(func.stand_in, Received):
            return [self._received(x, among(args, Tensor)) for x in func.stand_in.results]
        if isinstance(func.stand_in, FromLocal):
            self.record.is_exact = False
            with aside():
                others, join = shards.rest_of(args[0], func.stand_in.spec)
            self._value_of(others).is_received = True
            return self._as_one_op(join, "from_local", args[0], others)
        if func.stand_in:
            return func.stand_in(*args, **kwargs)
        if func.kind is torch_autograd.SafeOp:
            return torch_autograd.call(args[0], args[1:])
        # It may write to an input, which other calls have yet to read.
        return func.kind.apply(
            *(mapped(args, Tensor, Tensor.clone) if func.writes else args), **kwargs
        )

    def _received(self, kept: Tensor, sent: list[Tensor]) -> Tensor:
        if not can_move(kept):
            return kept
        self._value_of(kept).is_received = True
        return self._as_one_op(shards.exchange, "collective", kept, *filter(can_move, sent))

    def _as_one_op(self, function: Callable[..., Tensor], name: str, *args: Tensor) -> Tensor:
        with torch._C.DisableTorchFunction():
            result: Tensor = self.recorder.whole(function, name, args, {})
        return result


def _by_sample(run: Callable[[Any, Any], Any], args: Any, kwargs: Any) -> list[Any]:
    if not (batches := among((args, kwargs), Batch)):
        return among(run(args, kwargs), Tensor)
    outermost = min(batches, key=lambda batch: batch.level)
    rows = []
    for index in range(len(outermost.samples)):

        def sample(batch: Batch, index: int = index) -> Any:
            return batch.samples[index] if batch.level == outermost.level else batch

        rows.append(_by_sample(run, *mapped((args, kwargs), Batch, sample)))
    return [Batch(outermost.level, list(column)) for column in zip(*rows, strict=True)]


def _is_alike(again: Any, kept: Input) -> bool:
    """The inputs of a call without a gradient may have been overwritten since."""
    if isinstance(again, Batch) or again.shape != kept.copy.shape:
        return False
    with aside():
        own, then = again.detach().to_dense().cpu(), kept.copy.to_dense()
        if can_move(then) and not then.isfinite().all():
            return bool(torch.equal(own.isfinite(), then.isfinite()))
        return bool(torch.equal(own, then))
