"""Where the infinity or NaN that reaches the loss or a gradient is born.

One entry is followed backwards. At each op, experiments show which entry of its inputs is to blame,
so no op needs a rule, and a mask or a NaN that is dropped on the way is never met.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from gradharness.diagnosis.record import Array, Op, Record, Value, nonfinite, shares_of

_ORDINARY = 0.5
_TAKE_LOGITS = (
    *("softmax", "log_softmax", "logsumexp", "logaddexp", "logcumsumexp", "exp", "cross_entropy"),
    *("scaled_dot_product_attention", "multi_head_attention", "dot_product_attention"),
)
_FILL = ("where", "full", "full_like", "new_full", "fill", "fill_diagonal", "setitem", "pad")
_PASS_ON = (*_FILL, "neg", "sum", "mean", "add", "sub", "mul", "divide")


class Kind(Enum):
    VALUE = auto()  # the op's result, from finite inputs
    MASK = auto()  # the op's result or gradient, from an infinity that was meant as a mask
    GRADIENT = auto()  # the op's gradient, from finite inputs and cotangents
    INPUT = auto()  # an input of the step, which the op is the first to take


@dataclass(frozen=True)
class Entry:
    value: Value
    index: int  # flat


@dataclass(frozen=True)
class Birth:
    kind: Kind
    op: Op | None  # None if the loss is itself an input
    entry: Entry  # a result of the op for VALUE; else a result or an input
    is_dropped: bool = False  # the loss is finite, and only a gradient is not


def find_birth(record: Record) -> Birth | None:
    for value in record.seeds:
        if record.numbers[value].size == 1 and nonfinite(record.numbers[value]).size:
            return _follow_value(record, Entry(value, 0), None)
    for value in record.wanted:
        if (indices := nonfinite(record.cotangents.get(value))).size:
            return _follow_cotangent(record, Entry(value, int(indices[0])))
    return None


def birth_inside(record: Record, birth: Birth) -> tuple[Record, Birth] | None:
    """Within the forward or the backward that a user wrote for an op."""
    op = birth.op
    if op is None or op.inside is None or birth.kind not in (Kind.VALUE, Kind.GRADIENT):
        return None
    cotangents = [*map(record.cotangents.get, op.outputs)] if birth.kind is Kind.GRADIENT else []
    inner = op.inside(record.arrays(op.inputs), cotangents)
    for value in inner.seeds:
        for index in nonfinite(inner.numbers[value])[:1]:
            found = _follow_value(inner, Entry(value, int(index)), None)
            if found.op and found.op.site.file and found.kind is Kind.VALUE:
                found.op.note = f"in the {'gradient' if cotangents else 'value'} of {op.name}"
                return inner, found
    return None


def _cause(
    arrays: Sequence[Array | None], fails: Callable[[list[Array]], bool]
) -> tuple[int, int] | None:
    """The array and the index of a non-finite entry that the failure needs, if there is one."""
    bad = [nonfinite(array) for array in arrays]
    owners = np.repeat(np.arange(len(bad)), [len(indices) for indices in bad])
    if not owners.size:
        return None
    indices = np.concatenate(bad)

    def fails_with_first(count: int) -> bool:
        cleaned = list(arrays)
        for k in np.unique(owners[count:]):
            cleaned[k] = copy = np.array(arrays[k])
            copy.flat[indices[count:][owners[count:] == k]] = _ORDINARY
        return fails(cleaned)

    if fails_with_first(0):
        return None
    last = bisect_left(range(len(indices)), True, lo=1, key=fails_with_first) - 1
    return int(owners[last]), int(indices[last])


def _is_bad(array: Array | None, index: int) -> bool:
    return array is not None and not np.isfinite(array.flat[index])


def _cause_of_value(record: Record, op: Op, entry: Entry) -> Entry | None:
    output = list(op.outputs).index(entry.value)

    def fails(inputs: list[Array]) -> bool:
        return _is_bad(op.kernel.run(inputs)[output], entry.index)

    cause = _cause(record.arrays(op.inputs), fails)
    return cause and Entry(op.inputs[cause[0]], cause[1])


def _follow_value(record: Record, entry: Entry, reader: Birth | None) -> Birth:
    """`reader` is the op whose gradient took the entry in, if it did not reach the loss."""
    trail: list[tuple[Op, Entry]] = []
    origin: Entry | None = entry
    while origin and (op := record.producers.get(origin.value)):
        trail.append((op, origin))
        origin = _cause_of_value(record, op, origin)
    first = origin or trail[-1][1]
    number = record.numbers[first.value].flat[first.index]
    is_written = first.value.is_literal if origin else trail[-1][0].name in _FILL
    values = [first.value, *(own.value for _, own in trail)]
    takers = (op.name for value in values for op in record.consumers[value])
    is_logit = number == -np.inf and any(name in _TAKE_LOGITS for name in takers)
    if np.isinf(number) and (is_written or is_logit) and (trail or reader):
        return _misuse_of_mask(record, trail, reader)
    if origin and not (origin.value.is_literal and trail):
        # Past the ops that only load or slice the data.
        while len(trail) > 1 and not trail[-1][1].value.moves:
            origin = trail.pop()[1]
        return Birth(Kind.INPUT, trail[-1][0] if trail else reader.op if reader else None, origin)
    # A NaN that is written in the code belongs to the first op that puts it among other numbers.
    own = next((step for step in trail[::-1] if not step[1].value.is_literal), trail[0])
    return Birth(Kind.VALUE, *own, is_dropped=reader is not None)


def _misuse_of_mask(record: Record, trail: list[tuple[Op, Entry]], reader: Birth | None) -> Birth:
    """The op that first makes a NaN of it; else the last that does more than pass it on."""
    for op, entry in reversed(trail):
        if np.isnan(record.numbers[entry.value].flat[entry.index]):
            return Birth(Kind.MASK, op, entry, is_dropped=reader is not None)
    if reader:
        return replace(reader, kind=Kind.MASK)
    written = next((step for step in trail[::-1] if not step[1].value.is_literal), trail[0])
    return Birth(Kind.MASK, *next((s for s in trail if s[0].name not in _PASS_ON), written))


def _follow_cotangent(record: Record, entry: Entry) -> Birth:
    while isinstance(found := _cause_of_cotangent(record, entry), Entry):
        entry = found
    return found


def _cause_of_cotangent(record: Record, entry: Entry) -> Birth | Entry:
    """Or the entry of a later value, whose cotangent is to blame."""
    op = _largest_contributor(record, entry)
    if op is None:
        return Birth(Kind.INPUT, record.producers.get(entry.value), entry)  # the seed itself
    places = [k for k, value in enumerate(op.inputs) if value is entry.value]

    def fails(inputs: Sequence[Array], cotangents: Sequence[Array | None]) -> bool:
        shares = op.kernel.pull(inputs, cotangents)
        return any(_is_bad(shares[k], entry.index) for k in places)

    inputs, cotangents = record.arrays(op.inputs), [*map(record.cotangents.get, op.outputs)]
    own = Birth(Kind.GRADIENT, op, entry)
    if not fails(inputs, cotangents):  # the sum of the shares overflows
        return own
    if cause := _cause(cotangents, lambda cleaned: fails(inputs, cleaned)):
        return Entry(op.outputs[cause[0]], cause[1])
    tame = [x if x is None else np.where(np.isfinite(x), x, np.ones_like(x)) for x in cotangents]
    if cause := _cause(inputs, lambda cleaned: fails(cleaned, tame)):
        return _follow_value(record, Entry(op.inputs[cause[0]], cause[1]), own)
    return own


def _largest_contributor(record: Record, entry: Entry) -> Op | None:
    sizes = {
        op: np.nan_to_num(float(abs(share.flat[entry.index])), nan=np.inf, posinf=np.inf)
        for op in record.consumers[entry.value]
        for value, share in shares_of(op, record.numbers, record.cotangents)
        if value is entry.value
    }
    return max(sizes, key=sizes.__getitem__, default=None)
