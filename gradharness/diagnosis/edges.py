"""What happens at a birth, in words."""

import numpy as np
from mpmath import mpf

from gradharness.arithmetic.plain import Plain, is_finite
from gradharness.diagnosis.births import Birth, Kind
from gradharness.diagnosis.element import Index, index_within
from gradharness.diagnosis.record import Op, Record, Value, is_inexact, shares_of
from gradharness.expr import graph as g
from gradharness.expr.interpreter import Interpreter
from gradharness.expr.primitives import FUNCTIONS
from gradharness.floats import FORMATS, Format
from gradharness.trace.elementwise import FORMULAS

_HUGE = 1e4


def format_of(record: Record, value: Value) -> Format:
    return FORMATS[record.numbers[value].real.dtype.name]


def edge_in_words(record: Record, birth: Birth, index: Index) -> str:
    op, entry = birth.op, birth.entry
    if birth.kind is Kind.INPUT or op is None:
        array = record.numbers[entry.value]
        whose = entry.value.label or ("a weight or an input" if entry.value.moves else "an input")
        return f"{whose} of shape {array.shape} was already non-finite before this step used it"
    if birth.kind is Kind.MASK:
        is_nan = entry.value in op.inputs or np.isnan(record.numbers[entry.value].flat[entry.index])
        words = "it makes NaN of an infinite mask" if is_nan else "it takes a masked entry"
    elif birth.kind is Kind.VALUE:
        words = _of_value(record, op, birth, index)
    else:
        words = _of_gradient(record, op, birth, index)
    if birth.is_dropped:
        words += "; the loss drops that, but in the gradient 0 times it is NaN"
    return words + (f" ({op.note})" if op.note else "")


def _of_value(record: Record, op: Op, birth: Birth, index: Index) -> str:
    fmt = format_of(record, birth.entry.value)
    if _value_overflows(record, op, birth, index):
        weights = [np.abs(x).max(initial=0) for x in record.arrays(record.wanted)]
        if (largest := float(max(weights, default=0))) > _HUGE:
            return f"it overflows {fmt.name}; weights have grown to {largest:.2g}"
        return f"it overflows {fmt.name}"
    if not np.isnan(record.numbers[birth.entry.value].flat[birth.entry.index]):
        return "its value is infinite there"
    if op.formula and op.formula.name in FUNCTIONS:
        (x,) = operands_at(record, op, index)
        array = record.numbers[op.inputs[0]]
        size = np.abs(array[np.isfinite(array)]).max() if op.inputs[0] in record.producers else x
        gap = min(abs(x - end) for end in FUNCTIONS[op.formula.name].domain)
        if gap <= 8 * fmt.eps * abs(float(size)):
            return "rounding carries its input out of its domain"
        return "its input lies outside its domain"
    return "its value is NaN there"


def operands_at(record: Record, op: Op, index: Index) -> list[float]:
    assert op.formula is not None
    arrays = [
        record.numbers[x] if isinstance(x, Value) else np.array(x) for x in op.formula.operands
    ]
    return [float(x[index_within(index, x.shape)]) for x in arrays]


def _value_overflows(record: Record, op: Op, birth: Birth, index: Index) -> bool:
    if op.formula:
        numbers = operands_at(record, op, index)
        formula = FORMULAS.get(op.formula.name, lambda x: x)
        node = formula(*map(g.variable, range(len(numbers))))
        is_exponential = op.formula.name.startswith(("exp", "sinh", "cosh"))  # beyond any range
        return is_exponential or is_finite(Interpreter(Plain(mpf), [*map(mpf, numbers)])(node))
    inputs, output = record.arrays(op.inputs), list(op.outputs).index(birth.entry.value)
    sizes = [float(np.abs(x).max(initial=0)) if is_inexact(x) else 0 for x in inputs]
    if not max(sizes, default=0) > 10:
        return False
    shrunk = [
        np.asarray(x / size).astype(x.dtype) if size > 10 else x
        for x, size in zip(inputs, sizes, strict=True)
    ]
    try:
        return bool(np.isfinite(op.kernel.run(shrunk)[output].flat[birth.entry.index]))
    except Exception:  # it refuses those inputs
        return False


def gradient_overflows(record: Record, birth: Birth) -> bool:
    """Whether a smaller cotangent would have left it finite."""
    op, entry = birth.op, birth.entry
    if birth.kind is not Kind.GRADIENT or op is None:
        return False
    given = {value: record.cotangents[value] for value in op.outputs if value in record.cotangents}
    scale = 4 * format_of(record, entry.value).largest ** -0.75
    smaller = {value: np.asarray(x * scale).astype(x.dtype) for value, x in given.items()}
    shares = [x for value, x in shares_of(op, record.numbers, smaller) if value is entry.value]
    return all(np.isfinite(share.flat[entry.index]) for share in shares)


def _of_gradient(record: Record, op: Op, birth: Birth, index: Index) -> str:
    if gradient_overflows(record, birth):
        return f"its gradient overflows {format_of(record, birth.entry.value).name}"
    words = f"its {'custom gradient' if op.inside else 'slope'} is not finite there"
    if op.formula and record.cotangents[op.outputs[0]][index] == 0:
        return words + ", and a cotangent of 0 times that is NaN"
    return words
