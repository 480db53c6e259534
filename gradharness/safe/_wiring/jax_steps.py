"""Runs a program on JAX arrays."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from gradharness.safe._graph.program import SafeProgram
from gradharness.safe._graph.schedule import (
    Schedule,
    ScheduledOp,
    condition_of_shortcuts,
    schedule,
)

_WORTH_A_BRANCH = 40  # steps skipped, since a branch ends XLA's fusion


def _same(x: Any) -> Any:
    return x


def _flushed(x: jax.Array) -> jax.Array:
    """On the CPU some instructions read a subnormal as zero and some do not. Now all agree."""
    return jnp.where(abs(x) < jnp.finfo(x.dtype).smallest_normal, jnp.copysign(0, x), x)


def _power_of_two(whole: jax.Array) -> jax.Array:
    """From its bits, since XLA's `pow` is not vectorised."""
    form = jnp.finfo(whole.dtype)
    field = jnp.clip(whole + (form.maxexp - 1), 0, 2 * form.maxexp - 1).astype(f"int{form.bits}")
    power = lax.bitcast_convert_type(field << form.nmant, whole.dtype)
    return lax.optimization_barrier(jnp.where(jnp.isnan(whole), whole, power))


_SAME_NAME = (
    "abs where maximum minimum sign copysign floor rint fmod sqrt pow exp log log2 log10 "
    "sin cos tan asin acos atan atan2 tanh"
)
# Left out: exp2, expm1 and log1p, which are less accurate in XLA than their stand-ins.
_PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    **{name: getattr(operator, name) for name in "add sub mul neg lt le gt ge eq".split()},  # noqa: SIM905
    "div": jnp.divide,
    "power_of_two": _power_of_two,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "erf": lax.erf,
    "erfc": lax.erfc,
    "erfinv": lax.erf_inv,
    "ndtri": special.ndtri,
    "sum": lambda v: v.sum(-1, keepdims=True),
    "prod": lambda v: v.prod(-1, keepdims=True),
    "amax": lambda v: v.max(-1, keepdims=True) if v.shape[-1] else v.sum(-1, keepdims=True),
    "position": lambda v: jnp.arange(v.shape[-1], dtype=v.dtype),
    "spread": _same,
}

# XLA regroups these pairs of an op and its operand, as in (a / b) / c to a / (b * c), which would
# undo the order that keeps a formula from overflowing.
_REGROUPED = {
    "div": {"div", "sqrt", "exp", "pow"},
    "log": {"exp", "pow", "sqrt"},
    "pow": {"exp", "pow"},
    "sqrt": {"mul"},
}
_FAMILY = {"add": "add", "sub": "add", "mul": "mul", "div": "mul"}


def _is_regrouped(step: ScheduledOp, operand: ScheduledOp, plan: Schedule) -> bool:
    def has_constant(candidate: ScheduledOp) -> bool:
        return any(plan.steps[i].op == "constant" for i in candidate.operands)

    if step.op == "mul" and all(plan.steps[i].op == "exp" for i in step.operands):
        return True
    if step.op in _FAMILY and _FAMILY[step.op] == _FAMILY.get(operand.op) and has_constant(operand):
        return True
    return operand.op in _REGROUPED.get(step.op, ())


def run(*inputs: jax.Array, program: SafeProgram) -> list[jax.Array]:
    inputs = lax.platform_dependent(inputs, cpu=partial(jax.tree.map, _flushed), default=_same)
    plan = schedule(program.inputs, program.outputs, _PRIMITIVES)
    careful = partial(_outputs, program, plan)
    if (condition := condition_of_shortcuts(program.outputs)) is None:
        return careful(*inputs)
    quick = schedule(program.inputs, program.outputs, _PRIMITIVES, quickly=True)
    if len(plan.steps) - len(quick.steps) < _WORTH_A_BRANCH:
        return careful(*inputs)

    def by_shortcuts(*inputs: jax.Array) -> list[jax.Array]:
        (holds,) = _values(schedule(program.inputs, [condition], _PRIMITIVES), inputs)
        return lax.cond(holds.all(), partial(_outputs, program, quick), careful, *inputs)

    # On a GPU the host would have to wait for the condition.
    return lax.platform_dependent(*inputs, cpu=by_shortcuts, default=careful)


def _outputs(program: SafeProgram, plan: Schedule, *inputs: jax.Array) -> list[jax.Array]:
    shape = jnp.broadcast_shapes(*(x.shape for x in inputs))
    return [
        jnp.broadcast_to(value, output_shape(program, node.is_vector, shape))
        for node, value in zip(program.outputs, _values(plan, inputs), strict=True)
    ]


def _values(plan: Schedule, inputs: Sequence[jax.Array]) -> list[jax.Array]:
    shape = jnp.broadcast_shapes(*(x.shape for x in inputs))
    values: dict[int, Any] = {}
    for place, step in plan.steps.items():
        if step.op == "input":
            values[place] = inputs[step.detail]
        elif step.op == "constant":
            values[place] = jnp.asarray(np.asarray(step.detail, inputs[0].dtype))
        else:
            operands = [
                lax.optimization_barrier(values[i])
                if _is_regrouped(step, plan.steps[i], plan)
                else values[i]
                for i in step.operands
            ]
            value = _PRIMITIVES[step.op](*operands)
            values[place] = jnp.broadcast_to(value, shape) if step.op == "spread" else value
    return [values[place] for place in plan.outputs]


def output_shape(program: SafeProgram, is_vector: bool, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-1], 1) if program.has_vectors and not is_vector else shape
