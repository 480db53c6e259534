"""A program as a JAX primitive, whose derivatives are programs again.

`custom_jvp` will not do: a zero tangent must give zero, and JAX cannot transpose that test.
All operands have one shape, but for the last axis of a program of vectors.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gradharness.safe._graph.program import SafeProgram
from gradharness.safe._wiring import jax_steps

safe_op = Primitive("safe_op")
safe_op.multiple_results = True


def _abstract(*inputs: Any, program: SafeProgram) -> list[Any]:
    first = inputs[0]
    shapes = (jax_steps.output_shape(program, y.is_vector, first.shape) for y in program.outputs)
    return [first.update(shape=shape, weak_type=False) for shape in shapes]


def _jvp(
    inputs: Sequence[Any], tangents: Sequence[Any], *, program: SafeProgram
) -> tuple[Any, Any]:
    moving = tuple(i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero))
    changes = (tangents[i] for i in moving)
    return (
        safe_op.bind(*inputs, program=program),
        safe_op.bind(*inputs, *changes, program=program.forward(moving)),
    )


def _transpose(cotangents: Sequence[Any], *inputs: Any, program: SafeProgram) -> list[Any]:
    wanted = tuple(i for i, x in enumerate(inputs) if ad.is_undefined_primal(x))
    given = tuple(j for j, y in enumerate(cotangents) if not isinstance(y, ad.Zero))
    # The program is linear in the wanted inputs, so their values are never read.
    known = [ad.zeros_like_aval(x.aval) if i in wanted else x for i, x in enumerate(inputs)]
    changes = (cotangents[j] for j in given)
    results = safe_op.bind(*known, *changes, program=program.reverse(wanted, given))
    by_input = dict(zip(wanted, results, strict=True))
    return [by_input.get(i) for i in range(len(inputs))]


def _batch(inputs: Sequence[Any], axes: Sequence[Any], *, program: SafeProgram) -> tuple[Any, Any]:
    pairs = list(zip(inputs, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    leading = [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in pairs
    ]
    return safe_op.bind(*leading, program=program), [0] * len(program.outputs)


safe_op.def_impl(jax.jit(jax_steps.run, static_argnames="program"))
safe_op.def_abstract_eval(_abstract)
ad.primitive_jvps[safe_op] = _jvp
ad.primitive_transposes[safe_op] = _transpose
batching.primitive_batchers[safe_op] = _batch
mlir.register_lowering(safe_op, mlir.lower_fun(jax_steps.run, multiple_results=True))
