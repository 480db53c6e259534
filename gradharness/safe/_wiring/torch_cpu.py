"""Runs a program on large plain CPU tensors, faster than `torch_steps` and to the same effect.

A step runs only when another asks for it, so a branch that no entry takes costs nothing.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gradharness.safe._graph.node import CONDITIONS, REDUCTIONS
from gradharness.safe._graph.schedule import Schedule, ScheduledOp
from gradharness.safe._wiring.torch_cpu_kernels import PRIMITIVES, WITHOUT_OUT
from gradharness.safe._wiring.torch_cpu_ranges import (
    Buffer,
    common_value,
    deciding_operand,
    known_result,
)
from gradharness.safe._wiring.torch_steps import broadcast_shape

# Below this many numbers, the count of calls matters more than their speed.
_WORTHWHILE = 2048
_SHORT = 8  # entries of a vector

_ALONG_VECTORS = REDUCTIONS | {"position"}


def applies(inputs: Sequence[Tensor]) -> bool:
    sizes = [x.numel() for x in inputs]
    return (
        max(sizes) >= _WORTHWHILE
        and min(sizes) > 0
        and all(x.is_cpu and is_plain(x) for x in inputs)
    )


def is_plain(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
        and not torch._is_functional_tensor(tensor)
    )


def run(plan: Schedule, inputs: Sequence[Tensor], shape: Sequence[int]) -> list[Tensor]:
    vectors = [inputs[s.detail] for s in plan.steps.values() if s.op == "input" and s.is_vector]
    lie_in_rows = any(vector.stride(-1) == 1 for vector in vectors)
    if not lie_in_rows or len(shape) == 1 or not 1 < shape[-1] <= _SHORT:
        return _Run(plan, inputs, shape, _without_gaps).outputs()
    return [_row_by_row(y) for y in _Run(plan, inputs, shape, _entry_by_entry).outputs()]


def _without_gaps(x: Tensor) -> Tensor:
    """Kernels are vectorised only over neighbours in memory, which entries of matrices are not."""
    return x.clone() if min(x.stride(), default=1) > 1 else x


def _entry_by_entry(x: Tensor) -> Tensor:
    """All first entries, then all second ones, so that the inner loops run over the batch."""
    return torch.stack(x.unbind(-1)).movedim(0, -1) if x.dim() and x.shape[-1] > 1 else x


def _row_by_row(y: Tensor) -> Tensor:
    # For so few columns, this is quicker than `contiguous`.
    return y if y.is_contiguous() else torch.stack(y.unbind(-1), -1)


class _Run:
    def __init__(
        self,
        plan: Schedule,
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        laid_out: Callable[[Tensor], Tensor],
    ) -> None:
        self._plan, self._inputs, self._shape, self._laid_out = plan, inputs, shape, laid_out
        self._values: dict[int, Buffer] = {}
        self._readers = Counter(i for step in plan.steps.values() for i in step.operands)
        self._readers.update(plan.outputs)
        self._spare: list[Tensor] = []  # memory that was written before is both mapped and cached

    def outputs(self) -> list[Tensor]:
        wanted = self._plan.outputs[::-1]
        while wanted:  # programs are too deep to recurse
            place = wanted[-1]
            if place in self._values:
                wanted.pop()
            elif (missing := self._missing_operand(self._plan.steps[place])) is not None:
                wanted.append(missing)
            else:
                self._take(place)
        return [self._values[place].tensor for place in self._plan.outputs]

    def _missing_operand(self, step: ScheduledOp) -> int | None:
        passed_on = self._passed_on(step)
        needed = step.operands if passed_on is None else (passed_on,)
        return next((i for i in needed if i not in self._values), None)

    def _passed_on(self, step: ScheduledOp) -> int | None:
        """The one operand that matters, if the step has a condition that never varies."""
        first = self._values.get(step.operands[0]) if step.operands else None
        index = None if first is None else deciding_operand(step.op, first)
        return None if index is None else step.operands[index]

    def _take(self, place: int) -> None:
        step = self._plan.steps[place]
        if (value := self._known(step)) is not None:
            value.holders += 1
            self._release(step.operands)
        else:
            operands = [self._values[i].tensor for i in step.operands]
            self._release(step.operands)  # first, so that the result may overwrite one
            value = self._computed(step, operands)
            value.holders += 1
        self._values[place] = value

    def _known(self, step: ScheduledOp) -> Buffer | None:
        if step.op == "input":
            return Buffer(self._laid_out(self._inputs[step.detail]))
        if step.op == "constant":
            return self._number(step.detail)
        if step.op == "spread":  # whatever needs all the entries spreads them itself
            return self._values[step.operands[0]]
        if (passed_on := self._passed_on(step)) is not None:
            return self._values[passed_on]
        found = known_result(step.op, [self._values[i] for i in step.operands])
        return self._number(found) if isinstance(found, float) else found

    def _number(self, number: float) -> Buffer:
        return Buffer(self._inputs[0].new_full((), number))

    def _computed(self, step: ScheduledOp, operands: list[Tensor]) -> Buffer:
        kernel = PRIMITIVES[step.op]
        if step.op in _ALONG_VECTORS and self._plan.steps[step.operands[0]].is_vector:
            operands = [x.expand(*x.shape[:-1], self._shape[-1]) for x in operands]
        if step.op in WITHOUT_OUT:
            return Buffer(kernel(*operands), is_scratch=True)
        result = kernel(*operands, out=self._memory_for(operands))
        if step.op in CONDITIONS and (truth := common_value(result)) is not None:
            self._spare.append(result)
            return self._number(truth)
        return Buffer(result, is_scratch=True)

    def _release(self, operands: Sequence[int]) -> None:
        """One step that reads them is done. Where that was the last, they are let go."""
        pending = list(operands)
        while pending:
            place = pending.pop()
            self._readers[place] -= 1
            if self._readers[place]:
                continue
            if (value := self._values.pop(place, None)) is None:  # it never ran, and never will
                pending += self._plan.steps[place].operands
                continue
            value.holders -= 1
            if value.is_scratch and not value.holders and value.number is None:
                self._spare.append(value.tensor)

    def _memory_for(self, operands: Sequence[Tensor]) -> Tensor:
        size = broadcast_shape(operands)
        for index in reversed(range(len(self._spare))):
            if self._spare[index].shape == size:
                return self._spare.pop(index)
        like = next((x for x in operands if x.shape == size), None)
        return self._inputs[0].new_empty(size) if like is None else torch.empty_like(like)
