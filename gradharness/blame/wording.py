"""What happens at an origin, in words."""

import numpy as np
from mpmath import mpf

from gradharness.blame.element import Index, index_within
from gradharness.blame.nonfinite import Kind, Origin
from gradharness.exact.arithmetic.plain import Plain, is_finite
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.primitives import FUNCTIONS
from gradharness.floats import FORMATS, Format
from gradharness.lowering.elementwise import FORMULAS
from gradharness.record.model import Op, Record, Value, is_inexact, shares_of


def format_of(record: Record, value: Value) -> Format:
    return FORMATS[record.numbers[value].real.dtype.name]


def edge_in_words(record: Record, origin: Origin, index: Index, loss: str = "loss") -> str:
    op, position = origin.op, origin.position
    if origin.kind is Kind.INPUT or op is None:
        array = record.numbers[position.value]
        value = position.value
        if value.is_received:
            return "it received a number that is not finite from another rank"
        whose = value.name or ("a weight or an input" if value.moves else "an input")
        whose = f"the result of the unrecorded op {value.unseen_op}" if value.unseen_op else whose
        return f"{whose} of shape {array.shape} was already non-finite before this step used it"
    if origin.kind is Kind.MASK:
        is_nan = position.value in op.inputs or np.isnan(
            record.numbers[position.value].flat[position.entry]
        )
        words = "it makes NaN of an infinite mask" if is_nan else "it takes a masked entry"
    elif origin.kind is Kind.VALUE:
        words = _of_value(record, op, origin, index)
    else:
        words = _of_gradient(record, op, origin, index)
    if origin.is_dropped:
        words += f"; the {loss} drops that, but in the gradient 0 times it is NaN"
    return words + (f" ({op.note})" if op.note else "")


def _of_value(record: Record, op: Op, origin: Origin, index: Index) -> str:
    fmt = format_of(record, origin.position.value)
    if words := counts_nothing(record, op, index):
        return words
    if _value_overflows(record, op, origin, index):
        return f"it overflows {fmt.name}"
    if not np.isnan(record.numbers[origin.position.value].flat[origin.position.entry]):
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


def counts_nothing(record: Record, op: Op, index: Index) -> str | None:
    """In words, if the op divides by a count of 0."""
    if op.ignored_label is not None:
        labels = [x for x in record.arrays(op.inputs) if x.dtype.kind in "iu"]
        if labels and (labels[0] == op.ignored_label).all():
            return f"every label is ignored ({op.ignored_label}), so this is a mean over no tokens"
    if any(is_inexact(x) and not x.size for x in record.arrays(op.inputs)):
        return "its input is empty, so this is a mean over no entries"
    sizes = [x.size for x in record.arrays([*op.inputs[:1], *op.outputs[:1]])]
    if op.name in ("std", "var", "std_mean", "var_mean") and len(set(sizes)) == 1:
        return "it takes the spread of a single number, so it divides by a count of 0"
    if op.formula and op.formula.name == "divide" and not any(operands_at(record, op, index)):
        divisor = op.formula.operands[1]
        if isinstance(divisor, Value) and _is_a_count(record, divisor):
            return "it divides 0 by what may be a count of 0, as in a mean over no tokens"
    return None


def _is_a_count(record: Record, value: Value) -> bool:
    array, maker = record.numbers[value], record.producers.get(value)
    is_length = maker and maker.name.endswith(("norm", "sqrt"))
    return not value.moves and not is_length and bool((array.astype(float) % 1 == 0).all())


def operands_at(record: Record, op: Op, index: Index) -> list[float]:
    assert op.formula is not None
    arrays = [
        record.numbers[x] if isinstance(x, Value) else np.array(x) for x in op.formula.operands
    ]
    return [float(x[index_within(index, x.shape)]) for x in arrays]


def _value_overflows(record: Record, op: Op, origin: Origin, index: Index) -> bool:
    if op.formula:
        numbers = operands_at(record, op, index)
        formula = FORMULAS.get(op.formula.name, lambda x: x)
        node = formula(*map(g.variable, range(len(numbers))))
        is_exponential = op.formula.name.startswith(("exp", "sinh", "cosh"))  # beyond any range
        return is_exponential or is_finite(Interpreter(Plain(mpf), [*map(mpf, numbers)])(node))
    inputs, output = record.arrays(op.inputs), list(op.outputs).index(origin.position.value)
    sizes = [float(np.abs(x).max(initial=0)) if is_inexact(x) else 0 for x in inputs]
    if not max(sizes, default=0) > 10:
        return False
    shrunk = [
        np.asarray(x / size).astype(x.dtype) if size > 10 else x
        for x, size in zip(inputs, sizes, strict=True)
    ]
    try:
        return bool(np.isfinite(op.kernel.run(shrunk)[output].flat[origin.position.entry]))
    except Exception:  # it refuses those inputs
        return False


def gradient_overflows(record: Record, origin: Origin) -> bool:
    """Whether a smaller cotangent would have left it finite."""
    op, position = origin.op, origin.position
    if origin.kind is not Kind.GRADIENT or op is None:
        return False
    given = {value: record.cotangents[value] for value in op.outputs if value in record.cotangents}
    scale = 4 * format_of(record, position.value).largest ** -0.75
    smaller = {value: np.asarray(x * scale).astype(x.dtype) for value, x in given.items()}
    shares = [x for value, x in shares_of(op, record.numbers, smaller) if value is position.value]
    return all(np.isfinite(share.flat[position.entry]) for share in shares)


def _of_gradient(record: Record, op: Op, origin: Origin, index: Index) -> str:
    if gradient_overflows(record, origin):
        return f"its gradient overflows {format_of(record, origin.position.value).name}"
    words = f"its {'custom gradient' if op.custom else 'slope'} is not finite there"
    if op.formula and record.cotangents[op.outputs[0]][index] == 0:
        return words + ", and a cotangent of 0 times that is NaN"
    return words
