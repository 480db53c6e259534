"""Running the calls on a tape again, under the recorder."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from gradharness.frameworks.torch.recorder.calls import Calls
from gradharness.frameworks.torch.recorder.kernels import among, mapped, to_array
from gradharness.frameworks.torch.watcher.following import Composite, CustomFunction, ScriptFunction
from gradharness.frameworks.torch.watcher.tape import Source, TapedCall, calls_behind
from gradharness.record.model import Record
from gradharness.safe._wiring import torch_autograd

Known: TypeAlias = Source | Tensor


def record_of(
    seeds: Sequence[tuple[Known, Tensor]],
    wanted: Sequence[Known] | None,
    named: Sequence[tuple[str, Tensor]] = (),
) -> Record:
    """By default the gradient of every input that requires one is wanted."""
    record, sources = Record("torch"), [*(source for source, _ in seeds), *(wanted or ())]
    recorder = Calls(record)
    with torch.inference_mode(False), recorder.recording():
        results = _replayed(recorder, sources)
        recorder.finish([_tensor_of(results, x) for x in (*sources, *(x for _, x in named))])
    for (name, _), value in zip(named, record.results[len(sources) :], strict=True):
        value.name = name
    losses, others = record.results[: len(seeds)], record.results[len(seeds) : len(sources)]
    record.arguments = [x for x in record.inputs if x.moves] if wanted is None else others
    pairs = zip(losses, seeds, strict=True)
    return record.seeded(
        {x: to_array(seed).astype(record.numbers[x].dtype) for x, (_, seed) in pairs}
    )


def _tensor_of(results: Mapping[TapedCall, list[Tensor]], known: Known) -> Tensor:
    if not isinstance(known, Source):
        return known
    is_lost = known.call not in results and known.kept is not None
    return known.kept if is_lost else results[known.call][known.output]


def _replayed(recorder: Calls, sources: Sequence[Known]) -> dict[TapedCall, list[Tensor]]:
    results: dict[TapedCall, list[Tensor]] = {}
    for call in calls_behind(sources):
        earlier = among((call.args, call.kwargs), Source)
        if call.args is not None and all(x.call in results or x.kept is not None for x in earlier):
            args, kwargs = mapped(
                (call.args, call.kwargs), Source, lambda x: _tensor_of(results, x)
            )
            with call.circumstances.restored():
                recorder.dispatch.known_site = call.site
                results[call] = among(_run(recorder, call, args, kwargs), Tensor)
    return results


def _run(recorder: Calls, call: TapedCall, args: Any, kwargs: dict[str, Any]) -> Any:
    func = call.func
    if call.writes:
        func(changed := args[0].clone(), *args[1:], **kwargs)
        return changed
    if isinstance(func, ScriptFunction):
        with torch._C.DisableTorchFunction():
            return recorder.whole(func, func.name, args, kwargs)
    if isinstance(func, Composite):
        recorder.dispatch.known_site = None
        return func.op_by_op(recorder.dispatch, *args)
    if isinstance(func, CustomFunction):
        if func.kind is torch_autograd.SafeOp:
            return torch_autograd.call(args[0], args[1:])
        # It may write to an input, which other calls have yet to read.
        args = mapped(args, Tensor, Tensor.clone) if func.writes else args
    return func(*args, **kwargs)


def gradient_of(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], unused: Any
) -> Any:
    """Stands on the tape for `autograd.grad(..., create_graph=True)`."""
    return torch.autograd.grad(outputs, inputs, seeds, create_graph=True, **unused)
