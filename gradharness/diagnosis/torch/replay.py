"""From the calls on a tape to a record, by running them again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gradharness.diagnosis.record import UNSEEN, Array, Op, Record, Value, leading_to
from gradharness.diagnosis.torch import naming
from gradharness.diagnosis.torch.following import Composite, CustomFunction, following
from gradharness.diagnosis.torch.kernels import TorchKernel, to_array, to_tensor
from gradharness.diagnosis.torch.tape import (
    Call,
    Source,
    Tape,
    among,
    calls_behind,
    mapped,
    random_state,
)
from gradharness.safe._wiring.torch_autograd import SafeOp

Known: TypeAlias = Source | Tensor


def record_of(seeds: Sequence[tuple[Known, Tensor]], wanted: Sequence[Known] | None) -> Record:
    """By default every input that requires a gradient is wanted."""
    replay = _Replay()
    record = replay.record
    replay.run([source for source, _ in seeds])
    for source, seed in seeds:
        value = replay.value_of(source)
        record.seeds[value] = to_array(seed).astype(record.numbers[value].dtype)
    if wanted is None:
        record.wanted = [x for x in record.numbers if x.moves and x not in record.producers]
    else:
        replay.run(wanted)
        record.wanted = [*map(replay.value_of, wanted)]
    return record.pruned()


def _set_random_state(state: list[Tensor]) -> None:
    torch.set_rng_state(state[0])
    if state[1:]:
        torch.cuda.set_rng_state(state[1])


@contextmanager
def _as_it_ran(call: Call) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(call.grad_enabled))
        device, dtype = call.autocast or ("cuda" if torch.cuda.is_initialized() else "cpu", None)
        stack.enter_context(torch.autocast(device, dtype, enabled=dtype is not None))
        if call.random_state:
            stack.callback(_set_random_state, random_state())
            _set_random_state(call.random_state)
        yield


class _Replay:
    def __init__(self) -> None:
        self.record = Record("torch")
        self._outputs: dict[Call, Sequence[Value]] = {}
        self._inputs: dict[int, tuple[Value, Tensor]] = {}  # each is kept, so that its id is too
        self._devices: dict[Value, Any] = {}

    def value_of(self, known: Known) -> Value:
        if isinstance(known, Source):
            is_lost = known.call not in self._outputs and known.kept is not None
            return self.value_of(known.kept) if is_lost else self._outputs[known.call][known.output]
        if id(known) not in self._inputs:
            label = "" if known.grad_fn is None else f"{UNSEEN} {known.grad_fn.name()}"
            array = np.array(to_array(known), order="K")
            value = self.record.add_input(array, moves=known.requires_grad, label=label)
            self._inputs[id(known)], self._devices[value] = (value, known), known.device
        return self._inputs[id(known)][0]

    def run(self, sources: Sequence[Known]) -> None:
        for call in calls_behind(sources):
            earlier = among((call.args, call.kwargs), Source)
            has_inputs = all(x.call in self._outputs or x.kept is not None for x in earlier)
            if call not in self._outputs and call.args is not None and has_inputs:
                args, kwargs = mapped((call.args, call.kwargs), (Source, Tensor), self.value_of)
                self._outputs[call] = self._add(call, args, kwargs)

    def _add(self, call: Call, args: Any, kwargs: dict[str, Any]) -> Sequence[Value]:
        func = call.func
        if isinstance(func, Composite):
            return self._inline(call, func.op_by_op, args)
        if func is gradient_of:
            return self._add_gradient(*args[:3])
        name, is_custom = getattr(func, "__name__", ""), isinstance(func, CustomFunction)
        if is_custom and func.kind.__name__ == "CheckpointFunction":
            return self._inline(call, args[0], args[2:])
        if is_custom:
            is_custom = func.kind is not SafeOp
            name = func.kind.__name__ if is_custom else args[0].name
        inputs = list(dict.fromkeys(among((args, kwargs), Value)))

        def function(*tensors: Tensor) -> Any:
            given = dict(zip(inputs, tensors, strict=True))
            own, keywords = mapped((args, kwargs), Value, given.__getitem__)
            own = (own[0].clone(), *own[1:]) if call.writes else own
            # The layout that a view needs may be lost, and a custom forward may write.
            plain = Tensor.reshape if func is Tensor.view and not among(own, torch.dtype) else func
            own = mapped(own, Tensor, Tensor.clone) if is_custom else own
            with _as_it_ran(call):
                result = plain(*own, **keywords)
            return own[0] if call.writes else result

        op = Op(
            name if is_custom else naming.op_name(name),
            call.site,
            self._kernel(function, inputs),
            inputs,
        )
        op.inside = partial(_inside_custom, op.kernel) if is_custom else None
        if isinstance(func, CustomFunction):
            op.formula = None if is_custom else naming.formula_of(name, args[1:], {})
        else:
            op.formula = naming.formula_of(name, args, kwargs)
            op.spell = lambda names: naming.spelled(
                func, args, kwargs, dict(zip(inputs, names, strict=True))
            )
        return self._append(op)

    def _kernel(self, function: Callable[..., Any], inputs: Sequence[Value]) -> TorchKernel:
        return TorchKernel(function, [x.moves for x in inputs], [self._devices[x] for x in inputs])

    def _append(self, op: Op) -> Sequence[Value]:
        assert isinstance(op.kernel, TorchKernel)
        results = op.kernel.outputs(op.kernel.tensors(self.record.arrays(op.inputs)))
        moves = [result.requires_grad for result in results]
        outputs = self.record.add(op, [*map(to_array, results)], moves)
        self._devices |= {value: x.device for value, x in zip(outputs, results, strict=True)}
        return outputs

    def _inline(self, call: Call, function: Callable[..., Any], args: Any) -> Sequence[Value]:
        """A call that is made of others, such as a compiled graph."""

        def tensor_of(value: Value) -> Tensor:
            tensor = to_tensor(self.record.numbers[value], self._devices[value])
            tensor = tensor.requires_grad_().clone() if value.moves else tensor
            self._inputs[id(tensor)] = value, tensor
            return tensor

        with torch.enable_grad():
            tensors, tape = mapped(args, Value, tensor_of), Tape()
        with _as_it_ran(call), following(tape):
            results = among(function(*tensors), Tensor)
        sources = [*map(tape.source_of, results)]
        self.run(sources)
        return [*map(self.value_of, sources)]

    def _add_gradient(
        self, outputs: Sequence[Value], inputs: Sequence[Value], seeds: Sequence[Value]
    ) -> Sequence[Value]:
        """A gradient that enters the loss, as an op for the backward of each op."""
        cotangents = dict(zip(outputs, seeds, strict=True))
        for op in reversed(leading_to(self.record.ops, outputs)):
            given = [cotangents.get(value) for value in op.outputs]
            moving = [value for value in op.inputs if value.moves]
            if not any(given) or not moving:
                continue
            own = [*op.inputs, *filter(None, given)]
            backward = partial(_backward, op, [seed is not None for seed in given])
            step = Op(op.name, op.site, self._kernel(backward, own), own, note="in its derivative")
            for value, share in zip(moving, self._append(step), strict=True):
                if value in cotangents:
                    pair = [cotangents[value], share]
                    (share,) = self._append(Op("add", op.site, self._kernel(torch.add, pair), pair))
                cotangents[value] = share
        return [cotangents[value] for value in inputs if value in cotangents]


def _inside_custom(
    kernel: Any, inputs: Sequence[Array], cotangents: Sequence[Array | None]
) -> Record:
    tape, tensors = Tape(), kernel.tensors(inputs)
    if cotangents:
        outputs = kernel.outputs(tensors)
        pairs = zip(outputs, cotangents, strict=True)
        seeds = [torch.zeros_like(y) if x is None else to_tensor(x, y.device) for y, x in pairs]
        node = next(y.grad_fn for y in outputs if y.grad_fn)
        with torch.no_grad(), following(tape):
            results = among(node.apply(*seeds), Tensor)
    else:
        with following(tape, enters_custom=True):
            results = kernel.outputs(tensors)
    return record_of([(tape.source_of(x), torch.ones_like(x)) for x in results], [])


def _backward(op: Op, is_given: list[bool], *tensors: Tensor) -> list[Tensor]:
    assert isinstance(op.kernel, TorchKernel)
    inputs, rest = tensors[: len(op.inputs)], iter(tensors[len(op.inputs) :])
    shares = op.kernel.gradients(inputs, [next(rest) if own else None for own in is_given], True)
    return [
        torch.zeros_like(x) if share is None else share
        for x, share, value in zip(inputs, shares, op.inputs, strict=True)
        if value.moves
    ]


def gradient_of(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], run: Any
) -> Any:
    """Stands on the tape for `autograd.grad(..., create_graph=True)`, which `run` does."""
    return run()
