"""From what a caller passes to the inputs of a program, and from its outputs to one array."""

import math
from numbers import Complex, Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradharness.safe._graph.node import precision_for
from gradharness.safe._graph.registry import ARRAY, COMPLEX, OPS, trace
from gradharness.safe._wiring.jax_primitive import safe_op
from gradharness.safe._wiring.signatures import check_axis, checked_size


@jax.custom_jvp
def _parameter(value: jax.Array) -> jax.Array:
    return value


@_parameter.defjvp
def _refuse_tangent(primals: Any, tangents: Any) -> Any:
    raise TypeError("the parameters of a safe op have no gradient: use jax.lax.stop_gradient")


def _alike(arrays: list[jax.Array]) -> list[jax.Array]:
    """With one shape, and one placement on the devices."""
    if len({array.shape for array in arrays}) > 1:  # even a broadcast that does nothing compiles
        arrays = list(jnp.broadcast_arrays(*arrays))
    if len(set(map(jax.typeof, arrays))) == 1:
        return arrays
    ones = math.prod(map(jnp.ones_like, arrays))
    return [array * ones for array in arrays]


def _moved(array: jax.Array, source: int, destination: int) -> jax.Array:
    return (
        array if source == destination and array.ndim else jnp.moveaxis(array, source, destination)
    )


def call(name: str, args: list[Any], params: list[Any], axis: int, keepdims: bool) -> jax.Array:
    op = OPS[name]
    check_axis(op, axis)
    for arg_name, value in zip([*op.args, *op.params], [*args, *params], strict=True):
        if not isinstance(value, jax.Array | np.ndarray | np.generic | Complex):
            kind = type(value).__name__
            raise TypeError(f"{name}: {arg_name} must be an array or a number, not {kind}")
    if COMPLEX in op.args.values():
        args = [jnp.stack([jnp.real(z), jnp.imag(z)], -1) for z in args]
    dtype = jnp.result_type(*args, float)
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(f"{name} takes real numbers, not complex ones")
    working = jnp.float64 if dtype == jnp.float64 else jnp.float32

    inputs: list[jax.Array] = []
    size = checked_size(op, [jnp.shape(arg) for arg in args])
    for arg_name, arg in zip(op.args, args, strict=True):
        array, shape = jnp.asarray(arg, working), op.shape_of(arg_name, size)
        array = array.reshape(*array.shape[:-2], math.prod(shape)) if shape[1:] else array
        inputs += jnp.unstack(array, axis=-1) if shape else [array]
    arrays = [_parameter(jnp.asarray(p, working)) for p in params if not isinstance(p, Real)]
    if op.takes_any_length:
        inputs = [_moved(vector, axis, -1) for vector in _alike(inputs)]
        inputs += [jnp.broadcast_to(array, (*inputs[0].shape[:-1], 1)) for array in arrays]
    else:
        inputs = _alike(inputs + arrays)
    values = tuple(float(p) if isinstance(p, Real) else ARRAY for p in params)
    program, shape = trace(op, precision_for(dtype.name), values, size)

    outputs = safe_op.bind(*inputs, program=program)
    if op.gives == "complex":
        return jax.lax.complex(*outputs)
    if op.gives == "tuple":
        return tuple(output.astype(dtype) for output in outputs)
    result = jnp.stack(outputs, -1).reshape(outputs[0].shape + shape) if shape else outputs[0]
    if op.takes_any_length:
        whole = keepdims or program.outputs[0].is_vector
        result = _moved(result, -1, axis) if whole else result.squeeze(-1)
    # As in jax.numpy, the result of Python numbers takes the dtype of whatever it meets.
    if result.ndim == 0 and all(jax.typeof(arg).weak_type for arg in args):
        return jax.lax.full_like(jnp.asarray(1.0), result)
    return result.astype(dtype)
