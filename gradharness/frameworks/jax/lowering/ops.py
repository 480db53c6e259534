"""An op of JAX's record as arrays of nodes: by a rule, or by recording what it consists of."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax._src import core

from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.frameworks.jax.lowering import indexing, rules, solves
from gradharness.frameworks.jax.recorder.equations import Body, is_frameworks
from gradharness.frameworks.jax.recorder.trace import record_call
from gradharness.lowering.arrays import constants
from gradharness.lowering.elementwise import each
from gradharness.lowering.ops import Lowering
from gradharness.lowering.safe_ops import apply_safe_op
from gradharness.record.model import Op


def lower(op: Op, lowering: Lowering) -> Sequence[Array | None]:
    if isinstance(op.native, Body):
        return _lower_body(op, op.native, lowering)
    (primitive, params), numbers = op.native, lowering.record.numbers
    if "_prim" in params:
        return _entered(op, partial(primitive.to_lojax, **params), lowering, is_custom=True)
    inputs = [*map(lowering.read, op.inputs)]
    if primitive.name == "safe_op":
        return apply_safe_op(lowering.path, params["program"], inputs)
    if primitive.name == "custom_linear_solve":
        return _linear_solve(op, inputs, lowering)
    if primitive.name == "scatter" and params["update_jaxpr"] is not None:
        update = partial(_update, params, numbers[op.outputs[0]].dtype, lowering)
        return [indexing.scatter(update, *inputs, **params)]
    given, result = numbers[op.inputs[0]], numbers[op.outputs[0]]
    return rules.apply(primitive, params, inputs, given.dtype, result, lowering.path)


def _as_function(program: Any, consts: Sequence[Any] = ()) -> Callable[..., Any]:
    jaxpr = getattr(program, "jaxpr", program)
    return partial(core.eval_jaxpr, jaxpr, getattr(program, "consts", consts))


def _lower_body(op: Op, body: Body, lowering: Lowering) -> list[Array]:
    is_own = is_frameworks(body.program)
    if is_own and (formula := rules.formula_for_whole(body.name, body.program, len(op.inputs))):
        return [each(formula, *map(lowering.read, op.inputs))]
    if is_own and body.name == "frexp" and lowering.ignores_detach:
        # A solver scales by this exponent for range alone. Any must then give the same result.
        number, exponent = lowering.read(op.inputs[0]), 4 - 4 * lowering.path.sign()
        lowering.exempt(op)
        return [each("ldexp", number, -exponent), constants(np.full(number.shape, exponent))]
    return _entered(op, _as_function(body.program), lowering, body.is_custom, is_own)


def _entered(
    op: Op, function: Callable[..., Any], lowering: Lowering, is_custom: bool, is_own: bool = False
) -> list[Array]:
    inner = lowering.within(lowering.record.arrays(op.inputs), [*map(lowering.followed, op.inputs)])
    inner.ignores_detach |= is_custom
    # JAX traces its own functions once, so the lines in them are those of their first call.
    inner.site = lowering.path.site if is_own else lowering.site
    lowering.exempt(op)  # its parts are checked, and a branch within may have been forced
    return inner.results_of(partial(record_call, function))


def _update(params: dict[str, Any], dtype: Any, lowering: Lowering, *pair: Node) -> Node:
    """What `x.at[i].apply(f)` does to one entry."""
    inner = lowering.within([np.ones((), dtype)] * 2, [*map(np.array, pair)])
    inner.is_cross_checked = False  # the scatter is, as a whole
    function = _as_function(params["update_jaxpr"], params["update_consts"])
    entry: Node = inner.results_of(partial(record_call, function))[0].item()
    return entry


def _linear_solve(op: Op, inputs: list[Array], lowering: Lowering) -> list[Array]:
    """In closed form if its solver solves the system, and else as that computes."""
    counts, programs = op.native.params["const_lengths"], op.native.params["jaxprs"]
    numbers, start = lowering.record.arrays(op.inputs), counts.matvec + counts.vecmat
    of_matrix, of_solver = slice(counts.matvec), slice(start, start + counts.solve)
    sides = slice(sum(counts), None)

    def times(unit: np.ndarray) -> Array:
        given = [*numbers[of_matrix], unit.astype(numbers[sides][0].dtype)]
        inner = lowering.within(given, [*inputs[of_matrix], constants(unit)])
        return inner.results_of(partial(record_call, _as_function(programs.matvec)))[0]

    if len(op.outputs) == 1:
        matrix = solves.matrix_of(times, inputs[sides][0])
        operands = [*inputs[of_solver], *inputs[sides]]
        if solves.is_solved(lowering.path.setting, programs.solve, operands, matrix):
            return [solves.solution_of(lowering.path, matrix, inputs[sides][0])]
    operands = [*solves.attached(inputs[of_solver], inputs[of_matrix]), *inputs[sides]]
    inner = lowering.within([*numbers[of_solver], *numbers[sides]], operands)
    inner.ignores_detach = True
    lowering.exempt(op)
    return inner.results_of(partial(record_call, _as_function(programs.solve)))
