"""What else there is to say of a culprit, and what to do about one that has no mend."""

import numpy as np

from gradharness.blame.culprit import Blame
from gradharness.blame.element import index_within
from gradharness.blame.nonfinite import Kind
from gradharness.blame.wording import format_of, operands_at
from gradharness.diagnosis.settings import GIBIBYTES, SECONDS
from gradharness.paths import shown_place
from gradharness.record.model import Op, Record, Value, is_inexact

IF_FINITE_AGAIN = (
    "Run this step without compilation and without gradient hooks, and watch it again."
)
IF_NOT_REPLAYED = "Pass the loss function and this batch to gradharness.diagnose, part by part."
IF_EXHAUSTED = f"Raise {SECONDS} or {GIBIBYTES}, or watch a smaller batch or model."
IF_OTHER_RANK = "Read the diagnosis of the rank where it began."
IF_DIVERGED = (
    "Lower the learning rate, warm it up, or clip the gradients. This line only overflows first."
)

_HUGE = 1e4
_OPS_BACK = 4
_IF_EMPTY = (
    "Take a sum, and divide it by the count or by 1 if that is 0; or skip such a batch. "
    "If no batch should be empty, look for a truncation or a mask that leaves nothing."
)
_IF_REJECTED = "An entry is differentiated even if it is dropped. Give it a harmless input."
# By the words of the edge, the first that it holds.
_BY_EDGE = {
    "a mean over no": _IF_EMPTY,
    "spread of a single": "Drop a last batch of one, or take the spread with a correction of 0.",
    "rounding erases": "Compute this part in float32, or widen that margin.",
    "infinite mask": "Look for a row that is masked whole, or an infinity that is multiplied by 0. "
    "Leave one entry of each row unmasked, or mask by the dtype's lowest finite number.",
    "masked entry": "An entry that was masked out is used. Look at the targets and at the mask.",
    "drops that": _IF_REJECTED,
    "cotangent of 0": _IF_REJECTED,
    "overflows float16": "Compute this op in float32 or bfloat16, or scale its input down.",
    "overflows": "Scale or bound its input, or keep to logarithms.",
    "outside its domain": "Correct the formula or the data. A clamp would hide the bug.",
}


def next_step(blame: Blame) -> str:
    value, op = blame.position.value, blame.op
    if op is None or (blame.origin and blame.origin.kind is Kind.INPUT):
        if value.is_received:
            return IF_OTHER_RANK
        if value.is_state:
            return "Look at what wrote it last: the initialisation, a checkpoint or an update."
        return "Look for this element in your data and its preparation, and repair or drop it."
    known = (text for words, text in _BY_EDGE.items() if words in blame.culprit.edge)
    return next(known, "Keep its input away from this point, by a margin that the dtype can hold.")


def remarks(blame: Blame, step: Record) -> str:
    """To follow the edge's own words."""
    found = [_erased_margin(blame)]
    if blame.culprit.edge.startswith("it overflows"):
        weights = [np.abs(x).max(initial=0) for x in step.arrays(step.arguments) if is_inexact(x)]
        if (largest := float(max(weights, default=0))) > _HUGE:
            found.append(f"weights have grown to {largest:.2g}")
    return "".join(f"; {remark}" for remark in found if remark)


def _erased_margin(blame: Blame) -> str | None:
    """A clamp or an added constant was meant to keep the input off the edge, and did not."""
    record, index = blame.record, blame.element.index
    values = list(blame.op.inputs) if blame.op and blame.op.formula else []
    for _ in range(_OPS_BACK):
        makers = [op for op in map(record.producers.get, values) if op and op.formula]
        for op in makers:
            if words := _does_nothing(record, op, index):
                place, dtype = shown_place(*op.site[:2]), format_of(record, op.outputs[0]).name
                return (
                    f"the {words} at {place} does nothing there, as rounding erases it in {dtype}"
                )
        values = [value for op in makers for value in op.inputs]
    return None


def _does_nothing(record: Record, op: Op, index: tuple[int, ...]) -> str | None:
    assert op.formula
    array = record.numbers[op.outputs[0]]
    if not is_inexact(array):
        return None
    result, numbers = float(array[index_within(index, array.shape)]), operands_at(record, op, index)
    fmt = format_of(record, op.outputs[0])
    for operand, number in zip(op.formula.operands, numbers, strict=True):
        if isinstance(operand, Value) and not operand.is_literal:
            continue
        if op.formula.name in ("clip", "maximum", "minimum"):
            if number != result == fmt.round(number):
                return f"clamp to {number:.9g}"
        elif op.formula.name in ("add", "sub") and number and number != result:
            others = [x for x in numbers if x != number]
            if others and abs(others[0]) == abs(result):
                return f"constant {number:.3g}"
    return None
