"""A short script that shows the guilty op failing. It is given only if it does."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from io import StringIO
from itertools import product

import numpy as np

from gradharness.diagnosis.births import Birth, Kind
from gradharness.diagnosis.element import Element
from gradharness.diagnosis.record import Array, Record, is_inexact
from gradharness.floats import FORMATS

_MOST_NUMBERS = 256

# From the op's code, its inputs by name, those that move, and a cotangent.
Template = Callable[[str, dict[str, Array], Sequence[str], float], str]


def literal(array: Array) -> str:
    """As nested lists, in the fewest digits that give the same numbers."""
    if array.ndim:
        return f"[{', '.join(literal(array[k, ...]) for k in range(len(array)))}]"
    if array.dtype.name not in FORMATS:
        return repr(array.item()) if np.isfinite(array) else f'complex("{array.item()}")'
    number = float(FORMATS[array.dtype.name].short(float(array)))
    return repr(number) if np.isfinite(number) else f'float("{number}")'


def reproducer(
    record: Record, birth: Birth, element: Element, names: Sequence[str], template: Template
) -> str | None:
    op = birth.op
    if op is None or op.spell is None or birth.kind is Kind.INPUT:
        return None
    moving = [name for name, value in zip(names, op.inputs, strict=True) if value.moves]
    cotangents = [1.0, 0.0]
    if birth.kind is Kind.GRADIENT and (own := record.cotangents.get(op.outputs[0])) is not None:
        cotangents.append(float(np.abs(own[np.isfinite(own)]).max(initial=0)))
    members = [f"[{k}]" for k in range(len(op.outputs))][:4] if op.outputs[1:] else [""]
    for arrays in _small_inputs(record.arrays(op.inputs), element, op.formula is not None):
        for cotangent, member in product(cotangents, members):
            # What cannot be spelled, or does not run on a part of its inputs, has no reproducer.
            with suppress(Exception):
                code = op.spell(names) + member
                pairs = zip(names, arrays, strict=True)
                inputs = {name: x for name, x in pairs if name in re.findall(r"\w+", code)}
                script = template(code, inputs, moving, cotangent)
                with redirect_stdout(StringIO()) as printed:
                    exec(compile(script, "<gradharness reproducer>", "exec"), {})
                if "nan" in printed.getvalue() or "inf" in printed.getvalue():
                    return script
    return None


def _small_inputs(arrays: list[Array], element: Element, is_scalar: bool) -> Iterator[list[Array]]:
    boxed = [x[(*box, ...)] for x, box in zip(arrays, element.boxes, strict=True)]
    if is_scalar:
        yield [x.reshape(()) for x in boxed]
        return
    # Labels and masks have no gradient, but go row by row with the first input.
    rows, count = element.boxes[0][:1], arrays[0].shape[:1]
    by_rows = [
        x[(*rows, ...)] if x.shape[:1] == count and not (box and is_inexact(x)) else part
        for x, part, box in zip(arrays, boxed, element.boxes, strict=True)
    ]
    for parts in (boxed, by_rows, arrays):
        if sum(x.size for x in parts) <= _MOST_NUMBERS:
            yield parts
