"""Finding the mathematics of an ATen op. One that has no rule here is decomposed by torch."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from gradharness.exact.expr.library import Array
from gradharness.frameworks.torch.lowering import indexing, layers, matrices, movement, reductions
from gradharness.frameworks.torch.lowering.call import LoweredCall
from gradharness.lowering.elementwise import FORMULAS, each
from gradharness.lowering.entries import all_of

# ATen's names for the shared formulas, where they differ.
_FORMULA_NAMES = {
    **{f"logical_{name}": name for name in ("and", "or", "not", "xor")},
    **{f"bitwise_{name}": name for name in ("and", "or", "not", "xor")},
    **{"div": "divide", "sgn": "sign", "round": "rint", "log_sigmoid_forward": "log_sigmoid"},
    **{"igamma": "gammainc", "igammac": "gammaincc"},
    **{"clamp_min": "maximum", "clamp_max": "minimum", "fmax": "maximum", "fmin": "minimum"},
}


def _add(call: LoweredCall, alpha: float = 1) -> Array:
    a, b = (call.array(call.named[name]) for name in ("self", "other"))
    if call.name == "rsub":
        a, b = b, a
    return each("add" if call.name == "add" else "sub", a, b * call.array(alpha))


def _divide(call: LoweredCall, rounding_mode: str | None = None) -> Array:
    quotient = each("divide", call.array(call.named["self"]), call.array(call.named["other"]))
    rounding = "floor" if call.name == "floor_divide" else rounding_mode
    return each(rounding, quotient) if rounding else quotient


def _clamp(call: LoweredCall, self: Array) -> Array:
    for name, formula in (("min", "maximum"), ("max", "minimum")):
        if call.named[name] is not None:
            self = each(formula, self, call.array(call.named[name]))
    return self


def _copy(call: LoweredCall, self: Array, src: Array | None = None, dtype: Any = None) -> Array:
    source, target = call.tensors[-1], dtype or call.tensors[0].dtype
    array = self if src is None else np.broadcast_to(src, self.shape)
    is_whole = not target.is_floating_point and str(target) != "torch.bool"
    return each("trunc", array) if is_whole and source.is_floating_point() else array


def _assert(call: LoweredCall, self: Array) -> Sequence[Array]:
    call.path.require(FORMULAS["ne"](self.item(), 0))
    return []


def _require_success(call: LoweredCall, info: Array) -> Sequence[Array]:
    call.path.require(all_of(list(each("eq", info, 0).flat)))
    return []


# Each gets the arguments that it names, with tensors as arrays of nodes, and perhaps the call.
_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("add", "sub", "rsub"), _add),
    **dict.fromkeys(("div", "floor_divide"), _divide),
    **dict.fromkeys(("copy", "_to_copy"), _copy),
    "clamp": _clamp,
    "round": lambda self, decimals=0: each("rint", self * 10**decimals) / 10**decimals,
    "polygamma": lambda self, n: each("polygamma", n, self),
    "lerp": lambda call, self, end: self + (end - self) * call.array(call.named["weight"]),
    "masked_fill": lambda call, self, mask: each("where", mask, call.array(call.args[2]), self),
    "fill": lambda call: call.array(call.named["value"]),
    "zero": lambda call: call.array(0.0),
    "_assert_async": _assert,
    "_linalg_check_errors": _require_success,
    **movement.RULES,
    **indexing.RULES,
    **reductions.RULES,
    **matrices.RULES,
    **layers.RULES,
}


def apply(call: LoweredCall) -> Sequence[Array | None] | None:
    """The op's first outputs; None if it has no rule."""
    if call.name == "binary_cross_entropy":  # its decomposition omits this check
        for share in (*call.arrays("self").flat, *call.arrays("target").flat):
            call.path.require(FORMULAS["and"](FORMULAS["ge"](share, 0), FORMULAS["le"](share, 1)))
    if rule := _RULES.get(call.name):
        wanted = _parameters(rule)
        given = {name: call.arrays(name) for name in wanted if name in call.named}
        result = rule(**given, **({"call": call} if "call" in wanted else {}))
        return result if isinstance(result, list | tuple) else [result]
    name = _FORMULA_NAMES.get(call.name, call.name.removeprefix("special_"))
    is_bitwise = call.name.startswith("bitwise") and str(call.tensors[0].dtype) != "torch.bool"
    if name not in FORMULAS or is_bitwise:
        return None
    return [each(name, *map(call.array, call.args))]


@cache
def _parameters(rule: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(rule).parameters)
