"""Where the infinity or NaN that reaches the loss or a gradient arises.

One entry is followed backwards. At each op, experiments show which entry of its inputs is to blame,
so no op needs a rule, and a mask or a NaN that is dropped on the way is never met.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from gradharness.blame.model import Position
from gradharness.floats import FORMATS
from gradharness.record.model import Array, Op, Record, is_inexact, nonfinite, shares_of

_ORDINARY = 0.5
_OTHER_ROUNDINGS = 24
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
class Origin:
    kind: Kind
    op: Op | None  # None if the loss is itself an input
    position: Position  # a result of the op for VALUE; else a result or an input
    is_dropped: bool = False  # the loss is finite, and only a gradient is not


def find_origin(
    record: Record, result: Position | None = None, in_gradients: bool = True
) -> Origin | None:
    """By default the loss is whatever single number has a seed, or a NaN among several."""
    seeded = dict(zip(record.seeds, record.arrays(record.seeds), strict=True))
    losses = [Position(value, 0) for value, x in seeded.items() if x.size == 1]
    losses += [
        Position(k, int(np.isnan(x).argmax())) for k, x in seeded.items() if np.isnan(x).any()
    ]
    for loss in [result] if result else losses:
        if loss.entry in nonfinite(record.numbers[loss.value]):
            return _follow_value(record, loss, None)
    for value in record.arguments if in_gradients else ():
        if (indices := nonfinite(record.cotangents.get(value))).size:
            return _follow_cotangent(record, Position(value, int(indices[0])))
    return None


def with_rounding(
    record: Record, find: Callable[[Record], Origin | None]
) -> tuple[Record, Origin] | None:
    """A compiler rounds in its own way, so a replay may need to move the weights by an ULP."""
    draw = np.random.RandomState(0)
    weights = {value: record.numbers[value] for value in record.arguments}
    weights = {value: x for value, x in weights.items() if x.dtype.name in FORMATS}
    for attempt in range(_OTHER_ROUNDINGS + 1):
        moved = {
            value: np.asarray(x + np.spacing(x) * draw.randint(-1, 2, x.shape) * (x != 0), x.dtype)
            for value, x in weights.items()
            if attempt and value not in record.producers
        }
        if origin := find(version := record.with_inputs(moved)):
            return version, origin
    return None


def origin_inside(record: Record, origin: Origin) -> tuple[Record, Origin] | None:
    """Within the forward or the backward that a user wrote for an op."""
    op = origin.op
    if not (op and op.custom and op.custom.inside) or origin.kind not in (
        Kind.VALUE,
        Kind.GRADIENT,
    ):
        return None
    cotangents = [*map(record.cotangents.get, op.outputs)] if origin.kind is Kind.GRADIENT else []
    inner = op.custom.inside(record.arrays(op.inputs), cotangents)
    for value in inner.results:
        for index in nonfinite(inner.numbers[value])[:1]:
            found = _follow_value(inner, Position(value, int(index)), None)
            if found.op and found.op.site.file and found.kind is Kind.VALUE:
                found.op.note = (
                    f"in {op.name}.{op.custom.reverse.name if cotangents else 'forward'}"
                )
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


def _cause_of_value(record: Record, op: Op, position: Position) -> Position | None:
    output = list(op.outputs).index(position.value)

    def fails(inputs: list[Array]) -> bool:
        return _is_bad(op.kernel.run(inputs)[output], position.entry)

    cause = _cause(record.arrays(op.inputs), fails)
    return cause and Position(op.inputs[cause[0]], cause[1])


def _follow_value(record: Record, position: Position, reader: Origin | None) -> Origin:
    """`reader` is the op whose gradient took the entry in, if it did not reach the loss."""
    trail: list[tuple[Op, Position]] = []
    source: Position | None = position
    while source and (op := record.producers.get(source.value)):
        trail.append((op, source))
        cause = _cause_of_value(record, op, source)
        is_filled = op.name in _FILL and (cause is None or not cause.value.moves)
        source = (_nan_that_was_tested(record, op) if is_filled else None) or cause
    first = source or trail[-1][1]
    number = record.numbers[first.value].flat[first.entry]
    is_written = first.value.is_literal if source else trail[-1][0].name in _FILL
    values = [first.value, *(own.value for _, own in trail)]
    takers = (op.name for value in values for op in record.consumers[value])
    is_logit = number == -np.inf and any(name in _TAKE_LOGITS for name in takers)
    if (
        np.isinf(number)
        and (is_written or is_logit or first.value.may_be_mask)
        and (trail or reader)
    ):
        return _misuse_of_mask(record, trail, reader)
    if source and not (source.value.is_literal and trail):
        # Past the ops that only load or slice the data.
        while len(trail) > 1 and not trail[-1][1].value.moves:
            source = trail.pop()[1]
        return Origin(Kind.INPUT, trail[-1][0] if trail else reader.op if reader else None, source)
    if not source and trail[-1][0].inputs and not is_written:  # computed, if only from constants
        return Origin(Kind.VALUE, *trail[-1], is_dropped=reader is not None)
    # A NaN that is written in the code belongs to the first op that puts it among other numbers.
    own = next((step for step in trail[::-1] if not step[1].value.is_literal), trail[0])
    return Origin(Kind.VALUE, *own, is_dropped=reader is not None)


def _nan_that_was_tested(record: Record, op: Op) -> Position | None:
    """Code that checks its input may put an infinity or a NaN in place of a NaN."""
    tests = [value for value in op.inputs if record.numbers[value].dtype == bool]
    for test in tests:
        for value in maker.inputs if (maker := record.producers.get(test)) else ():
            array = record.numbers[value]
            if is_inexact(array) and not value.is_literal and np.isnan(array).any():
                return Position(value, int(np.isnan(array).argmax()))
            if array.dtype == bool and value not in tests:
                tests.append(value)
    return None


def _misuse_of_mask(
    record: Record, trail: list[tuple[Op, Position]], reader: Origin | None
) -> Origin:
    """The op that first makes a NaN of it; else the last that does more than pass it on."""
    for op, position in reversed(trail):
        if np.isnan(record.numbers[position.value].flat[position.entry]):
            return Origin(Kind.MASK, op, position, is_dropped=reader is not None)
    if reader:
        return replace(reader, kind=Kind.MASK)
    written = next((step for step in trail[::-1] if not step[1].value.is_literal), trail[0])
    return Origin(Kind.MASK, *next((s for s in trail if s[0].name not in _PASS_ON), written))


def _follow_cotangent(record: Record, position: Position) -> Origin:
    while isinstance(found := _cause_of_cotangent(record, position), Position):
        position = found
    return found


def _cause_of_cotangent(record: Record, position: Position) -> Origin | Position:
    """Or the entry of a later value, whose cotangent is to blame."""
    op = _largest_contributor(record, position)
    if op is None:
        return Origin(Kind.INPUT, record.producers.get(position.value), position)  # the seed itself
    places = [k for k, value in enumerate(op.inputs) if value is position.value]

    def fails(inputs: Sequence[Array], cotangents: Sequence[Array | None]) -> bool:
        shares = op.kernel.pull(inputs, cotangents)
        return any(_is_bad(shares[k], position.entry) for k in places)

    inputs, cotangents = record.arrays(op.inputs), [*map(record.cotangents.get, op.outputs)]
    own = Origin(Kind.GRADIENT, op, position)
    if not fails(inputs, cotangents):  # the sum of the shares overflows
        return own
    if cause := _cause(cotangents, lambda cleaned: fails(inputs, cleaned)):
        return Position(op.outputs[cause[0]], cause[1])
    tame = [x if x is None else np.where(np.isfinite(x), x, np.ones_like(x)) for x in cotangents]
    if cause := _cause(inputs, lambda cleaned: fails(cleaned, tame)):
        return _follow_value(record, Position(op.inputs[cause[0]], cause[1]), own)
    return own


def _largest_contributor(record: Record, position: Position) -> Op | None:
    sizes = {
        op: np.nan_to_num(float(abs(share.flat[position.entry])), nan=np.inf, posinf=np.inf)
        for op in record.consumers[position.value]
        for value, share in shares_of(op, record.numbers, record.cotangents)
        if value is position.value
    }
    return max(sizes, key=sizes.__getitem__, default=None)
