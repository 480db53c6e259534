"""The shape of one sample of each argument of a safe op."""

from gradharness.safe._graph.registry import COMPLEX, OPS

_STATED = {
    "cumprod": [(3,)],
    "logcumsumexp": [(3,)],
    "cdist": [(2, 3), (2, 3)],
    "slerp": [(4,), (4,), ()],
}


def shapes_of(name):
    if name in _STATED:
        return _STATED[name]
    return [OPS[name].shape_of(arg, 2) or (3,) for arg in OPS[name].args]


def on_real_numbers(names):
    return [name for name in names if name not in OPS or COMPLEX not in OPS[name].args.values()]
