"""The mathematics of JAX's primitives."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax._src.core import jaxprs_in_params

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.library import Array
from gradharness.frameworks.jax.lowering import indexing, windows
from gradharness.frameworks.jax.recorder.naming import FORMULA_NAMES
from gradharness.lowering import arrays, linalg
from gradharness.lowering.arrays import lookup, reduce
from gradharness.lowering.elementwise import FORMULAS, each, expm1, log, log1p, takes
from gradharness.lowering.limits import refuse_many_operations, unknown_op
from gradharness.lowering.linalg import batched
from gradharness.lowering.path import Path

# A function that holds one of these works on a float's bits, or is an approximation.
_OPAQUE = ("bitcast_convert_type", "polynomial", "call_hi_primitive")
_LGAMMA = FORMULAS["lgamma"]
_WHOLE: dict[str, Callable[..., g.Node]] = {
    "betaln": lambda a, b: _LGAMMA(a) + _LGAMMA(b) - _LGAMMA(a + b),
    "gamma_real_impl": lambda x: (
        FORMULAS["exp"](_LGAMMA(x))
        * FORMULAS["where"](FORMULAS["gt"](x, 0), 1, FORMULAS["sign"](FORMULAS["sinpi"](x)))
    ),
}


def _in_half_turns(name: str, *args: g.Node) -> g.Node:
    return FORMULAS[name](*args) / g.PI


_UNCHANGED = (
    *("copy", "copy_p", "device_put", "optimization_barrier", "name", "sharding_constraint"),
    *("relayout", "xla_metadata_value", "stage", "stop_gradient"),
)
_COMPOSED: dict[str, Callable[..., g.Node]] = {
    "one_minus_square": lambda x: 1 - x**2,
    "exp2m1": lambda x: expm1(x * log(2)),
    "log2p1": lambda x: log1p(x) / log(2),
    "tanpi": lambda x: FORMULAS["sinpi"](x) / FORMULAS["cospi"](x),
    **{f"{name}pi": partial(_in_half_turns, name) for name in ("acos", "asin", "atan", "atan2")},
}
_REDUCTIONS = {"sum": "sum", "prod": "prod", "max": "max", "min": "min", "and": "all", "or": "any"}


def formula_for_whole(name: str, body: Any, count: int) -> Callable[..., g.Node] | None:
    """For a function of JAX's own with so many operands, if it is to be taken as one op."""
    formula = _WHOLE.get(name) or (FORMULAS[name] if takes(name, count) else None)
    return formula if formula and _is_opaque(getattr(body, "jaxpr", body)) else None


def _is_opaque(jaxpr: Any) -> bool:
    return any(
        x.primitive.name in _OPAQUE or any(map(_is_opaque, jaxprs_in_params(x.params)))
        for x in jaxpr.eqns
    )


def apply(
    primitive: Any, params: Any, inputs: list[Array], given: Any, real: np.ndarray, path: Path
) -> Sequence[Any]:
    """`given` is the dtype of the first input, and `real` the first result."""
    name, wanted = primitive.name, real.dtype
    if name in _UNCHANGED:
        return inputs
    if name in ("convert_element_type", "div") and wanted.kind in "iu":
        number = each("divide", *inputs) if name == "div" else inputs[0]
        if name != "div" and given.kind in "biu":
            return [number]
        return [path.integers.fitted(each("trunc", number), wanted.name, saturates=name != "div")]
    if name in ("and", "or", "not", "xor") and wanted.kind != "b":
        raise unknown_op(name, "it works on an integer's bits")
    if rule := _RULES.get(name):
        result = rule(*inputs, **({"path": path, "shape": real.shape, "real": real} | params))
        return result if primitive.multiple_results else [result]
    if (formula := FORMULA_NAMES.get(name, name)) not in FORMULAS:
        raise unknown_op(name)
    return [each(formula, *inputs)]


def _entrywise(formula: Callable[..., g.Node], *arrays: Array, **_: Any) -> Array:
    return each(formula, *arrays)


def _broadcast(x: Array, shape: Sequence[int], broadcast_dimensions: Any, **_: Any) -> Array:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    refuse_many_operations(int(np.prod(shape)))
    return np.broadcast_to(x.reshape([sizes.get(k, 1) for k in range(len(shape))]), shape)


