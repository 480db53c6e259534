"""An op of torch's record as arrays of nodes: by a rule, or else by torch's own decomposition."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table

from gradharness.exact.expr.library import Array
from gradharness.frameworks.torch.lowering import rules
from gradharness.frameworks.torch.lowering.call import LoweredCall
from gradharness.frameworks.torch.lowering.movement import numbered
from gradharness.frameworks.torch.recorder.aten import AtenCall
from gradharness.frameworks.torch.recorder.contents import Plumbing
from gradharness.frameworks.torch.recorder.dispatch import record_decomposition
from gradharness.frameworks.torch.recorder.kernels import mapped, to_array
from gradharness.lowering import entries
from gradharness.lowering.elementwise import each
from gradharness.lowering.limits import unknown_op
from gradharness.lowering.ops import Lowering
from gradharness.lowering.safe_ops import apply_safe_op
from gradharness.record.model import Op, Value
from gradharness.safe._graph.program import SafeProgram

_decomposing: list[Any] = []  # since two decompositions may lead to each other


def lower(op: Op, lowering: Lowering) -> Sequence[Array | None] | None:
    match op.native:
        case Plumbing.MOVE:
            return _moved(op, lowering)
        case Plumbing.CARRY:
            return [each(entries.detached, *map(lowering.read, op.inputs))]
        case Plumbing.COMPLEX_OR_SPARSE:
            raise unknown_op(op.name, "its tensors are complex or sparse")
        case Plumbing.BITS:
            raise unknown_op(op.name, "it reads a tensor's bits as another dtype")
        case SafeProgram():
            return apply_safe_op(lowering.path, op.native, [*map(lowering.read, op.inputs)])
        case AtenCall():
            arrays = rules.apply(LoweredCall(op, lowering))
            return _decomposed(op, lowering) if arrays is None else arrays
    return None


def _moved(op: Op, lowering: Lowering) -> list[Array]:
    """The op itself, run on numbered entries, shows where each goes."""
    table: list[Any] = []
    inputs = []
    for value in op.inputs:
        nodes = lowering.followed(value)
        nodes = lowering.read(value) if nodes is None else nodes
        inputs.append(numbered(nodes.shape, len(table)))
        table.extend(nodes.flat)
    results = op.kernel.outputs(inputs)  # type: ignore[attr-defined]
    return [np.array(table, object)[to_array(x).astype(np.intp)] for x in results]


def _decomposed(op: Op, lowering: Lowering) -> list[Array]:
    call: AtenCall = op.native
    decompose: Callable[..., Any] | None = decomposition_table.get(call.functional)
    if call.func.namespace == "prims":
        decompose = call.func.impl_aten
    if decompose is None or call.functional in _decomposing:
        raise unknown_op(call.name)

    def function(*tensors: torch.Tensor) -> Any:
        given = dict(zip(op.inputs, tensors, strict=True))
        args, kwargs = mapped((call.args, call.plain_kwargs), Value, given.__getitem__)
        if (result := decompose(*args, **kwargs)) is NotImplemented:
            raise unknown_op(call.name)
        return result

    inner = lowering.within(lowering.record.arrays(op.inputs), [*map(lowering.followed, op.inputs)])
    inner.site, inner.is_cross_checked = lowering.path.site, False  # the op is, as a whole
    _decomposing.append(call.functional)
    try:
        return inner.results_of(partial(record_decomposition, function))
    finally:
        _decomposing.pop()
