"""Exact scaling by powers of two, which keeps each step of an op within the dtype's range."""

from gradharness.safe._arrays.interface import Array, Arrays

NO_EXPONENT = -(1 << 20)  # that of 0


def exponent_of(xp: Arrays, x: Array) -> Array:
    """floor(log2 |x|), or less than that of any normal number."""
    _, bias = xp.layout(x)
    x = xp.detach(x)
    return xp.np.where(x == 0, NO_EXPONENT, xp.exponent_field(x) - bias)


def greatest(xp: Arrays, exponents: Array, axis: int | tuple[int, ...]) -> Array:
    """With its axes kept. It is 0 if all the numbers are."""
    top = xp.np.amax(exponents, axis=axis, keepdims=True)
    return xp.np.where(top < NO_EXPONENT // 2, 0, top)


def ldexp(xp: Arrays, x: Array, exponent: Array) -> Array:
    """In three finite factors, so that 0 stays 0, in the value and in the gradient."""
    _, bias = xp.layout(x)
    for _ in range(3):
        step = xp.np.clip(exponent, 1 - bias, bias)
        x, exponent = x * xp.power_of_two(step, x), exponent - step
    return x


def finite(xp: Arrays, x: Array) -> Array:
    largest = xp.np.finfo(x.dtype).max
    return xp.np.clip(x, -largest, largest)


def times(xp: Arrays, slope: Array, change: Array) -> Array:
    """For a change of 0. A slope that has overflowed is infinite in the gradient alone."""
    return xp.np.where(xp.np.isinf(slope), 2 * change, change) * finite(xp, slope)


def balanced(xp: Arrays, x: Array) -> tuple[Array, Array]:
    """Exponents whose removal leaves a row's running products near 1; and their running sums."""
    np, exponents = xp.np, exponent_of(xp, x)
    is_ordinary = (x != 0) & np.isfinite(x)
    exponents = np.where(is_ordinary, exponents, 0)
    mantissas = np.where(is_ordinary, ldexp(xp, abs(xp.detach(x)), -exponents), 1)
    carried = xp.cast(np.round(np.cumsum(np.log2(mantissas), -1)), exponents.dtype)
    steps = exponents + np.diff(carried, prepend=np.zeros_like(carried[..., :1]))
    return steps, xp.cast(np.cumsum(steps, -1), steps.dtype)


def wide_product(xp: Arrays, x: Array) -> tuple[Array, Array]:
    """Of each row, as a number near 1 and an exponent."""
    steps, sums = balanced(xp, x)
    return xp.np.cumprod(ldexp(xp, x, -steps), -1)[..., -1], sums[..., -1]


def finite_matrices(xp: Arrays, a: Array) -> tuple[Array, Array]:
    """With the identity for each that is not finite, so that it factorises; and NaN or 0."""
    is_finite = xp.np.isfinite(xp.np.amax(abs(xp.detach(a)), axis=(-2, -1), keepdims=True))
    return xp.np.where(is_finite, a, xp.eye(a)), nan_unless(xp, is_finite, a)


def nan_unless(xp: Arrays, test: Array, like: Array) -> Array:
    """To be added to a result. Its gradient stays 0, so no NaN leaks from a masked matrix."""
    return xp.np.where(test, xp.np.zeros_like(test, dtype=like.dtype), xp.np.nan)