def _slice(x: Array, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> Array:
    slices: Any = (*map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...)
    return x[slices]


def _select(which: Array, *options: Array, **_: Any) -> Array:
    if len(options) == 2:
        return each("where", which, options[1], options[0])
    return lookup(np.stack(options), [which, *arrays.positions(options[0].shape)])


def _dot(a: Array, b: Array, dimension_numbers: Any, **_: Any) -> Array:
    def stacked(x: Array, summed: Sequence[int], batch: Sequence[int]) -> Array:
        """Of shape (batch, free, summed)."""
        groups = (batch, [k for k in range(x.ndim) if k not in (*summed, *batch)], summed)
        sizes = [int(np.prod([x.shape[k] for k in group])) for group in groups]
        return x.transpose([k for group in groups for k in group]).reshape(sizes)

    left, right = map(stacked, (a, b), *dimension_numbers)
    return arrays.matmul(left, right.swapaxes(1, 2))


def _accumulate(reducer: str, x: Array, axis: int, reverse: bool, **_: Any) -> Array:
    flip = partial(np.flip, axis=axis if reverse else ())
    return flip(arrays.accumulate(reducer, flip(x), axis))


def _sort(keys: Array, *carried: Array, dimension: int, num_keys: int, **_: Any) -> list[Array]:
    if num_keys > 1:
        raise unknown_op("sort", "it has several keys")
    return arrays.sort(keys, carried, dimension)


def _top(x: Array, k: int, axis: int = -1, **_: Any) -> list[Array]:
    ordered = arrays.sort(x, [arrays.positions(x.shape)[axis]], axis, descending=True)
    return [np.take(part, range(k), axis) for part in ordered]


def _triangular_solve(
    a: Array, b: Array, path: Path, left_side: bool, lower: bool, transpose_a: bool,
    unit_diagonal: bool, **_: Any,
) -> Array:  # fmt: skip
    matrix = linalg.triangle(a, lower, unit_diagonal)
    matrix = matrix.swapaxes(-1, -2) if transpose_a else matrix
    return linalg.solve_batches(path.require, matrix, b, left_side)


def _cholesky(a: Array, path: Path, real: np.ndarray, **_: Any) -> Array:
    """JAX clears the other triangle in its next op."""
    (lower,) = batched(partial(linalg.cholesky, path.require), linalg.symmetric(a, lower=True))
    return np.where(np.tri(a.shape[-1], dtype=bool), lower, arrays.constants(real))


def _eigh(a: Array, path: Path, lower: bool, **_: Any) -> list[Array]:
    return batched(partial(linalg.eigh, path.sign), linalg.symmetric(a, lower))[::-1]


def _svd(a: Array, path: Path, full_matrices: bool, compute_uv: bool, **_: Any) -> list[Array]:
    _refuse_full("svd", a, full_matrices and compute_uv)
    u, values, vt = batched(partial(linalg.svd, path.sign), a)
    return [values, u, vt] if compute_uv else [values]


def _qr(a: Array, path: Path, full_matrices: bool, **_: Any) -> list[Array]:
    _refuse_full("qr", a, full_matrices)
    return batched(partial(linalg.qr, path.sign), a)


def _refuse_full(op: str, a: Array, full_matrices: bool) -> None:
    if full_matrices and a.shape[-1] != a.shape[-2]:
        raise unknown_op(op, "the full factors of a matrix that is not square are not unique")


def _polynomial(x: Array, *coefficients: Array, **_: Any) -> Array:
    *lower, total = coefficients
    for coefficient in reversed(lower):
        total = each("add", each("mul", total, x), coefficient)
    return total


def _reduction(reducer: str) -> Callable[..., Array]:
    return lambda x, axes, **_: reduce(reducer, x, axes)


_RULES: dict[str, Callable[..., Any]] = {
    "convert_element_type": lambda x, **_: x,
    "integer_pow": lambda x, y, **_: each("pow", x, y),
    "clamp": lambda low, x, high, **_: each("clip", x, low, high),
    "round": lambda x, rounding_method, **_: each("rint" if rounding_method else "round", x),
    "select_n": _select,
    "polynomial": _polynomial,
    **dict.fromkeys(("fma", "fmuladd"), lambda a, b, c, **_: each("add", each("mul", a, b), c)),
    **{name: partial(_entrywise, formula) for name, formula in _COMPOSED.items()},
    "broadcast_in_dim": _broadcast,
    "reshape": lambda x, dimensions, **_: x if dimensions is None else x.transpose(dimensions),
    "squeeze": lambda x, **_: x,
    "transpose": lambda x, permutation, **_: x.transpose(permutation),
    "rev": lambda x, dimensions, **_: np.flip(x, dimensions),
    "tile": lambda x, reps, **_: np.tile(x, reps),
    "slice": _slice,
    "concatenate": lambda *parts, dimension, **_: np.concatenate(parts, dimension),
    "stack": lambda *parts, axis, **_: np.stack(parts, axis),
    "split": lambda x, sizes, axis, **_: np.split(x, np.cumsum(sizes)[:-1], axis),
    "unstack": lambda x, axis, **_: np.split(x, x.shape[axis], axis),
    **{f"reduce_{name}": _reduction(reducer) for name, reducer in _REDUCTIONS.items()},
    **{name: _reduction(name) for name in ("argmax", "argmin")},
    **{f"cum{n}": partial(_accumulate, n) for n in ("sum", "prod", "max", "min", "logsumexp")},
    "sort": _sort,
    "top_k": _top,
    "dot_general": _dot,
    "triangular_solve": _triangular_solve,
    "cholesky": _cholesky,
    "lu": lambda a, **_: batched(linalg.lu, a),
    "eigh": _eigh,
    "svd": _svd,
    "qr": _qr,
    **indexing.RULES,
    **windows.RULES,
}
