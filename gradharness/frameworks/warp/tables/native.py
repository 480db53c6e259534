"""Warp's own ops, each bound to the function that its documentation states.

A lambda here becomes a generic @wp.func. `wp.sign` is not bound: it is documented as 1 at 0.
"""

from typing import Any

import warp as wp

from gradharness.backends.table import Only


@wp.func
def eig3_product(A: Any) -> Any:
    vectors, values = wp.eig3(A)
    return vectors @ wp.diag(values) @ wp.transpose(vectors)


@wp.func
def svd3_product(A: Any) -> Any:
    u, values, v = wp.svd3(A)
    return u @ wp.diag(values) @ wp.transpose(v)


@wp.func
def svd2_product(A: Any) -> Any:
    u, values, v = wp.svd2(A)
    return u @ wp.diag(values) @ wp.transpose(v)


@wp.func
def qr3_product(A: Any) -> Any:
    q, r = wp.qr3(A)
    return q @ r


NATIVE = {
    # Powers
    "sqrt": wp.sqrt,
    "cbrt": wp.cbrt,
    "divide": wp.div,
    "pow": wp.pow,
    "fmod": wp.mod,  # truncated division
    "norm": wp.length,
    # Exponentials
    "exp": wp.exp,
    "log": wp.log,
    "log2": wp.log2,
    "log10": wp.log10,
    # Trigonometric
    "sin": wp.sin,
    "cos": wp.cos,
    "tan": wp.tan,
    "asin": wp.asin,
    "acos": wp.acos,
    "atan": wp.atan,
    "atan2": wp.atan2,
    "sinh": wp.sinh,
    "cosh": wp.cosh,
    "tanh": wp.tanh,
    # Kinks and jumps
    "abs": wp.abs,
    "maximum": wp.max,
    "minimum": wp.min,
    "clip": lambda x, lo, hi: wp.clamp(x, lo, hi),
    "floor": wp.floor,
    "copysign": wp.copysign,
    # Special functions
    "erf": wp.erf,
    "erfc": wp.erfc,
    "erfinv": wp.erfinv,
    # Vectors
    "norm.quat": Only(lambda v: wp.length(wp.quaternion(v[0], v[1], v[2], v[3])), lengths=(4,)),
    "norm_l1": wp.norm_l1,
    "normalize": Only(lambda v, eps: wp.normalize(v), params={"eps": 0.0}),
    "normalize.quat": Only(
        lambda v, eps: wp.normalize(wp.quaternion(v[0], v[1], v[2], v[3])),
        params={"eps": 0.0},
        lengths=(4,),
    ),
    # Reductions
    "amax": lambda v: wp.max(v),
    # Rotations
    "matrix_to_quat": lambda R: wp.quat_from_matrix(R),
    "slerp": wp.quat_slerp,
    # Linear algebra
    "det": wp.determinant,
    "inv": wp.inverse,
    "eigh": Only(eig3_product, lengths=(3,)),
    "svd": Only(svd3_product, lengths=(3,)),
    "svd.svd2": Only(svd2_product, lengths=(2,)),
    "qr": Only(qr3_product, lengths=(3,)),
}
