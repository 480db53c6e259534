"""The incomplete gamma and beta functions of jets, from Arb's own."""

from collections.abc import Callable

from flint import arb, ctx

from gradharness.verify.jets import Ball, Jet


def _by_differences(function: Callable[..., Ball], *args: Jet) -> Jet:
    """Arb has no series in a shape. The step's error is far below the precision, but unbounded."""
    value = function(*(x.value for x in args))
    if not any(x.moves for x in args):
        return Jet(value)
    bits = ctx.prec
    step = min(arb(1), *(abs(x.value).mid() for x in args if x.moves)) * arb(2) ** -(bits // 2)
    with ctx.workprec(3 * bits):
        low, middle, high = (
            function(*(x.value + t * (x.first + t * x.second) for x in args))
            for t in (-step, arb(0), step)
        )
        return Jet(
            value, (high - low) / (2 * step), (high - 2 * middle + low) / (2 * step**2), True
        )


def gammainc(a: Jet, x: Jet) -> Jet:
    return _by_differences(lambda a, x: x.gamma_lower(a, regularized=1), a, x)


def gammaincc(a: Jet, x: Jet) -> Jet:
    return _by_differences(lambda a, x: x.gamma_upper(a, regularized=1), a, x)


def betainc(a: Jet, b: Jet, x: Jet) -> Jet:
    return _by_differences(lambda a, b, x: x.beta_lower(a, b, regularized=1), a, b, x)
