"""Losses on logits and probabilities."""

import math

from gradharness.safe._formulas.exponentials import log
from gradharness.safe._formulas.geometry_reductions import log_softmax, softmax
from gradharness.safe._formulas.logistic import sigmoid, softplus
from gradharness.safe._formulas.powers import quotient
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode
from gradharness.safe._graph.registry import ANY, op


@op(v=ANY)
def cross_entropy(v: SafeNode, *, label: Operand = 0.0) -> SafeNode:
    """-log_softmax(v) at the class `label`. If all classes are masked it is 0, with gradient 0."""
    is_label = xp.position(v) == label
    value = -xp.sum(xp.where(is_label, log_softmax(v), 0))
    return xp.nan_at(xp.sum(xp.indicator(is_label)) == 0, value)


@op(v=ANY)
def entropy(v: SafeNode) -> SafeNode:
    """The entropy of softmax(v). A masked class adds nothing."""
    shares, logs = softmax(v), log_softmax(v)
    logs = xp.with_slopes(xp.where(shares == 0, 0, logs), (logs, 1))
    value = -xp.sum(shares * logs)
    result: SafeNode = xp.with_slopes(value, (v, lambda: -shares * (logs + result)))
    return result


@op()
def kl_div(x: SafeNode, y: SafeNode) -> SafeNode:
    """y (log(y) - x), for a log-probability x and a target y. It is 0 where y is, whatever x."""
    is_ignored, excess = y == 0, log(y) - x
    value = xp.where(is_ignored, 0, y * excess)
    return xp.with_slopes(
        value, (x, xp.nan_at(y < 0, -y)), (y, xp.where(is_ignored, 0, excess + 1))
    )


@op()
def binary_cross_entropy(p: SafeNode, y: SafeNode, *, floor: Operand = -100.0) -> SafeNode:
    """-y log(p) - (1 - y) log(1 - p), with each logarithm held above `floor`."""
    is_outside = (p < 0) | (p > 1) | (y < 0) | (y > 1)
    logs, slopes = [], []
    for share, weight, logarithm in ((p, y, xp.log(p)), (1 - p, 1 - y, xp.log1p(-p))):
        is_floored = logarithm <= floor
        logs.append(xp.where(is_floored, floor, logarithm))
        slopes.append(xp.where(is_floored, 0, quotient(weight, share)))
    value = -y * logs[0] - (1 - y) * logs[1]
    by_p, by_y = (xp.nan_at(is_outside, later - earlier) for earlier, later in (slopes, logs))
    value = xp.where(is_outside, math.nan, value)
    return xp.with_slopes(value, (p, xp.steep(by_p, -slopes[0])), (y, by_y))


@op()
def binary_cross_entropy_with_logits(x: SafeNode, y: SafeNode) -> SafeNode:
    """The binary cross entropy of sigmoid(x) against a target y."""
    value = (1 - y) * softplus(x) + y * softplus(-x)
    return xp.with_slopes(value, (x, (1 - y) * sigmoid(x) - y * sigmoid(-x)), (y, -x))
