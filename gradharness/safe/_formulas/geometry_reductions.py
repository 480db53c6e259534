"""Reductions over a vector of any length."""

import math

from gradharness.safe._formulas.geometry_vectors import (
    frexp,
    ldexp,
    length_of,
    only,
    polar_of_scaled,
    scaled_difference,
)
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode
from gradharness.safe._graph.registry import ANY, op


@op(v=ANY)
def amax(v: SafeNode) -> SafeNode:
    """The largest entry. Ties share the gradient equally."""
    return xp.amax(v)


def _shares(v: SafeNode) -> tuple[SafeNode, SafeNode, SafeNode, SafeNode]:
    """The top entry, the weight of the rest, what moves as v - logsumexp(v), and the softmax."""
    top = xp.amax(v)
    leads = v == top
    weights = xp.where(leads, 1, xp.exp(v - top))
    rest = xp.sum(xp.where(leads, 0, weights)) + (xp.sum(xp.indicator(leads)) - 1)
    # Changes are measured from the leader's, so that its slope p (1 - p) does not cancel.
    leader = only(leads)
    relative = xp.where(leader, 0, v - xp.sum(xp.where(leader, v, 0)))
    average = xp.with_slopes(top, (relative, lambda: shares))
    value = xp.where(top == -math.inf, 0, weights / (1 + rest))
    centred = relative - average
    shares: SafeNode = xp.with_slopes(value, (centred, lambda: shares))
    return top, rest, centred, shares


@op(v=ANY)
def logsumexp(v: SafeNode) -> SafeNode:
    """log(sum(exp(v))). Entries may be -inf; if all are, so is the result, with the gradient 0."""
    top, rest, _, shares = _shares(v)
    return xp.with_slopes(top + xp.log1p(rest), (v, shares))


@op(v=ANY)
def softmax(v: SafeNode) -> SafeNode:
    """exp(v) / sum(exp(v)). An entry of -inf gets 0, even if all entries are -inf."""
    return _shares(v)[-1]


@op(v=ANY)
def log_softmax(v: SafeNode) -> SafeNode:
    """v - logsumexp(v). An entry of -inf stays so. If all are, the result is 0, with gradient 0."""
    top, rest, centred, _ = _shares(v)
    value = xp.where(top == -math.inf, 0, xp.where(v == top, 0, v - top) - xp.log1p(rest))
    return xp.with_slopes(value, (centred, xp.indicator(top > -math.inf)))


def deviations(v: SafeNode, least: Operand = 0, spare: int = 0) -> tuple[SafeNode, SafeNode]:
    """From the mean, as `scaled_difference` gives them."""
    # Differences from one entry are exact where those from the rounded mean are all error.
    offsets, scale = scaled_difference(v, xp.detach(xp.amax(v)), least, spare)
    count = length_of(v)
    # Tangents are scaled up too, and a sum of many would overflow before it is divided.
    mean = xp.with_slopes(xp.sum(offsets) / count, (xp.sum(offsets / count), 1))
    return offsets - mean, scale


@op(v=ANY)
def var(v: SafeNode, *, correction: Operand = 0.0) -> SafeNode:
    """The variance, with the divisor n - correction. It is exactly 0 for equal entries."""
    (scaled, scale), count = deviations(v), length_of(v)
    divisor = xp.nan_at(count <= correction, count - correction)
    slope = xp.with_slopes(2 * scaled / divisor / scale, (v - xp.sum(v) / count, 2 / divisor))
    return xp.with_slopes(xp.sum(scaled * scaled) / divisor / scale / scale, (v, slope))


@op(v=ANY)
def std(v: SafeNode, *, correction: Operand = 0.0) -> SafeNode:
    """The standard deviation, with the divisor n - correction. Equal entries give gradient 0."""
    count = length_of(v)
    root, scale, direction = polar_of_scaled(*deviations(v))
    divisor = xp.nan_at(count <= correction, xp.sqrt(count - correction))
    return xp.with_slopes(root / divisor / scale, (v, direction / divisor))


def _product_of_mantissas(mantissas: SafeNode) -> tuple[SafeNode, SafeNode]:
    """Again as a mantissa and an exponent, since enough of them leave the range too."""
    logarithm = xp.sum(xp.log2(abs(mantissas)))
    exponent = xp.rint(logarithm)
    plain = xp.prod(mantissas) * xp.power_of_two(-exponent)
    by_logarithms = xp.prod(xp.sign(mantissas)) * xp.exp2(logarithm - exponent)
    return xp.where(
        abs(logarithm) < xp.by_precision(exponent, 100, 900), plain, by_logarithms
    ), exponent


@op(v=ANY)
def prod(v: SafeNode) -> SafeNode:
    """The product of the entries. No partial product overflows or underflows.

    Where an entry is zero, derivatives are right up to the second.
    """
    mantissas, exponents = frexp(v)
    # A zero counts as a power of two so small that no other entries make up for it.
    negligible = -2 * xp.sum(abs(exponents)) - 8 * v.precision.max_exponent
    mantissas = xp.where(v == 0, xp.copysign(1, v), mantissas)
    exponents = xp.where(v == 0, negligible, exponents)
    mantissa, carried = _product_of_mantissas(mantissas)
    exponent = xp.sum(exponents) + carried
    logs = xp.with_slopes(v, (v, xp.where(v == 0, 0, 1 / v)))

    def monomial(value: SafeNode, logarithm: SafeNode) -> SafeNode:
        result: SafeNode = xp.with_slopes(value, (logarithm, lambda: result))
        return result

    # The Hessian is prod(v) / (v[i] v[j]) off its diagonal: an outer product, less its own
    # diagonal. The smallest entry has its row apart, as its term would drown all the others.
    smallest = only(abs(v) == -xp.amax(-abs(v)))
    without_each = mantissa / mantissas
    row = ldexp(
        without_each / xp.sum(xp.where(smallest, mantissas, 0)),
        exponent - exponents - xp.sum(xp.where(smallest, exponents, 0)),
    )
    row = monomial(row, xp.sum(xp.where(smallest, 0, logs)) - logs)
    row = xp.where(smallest | (xp.sum(xp.indicator(smallest)) == 0), 0, row)
    half = xp.floor(exponent / 2)
    left, right = (
        xp.where(smallest, 0, monomial(xp.finite(factor), xp.sum(logs) / 2 - logs))
        for factor in (
            ldexp(without_each, exponent - half - exponents),
            ldexp(1 / mantissas, half - exponents),
        )
    )
    weighted = xp.with_slopes(v, (v, right))
    # Here no product of some of the entries leaves the range, so none needs taking apart.
    is_moderate = xp.sum(abs(xp.log2(abs(v)))) < xp.by_precision(v, 100, 900)
    gradient = xp.with_slopes(
        xp.shortcut(is_moderate, xp.prod(v) / v, ldexp(without_each, exponent - exponents)),
        (xp.sum(weighted) - weighted, left),
        (xp.sum(xp.where(smallest, v, 0)), row),
        (xp.with_slopes(exponent, (v, row)), xp.indicator(smallest)),
    )
    value = xp.where(xp.amax(abs(v)) < math.inf, ldexp(mantissa, exponent), xp.prod(v))
    return xp.with_slopes(xp.shortcut(is_moderate, xp.prod(v), value), (v, xp.steep(gradient)))
