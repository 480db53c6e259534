"""Convolutions, pools and losses that torch does not decompose."""

from typing import Any

import numpy as np
import torch

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.frameworks.torch.lowering.call import LoweredCall
from gradharness.frameworks.torch.lowering.movement import numbered, responses
from gradharness.lowering.arrays import REDUCERS, constants, lookup, reduce, sum_of
from gradharness.lowering.elementwise import each, log
from gradharness.lowering.limits import refuse_many_operations, unknown_op


def _convolution(call: LoweredCall, input: Array, weight: Array, bias: Array | None) -> Array:
    """With one weight at 1, torch's own op shows which input each output multiplies it by."""
    refuse_many_operations(weight.size * input[:, 0].size)
    table, numbers = np.array([g.ZERO, *input.flat], object), numbered(input.shape)
    terms = []
    for place, factor in np.ndenumerate(weight):
        unit = torch.zeros(weight.shape, dtype=torch.float64)
        unit[place] = 1
        sources = call.run(input=numbers, weight=unit, bias=None).round().long().numpy()
        terms.append(each(g.mul, table[sources], factor))
    result = reduce("sum", np.array(terms), 0)
    return result if bias is None else result + bias.reshape(-1, *(1,) * (result.ndim - 2))


def _max_pool(call: LoweredCall, self: Array) -> list[Array]:
    windows = responses(call) > 0
    plane = int(np.prod(self.shape[-(3 if "3d" in call.name else 2) :]))
    values, indices = [], []
    for window in windows.reshape(-1, self.size):
        members = list(self.ravel()[window])
        values.append(REDUCERS["max"](members))
        within_plane = constants(np.flatnonzero(window) % plane)
        indices.append(lookup(within_plane, [np.array(REDUCERS["argmax"](members))]).item())
    return [np.array(values, object), np.array(indices, object)]


def _ctc_loss(call: LoweredCall, log_probs: Array, blank: int) -> Array:
    if any(label.variables for label in call.arrays("targets").flat):
        raise unknown_op("ctc_loss", "its labels depend on the inputs")
    frames, lengths = (np.ravel(call.named[f"{name}_lengths"]) for name in ("input", "target"))
    targets = call.named["targets"].numpy()
    rows = targets if targets.ndim == 2 else np.split(targets, np.cumsum(lengths))
    losses = [
        -log(_likelihood(each("exp", log_probs[:count, k]), list(rows[k][: lengths[k]]), blank))
        for k, count in enumerate(frames)
    ]
    return np.array([g.constant(np.inf) if x is -log(0) else x for x in losses], object)


def _likelihood(probabilities: Array, labels: list[int], blank: int) -> Node:
    """The sum over all alignments, by the forward recursion."""
    states = [blank, *(state for label in labels for state in (label, blank))]
    reached = [g.ONE] + [g.ZERO] * (len(states) - 1)
    for frame in probabilities:
        may_skip = [k > 1 and state != states[k - 2] for k, state in enumerate(states)]
        arriving = [reached[max(k - 1 - may_skip[k], 0) : k + 1] for k in range(len(states))]
        reached = [g.mul(sum_of(x), frame[s]) for x, s in zip(arriving, states, strict=True)]
    return sum_of(reached[-2:])


RULES: dict[str, Any] = {
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    **{f"max_pool{count}d_with_indices": _max_pool for count in (2, 3)},
    **{f"adaptive_max_pool{count}d": _max_pool for count in (2, 3)},
    "_ctc_loss": _ctc_loss,
}
