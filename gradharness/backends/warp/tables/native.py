"""Warp's own scalar ops and norm, each bound to the function that its documentation states.

A lambda here becomes a generic @wp.func. `wp.sign` is not bound: it is documented as 1 at 0.
"""

import warp as wp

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
}
