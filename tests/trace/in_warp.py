"""Functions in Warp, each with a mended twin. `# guilty` marks the line at fault."""

import warp as wp

from gradharness.safe import warp as safe


@wp.func
def root(x: float):
    return wp.sqrt(x)  # guilty of length


@wp.func
def length(v: wp.vec3):
    squares = wp.dot(v, v)
    return root(squares)


@wp.func
def length_mended(v: wp.vec3):
    return safe.sqrt(wp.dot(v, v))


@wp.func
def entropy_term(p: float):
    logarithm = wp.log(p)  # guilty
    return wp.where(p > 0.0, -p * logarithm, 0.0)


@wp.func
def entropy_term_mended(p: float):
    if p > 0.0:
        return -p * wp.log(p)
    return 0.0


@wp.func
def zero_guard(x: float):
    is_zero = x == 0.0
    return wp.where(is_zero, 0.0, x)  # guilty


@wp.func
def zero_guard_mended(x: float):
    return wp.where(x == 0.0, x, x)
