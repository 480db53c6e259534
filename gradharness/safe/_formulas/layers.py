"""Normalisations and attention, along one axis."""

import math

from gradharness.safe._formulas.geometry_reductions import deviations, softmax
from gradharness.safe._formulas.geometry_vectors import length_of, to_one
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode, rounded
from gradharness.safe._graph.registry import ANY, op

_SPARE_BITS = 40  # a mean divides a tangent by the length, and XLA flushes subnormals


def _over_root_mean_square(scaled: SafeNode, scale: SafeNode, eps: Operand) -> SafeNode:
    """Of scaled / scale. With eps = 0, the zero vector gives 0 and has the Jacobian 0."""
    floor, count = rounded(xp.sqrt(eps), scaled.precision) * scale, length_of(scaled)
    value = xp.sqrt(xp.sum(scaled * scaled) / count + floor * floor)
    root = xp.with_slopes(value, (scaled, lambda: result / count))
    divisor = xp.where(root == 0, math.inf, root)
    sideways = xp.with_slopes(scaled, (scaled, 1), (root, lambda: -result))
    result: SafeNode = xp.with_slopes(scaled / divisor, (sideways, 1 / divisor))
    return result


@op(v=ANY)
def rms_norm(v: SafeNode, *, eps: Operand = 1e-6) -> SafeNode:
    """v / sqrt(mean(v²) + eps), with squares that neither overflow nor underflow."""
    scale = to_one(xp.maximum(xp.amax(abs(v)), xp.sqrt(eps)), _SPARE_BITS)
    return _over_root_mean_square(v * scale, scale, eps)


@op(v=ANY)
def layer_norm(v: SafeNode, *, eps: Operand = 1e-5) -> SafeNode:
    """(v - mean(v)) / sqrt(var(v) + eps). It is exactly 0 for equal entries."""
    # Equal entries are scaled up as far as can be, so their tangents must not take part.
    is_constant = (xp.amax(xp.indicator(v != xp.amax(v))) == 0) & (eps == 0)
    moving = xp.where(is_constant, xp.detach(v), v)
    return _over_root_mean_square(*deviations(moving, xp.sqrt(eps), _SPARE_BITS), eps)


@op(scores=ANY, values=ANY)
def attention(scores: SafeNode, values: SafeNode) -> SafeNode:
    """The mean of the values, weighted by softmax(scores). With every score masked it is 0."""
    weights = softmax(scores)
    # From the value that weighs most, so that equal values give no gradient at all.
    leading = xp.amax(xp.where(scores == xp.amax(scores), values, -math.inf))
    halved = values / 2 - xp.detach(leading) / 2
    by_scores = 2 * (weights * (halved - xp.sum(weights * halved)))
    value = xp.sum(weights * values)
    value = xp.where(xp.is_infinite(xp.amax(abs(values))), value, xp.finite(value))
    return xp.with_slopes(value, (scores, by_scores), (values, weights))
