"""The logistic function and the activations made of it."""

import math

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode
from gradharness.safe._graph.registry import op

# Beyond this every logistic tail has underflowed, and a polynomial in x has not overflowed.
TAIL = 2000.0
# Within this, 1 / (1 + exp(-x)) is a normal number with all its digits.
_PLAIN = 80.0


def _decay(x: SafeNode) -> SafeNode:
    return xp.exp(-abs(x))


def _sigmoid_times(factor: SafeNode, x: SafeNode) -> SafeNode:
    """factor × sigmoid(x), right where the sigmoid alone is subnormal."""
    careful = xp.times_exp(factor / (1 + _decay(x)), xp.minimum(x, 0))
    return xp.shortcut(x > -_PLAIN, factor * xp.logistic(x), careful)


def _sigmoid_slope(x: SafeNode) -> SafeNode:
    decay = _decay(x)
    lesser = xp.logistic(-abs(x))
    value = xp.shortcut(abs(x) < _PLAIN, lesser * (1 - lesser), decay / ((1 + decay) * (1 + decay)))
    slope: SafeNode = xp.with_slopes(value, (x, lambda: -slope * _centred(x)))
    return slope


def _centred(x: SafeNode) -> SafeNode:
    """2 sigmoid(x) - 1."""
    return xp.with_slopes(xp.tanh(0.5 * x), (x, lambda: 2 * _sigmoid_slope(x)))


@op()
def sigmoid(x: SafeNode) -> SafeNode:
    """1 / (1 + exp(-x)). The gradient keeps its digits in both tails."""
    decay = _decay(x)
    value = xp.shortcut(x > -_PLAIN, xp.logistic(x), xp.where(x < 0, decay, 1) / (1 + decay))
    return xp.with_slopes(value, (x, _sigmoid_slope(x)))


@op()
def log_sigmoid(x: SafeNode) -> SafeNode:
    """log(sigmoid(x))."""
    return xp.with_slopes(xp.minimum(x, 0) - xp.log1p(_decay(x)), (x, sigmoid(-x)))


@op()
def softplus(x: SafeNode, *, beta: Operand = 1.0) -> SafeNode:
    """log(1 + exp(beta x)) / beta."""
    scaled = beta * x
    ramp = xp.where(beta > 0, xp.maximum(x, 0), xp.minimum(x, 0))
    return xp.with_slopes(ramp + xp.log1p(_decay(scaled)) / beta, (x, sigmoid(scaled)))


@op()
def softplus_threshold(x: SafeNode, *, beta: Operand = 1.0, threshold: Operand = 20.0) -> SafeNode:
    """x where beta x is above the threshold, and softplus(x) elsewhere."""
    edge = threshold / beta
    is_linear = ((x > edge) & (beta > 0)) | ((x < edge) & (beta < 0))
    return xp.where(is_linear, x, softplus(x, beta=beta))


def _gated(x: SafeNode, near: SafeNode, gate: SafeNode, rate: Operand, bend: Operand) -> SafeNode:
    """x × sigmoid(gate). The gate, and its two derivatives, are functions of the clamped x."""
    value = xp.where(x > TAIL, x, _sigmoid_times(near, gate))
    slope = _sigmoid_times(1 + near * rate * sigmoid(-gate), gate)
    curvature = _sigmoid_slope(gate) * (2 * rate + near * (bend - rate * rate * _centred(gate)))
    return xp.with_slopes(value, (x, xp.with_slopes(slope, (x, curvature))))


@op()
def silu(x: SafeNode) -> SafeNode:
    """x sigmoid(x)."""
    near = xp.clamp(x, -TAIL, TAIL)
    return _gated(x, near, near, 1, 0)


@op()
def gelu_tanh(x: SafeNode) -> SafeNode:
    """The tanh form of gelu: x (1 + tanh(sqrt(2 / π) (x + 0.044715 x³))) / 2."""
    linear = math.sqrt(8 / math.pi)
    cubic = linear * 0.044715
    near = xp.clamp(x, -TAIL, TAIL)
    square = near * near
    gate = near * (linear + cubic * square)
    return _gated(x, near, gate, linear + 3 * cubic * square, 6 * cubic * near)


@op()
def mish(x: SafeNode) -> SafeNode:
    """x tanh(softplus(x))."""
    # With exp(x) = p / q and neither above 1, the tanh is p (p + 2q) / (p² + 2pq + 2q²).
    near = xp.clamp(x, -TAIL, TAIL)
    negative_part = xp.where(near < 0, near, 0)
    p, q = xp.exp(negative_part), xp.exp(negative_part - near)
    both = p + q
    divisor = p * (both + q) + 2 * (q * q)
    gate_over_p = (both + q) / divisor
    rate_over_p = 4 * both * (q / divisor) * (q / divisor)
    numerator = p * (p * (p + 4 * q) + (4 * near + 6) * (q * q)) + 4 * (near + 1) * (q * q * q)
    slope = xp.times_exp(numerator / (divisor * divisor), negative_part)
    curvature = p * rate_over_p * (2 + near * (q - 2 * p * p * gate_over_p) / both)
    value = xp.times_exp(xp.maximum(x, -TAIL) * gate_over_p, negative_part)
    return xp.with_slopes(value, (x, xp.with_slopes(slope, (x, curvature))))
