"""A short script that shows the guilty op failing. It is given only if it does."""

import re
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from io import StringIO
from itertools import product

import numpy as np

from gradharness.blame.culprit import Blame
from gradharness.blame.element import Element
from gradharness.blame.nonfinite import Kind
from gradharness.lowering.safe_ops import input_names
from gradharness.record.model import Array, is_inexact
from gradharness.recording import recorder_of

_MOST_NUMBERS = 256


def reproducer(blame: Blame) -> str | None:
    record, op, origin, element = blame.record, blame.op, blame.origin, blame.element
    recorder = recorder_of(record.backend)
    if not (op and op.spell and origin and recorder) or origin.kind is Kind.INPUT:
        return None
    names = input_names(op.name, len(op.inputs))
    moving = [name for name, value in zip(names, op.inputs, strict=True) if value.moves]
    cotangents = [1.0, 0.0]
    if origin.kind is Kind.GRADIENT and (own := record.cotangents.get(op.outputs[0])) is not None:
        cotangents.append(float(np.abs(own[np.isfinite(own)]).max(initial=0)))
    members = [f"[{k}]" for k in range(len(op.outputs))][:4] if op.outputs[1:] else [""]
    for arrays in _small_inputs(record.arrays(op.inputs), element, op.formula is not None):
        for cotangent, member in product(cotangents, members):
            # What cannot be spelled, or does not run on a part of its inputs, has no reproducer.
            with suppress(Exception):
                code = op.spell(names) + member
                pairs = zip(names, arrays, strict=True)
                inputs = {name: x for name, x in pairs if name in re.findall(r"\w+", code)}
                script = recorder.reproducer(code, inputs, moving, cotangent) or ""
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
