"""Values for one number that depend on the format alone."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gradharness.floats import Floats, Format

_GOLDEN = (math.sqrt(5) - 1) / 2


def scatter(count: int, stream: int = 0) -> Floats:
    """Evenly spread fractions with full mantissas, the same on every machine."""
    return (np.arange(1, count + 1) * _GOLDEN + stream * math.sqrt(2)) % 1


def signed(sizes: ArrayLike) -> Floats:
    values = np.asarray(sizes, np.float64).ravel()
    return np.concatenate([values, -values])


def neighbours(fmt: Format, centres: ArrayLike, steps: ArrayLike = (1, 2, 3, 4)) -> Floats:
    """The centres, and the numbers so many places to each side."""
    offsets = np.concatenate([[0], signed(steps)]).astype(np.int64)
    values = fmt.step(np.asarray(centres, np.float64).reshape(-1, 1), offsets).ravel()
    return values[np.isfinite(values)]


def approach(fmt: Format, centres: ArrayLike) -> Floats:
    """Close in on each centre from both sides, a quarter of the way at a time."""
    steps = [1, 2, 3, 4, *(2**k + k % 3 for k in range(3, fmt.precision - 2, 2))]
    return neighbours(fmt, centres, steps)


def exponents(fmt: Format, stride: int = 1) -> list[int]:
    """Every binade, or every stride-th; beyond float32's range, an eighth of those."""
    every = range(fmt.min_exponent + 1 - fmt.precision, fmt.max_exponent + 1)
    return [k for k in every if k % (stride if abs(k) <= 160 else 8 * stride) == 0]


def binades(fmt: Format, stride: int = 1, stream: int = 0) -> Floats:
    powers = exponents(fmt, stride)
    return np.ldexp(1 + scatter(len(powers), stream), powers).clip(max=fmt.largest)


def decades(fmt: Format) -> Floats:
    """Powers of ten, which make witnesses that people can read."""
    powers = [k for k in range(-323, 309) if abs(k) <= 45 or k % 20 == 0]
    sizes = np.array([float(f"1e{k}") for k in powers])
    return sizes[(fmt.smallest <= sizes) & (sizes <= fmt.largest)]


def extremes(fmt: Format) -> Floats:
    below_normal = fmt.smallest_normal - fmt.smallest
    return np.array([0, fmt.smallest, below_normal, fmt.smallest_normal, fmt.largest])


def limits(fmt: Format) -> list[float]:
    """The sizes at which a number underflows, turns subnormal, meets 1's last bit or overflows."""
    return [fmt.smallest, fmt.smallest_normal, fmt.eps / 2, 2 / fmt.eps, fmt.largest]


def thresholds(fmt: Format) -> Floats:
    """Where a power of x or exp(x) crosses one of those limits."""
    logs = [math.log(limit) for limit in limits(fmt)] + [math.log(fmt.smallest) - math.log(2)]
    roots = [log / power for log in logs for power in (1, 2, 3, 4, -1, -2, -3)]
    sizes = [math.exp(root) for root in roots if root < math.log(fmt.largest)]
    sizes += [abs(log) / rate for log in logs for rate in (1, 2)]
    # Kept to 30 bits, so that the last bit of a C library cannot move the grid.
    mantissas, powers = np.frexp(sizes)
    return fmt.round(np.ldexp(np.rint(mantissas * 2**30), powers - 30).clip(max=fmt.largest))


def both_sides(fmt: Format, marks: Floats) -> Floats:
    """Just to each side of every mark, and halfway to the next one."""
    ranks = np.unique(fmt.rank(marks))
    halfway = fmt.unrank(ranks[:-1] // 2 + ranks[1:] // 2)
    return np.concatenate([neighbours(fmt, marks, [1, 2 ** max(fmt.precision - 16, 3)]), halfway])


def ordinary(density: int = 1) -> Floats:
    """A dense sweep of everyday sizes, where hidden thresholds live."""
    steps = np.arange(-20 * 4 * density, 20 * 4 * density)
    octave, within = np.divmod(steps, 4 * density)
    logarithmic = np.ldexp(1 + (within + scatter(len(steps), 1)) / (4 * density), octave)
    near = (np.arange(48 * density) + scatter(48 * density, 2)) / (8 * density)
    far = 6 + (np.arange(40 * density) + scatter(40 * density, 3)) / density
    round_numbers = np.concatenate([np.arange(1, 25) / 4, np.arange(7, 41), np.arange(45, 125, 5)])
    return np.concatenate([logarithmic, near, far, round_numbers])


def few_sizes(fmt: Format) -> Floats:
    """One size of each kind, for products over several arguments."""
    low, high = math.sqrt(fmt.smallest_normal), math.sqrt(fmt.largest)
    extreme = [fmt.smallest, fmt.smallest_normal, low / 1024, low * 0.7, high * 1.3, fmt.largest]
    return fmt.round(
        [0, *extreme, fmt.eps / 3, 0.003, 0.3, 0.5, 1, 1.5, 2, 3, 5.5, 37, 1000, 3 / fmt.eps]
    )


def complexity(fmt: Format, points: Floats) -> Floats:
    """Lower for what is easier to read: few digits, a size near 1, no minus sign."""
    plain = np.where(np.isfinite(points) & (points != 0), np.abs(points), 1.0)
    digits = np.full(points.shape, 9.0)
    for count in (4, 3, 2, 1):
        digits[fmt.round(shortened(plain, count)) == plain] = count
    cost = digits + np.abs(np.frexp(plain)[1] - 1) / 2048 + np.signbit(points) / 4096
    return (cost - (points == 0) / 2 + np.isinf(points) * 9).sum(axis=1)


def shortened(values: Floats, digits: int) -> Floats:
    """Rounded to so many decimal digits."""
    return np.array([float(f"{x:.{digits}g}") for x in values.ravel().tolist()]).reshape(
        values.shape
    )
