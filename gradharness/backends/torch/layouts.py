"""How points are put into batches, since torch's answer at a point can depend on its company.

A reduction may choose one formula for a whole batch: `prod` divides by each entry, unless some
entry anywhere is zero. So vectors that hold a zero run apart from the others, and then beside them.
"""

import numpy as np
from numpy.typing import NDArray

from gradharness.backends.base import Call

BESIDE_ZEROS = "beside-zeros"


def layouts_of(call: Call) -> tuple[str, ...]:
    mixed = (BESIDE_ZEROS,) if groups_of(call, "contiguous") else ()
    return ("contiguous", "strided", *mixed)


def groups_of(call: Call, layout: str) -> list[NDArray[np.bool_]]:
    """The points of each batch; nothing if they all go into one."""
    vectors = [x.reshape(len(x), -1) for x in call.args.values() if x.ndim > 1]
    if not vectors or layout not in ("contiguous", "strided"):
        return []
    holds_zero = (np.hstack(vectors) == 0).any(axis=1)
    return [holds_zero, ~holds_zero] if holds_zero.any() and not holds_zero.all() else []
