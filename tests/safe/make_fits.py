"""Writes gradharness/safe/_formulas/fits.py: `python tests/safe/make_fits.py > that file`."""

from functools import cache

from mpmath import mp

HEADER = '''\
"""Polynomials fitted to slowly varying parts of special functions.

Written by tests/safe/make_fits.py, which says what each one approximates.
"""

from gradharness.safe._graph.xp import Fit, Root

# fmt: off'''


def erfc_tail(x):
    """P, where erfcx(x) = 1 / (sqrt(pi) (x + 1 / (2x + P)))."""
    return 1 / (mp.exp(-x * x) / (mp.sqrt(mp.pi) * mp.erfc(x)) - x) - 2 * x


def i0e(x):
    return mp.besseli(0, x) * mp.exp(-x)


def i1e(x):
    return mp.besseli(1, x) * mp.exp(-x)


def i1e_slope(x):
    return i0e(x) - i1e(x) * (1 + 1 / x)


def gelu_tail_slope(x):
    """gelu'(-x) exp(x² / 2)."""
    return (mp.ncdf(-x) - x * mp.npdf(x)) * mp.exp(x * x / 2)


def lgamma_rest(zero):
    """R, where lgamma(x) = (x - 1/2) log(x / zero) + (x - zero) R."""
    return lambda x: (mp.loggamma(x) - (x - 0.5) * mp.log(x / zero)) / (x - zero)


@cache
def root(function):
    return mp.findroot(function, 1)


def over_root(function):
    return lambda x: function(x) / (x - root(function))


ROOTS = {"DIGAMMA_ROOT": mp.digamma, "GELU_ROOT": gelu_tail_slope, "I1E_ROOT": i1e_slope}

# name: (function, start, spread). The variable is (x - start - spread) / (x - start + spread).
FITS = {
    "ERFC_TAIL": (erfc_tail, 0, 3),
    "LGAMMA_AROUND_ONE": (lgamma_rest(1), 0.5, 2),
    "LGAMMA_AROUND_TWO": (lgamma_rest(2), 1.5, 4),
    "GELU_TAIL": (over_root(gelu_tail_slope), 0, 4),
    "I1E_SLOPE": (lambda x: over_root(i1e_slope)(x) * (x + 1) ** 2.5, 1, 12),
    "I0E_TIMES_SQRT": (lambda x: i0e(x) * mp.sqrt(x), 2, 6),
    "I1E_TIMES_SQRT": (lambda x: i1e(x) * mp.sqrt(x), 2, 6),
    "I0E_SLOPE_TIMES_POWER": (lambda x: (i1e(x) - i0e(x)) * x * mp.sqrt(x), 2, 8),
}


def fit(function, start, spread, digits):
    """Monomial coefficients of the Chebyshev series, cut where its terms stop mattering."""
    count = 64
    angles = [mp.pi * (k + 0.5) / count for k in range(count)]
    values = [function(start + spread * (1 + mp.cos(a)) / (1 - mp.cos(a))) for a in angles]
    series = [
        mp.fdot(values, [mp.cos(n * a) for a in angles]) * (2 if n else 1) / count
        for n in range(count)
    ]
    while abs(series[-1]) + abs(series[-2]) < abs(series[0]) * 2.0 ** -(digits + 2):
        series.pop()
    series.pop()
    total = [mp.zero] * len(series)
    previous, current = [0, 1], [1]
    for weight in series:
        for power, coefficient in enumerate(current):
            total[power] += weight * coefficient
        doubled = [0, *(2 * c for c in current)]
        padded = previous + [0] * (len(doubled) - len(previous))
        previous, current = current, [a - b for a, b in zip(doubled, padded, strict=True)]
    return [float(coefficient) for coefficient in total]


def source():
    lines = [HEADER]
    with mp.workprec(200):
        for name, function in ROOTS.items():
            nearest = float(root(function))
            lines.append(f"{name} = Root({nearest!r}, {float(root(function) - nearest)!r})")
        for name, (function, start, spread) in FITS.items():
            lines.append(f"{name} = Fit(\n    start={start},\n    spread={spread},")
            for field, digits in (("single", 24), ("double", 53)):
                numbers = [f"{c!r}," for c in fit(function, start, spread, digits)]
                rows = [" ".join(numbers[i : i + 3]) for i in range(0, len(numbers), 3)]
                lines += [f"    {field}=(", *(f"        {row}" for row in rows), "    ),"]
            lines.append(")")
    return "\n".join([*lines, "# fmt: on"])


if __name__ == "__main__":
    print(source())
