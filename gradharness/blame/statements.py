"""The line inside a kernel, for an op that is a whole launch."""

from contextlib import suppress

import numpy as np

from gradharness.blame.nonfinite import Kind, Origin
from gradharness.record.model import Kernel, Record
from gradharness.results.model import Culprit
from gradharness.results.numbers import nested


def statement_at_fault(record: Record, origin: Origin) -> Culprit | None:
    op, (value, entry) = origin.op, origin.position
    if op is None or op.locate is None:
        return None
    inputs = record.arrays(op.inputs)

    def fails(kernel: Kernel) -> bool:
        if origin.kind is Kind.GRADIENT:
            shares = kernel.pull(inputs, [*map(record.cotangents.get, op.outputs)])
            array = shares[list(op.inputs).index(value)]
        else:
            array = kernel.run(inputs)[list(op.outputs).index(value)]
        return array is not None and not np.isfinite(array.flat[entry])

    with suppress(Exception):  # it cannot be built or run on the CPU, so the launch must do
        if statement := op.locate(fails):
            what = "slope" if statement.is_adjoint else "value"
            reached = (
                f"the gradient of {value.name}" if origin.kind is Kind.GRADIENT else value.name
            )
            edge = f"its {what} is not finite there, and that reaches {reached} ({op.note})"
            shown = {name: nested(x.tolist(), repr) for name, x in statement.inputs.items()}
            return Culprit(statement.name, statement.site.file, statement.site.line, shown, edge)
    return None
