"""Reductions, scans and orderings."""

from functools import partial
from typing import Any

import numpy as np

from gradharness.exact.expr.library import Array
from gradharness.frameworks.torch.lowering.call import LoweredCall
from gradharness.frameworks.torch.lowering.unsorted import top_unsorted
from gradharness.lowering import arrays, entries
from gradharness.lowering.arrays import REDUCERS, Axes, norm_of, positions, reduce
from gradharness.lowering.elementwise import each


def _axes(dim: Any) -> Axes:
    return None if dim is None or dim == [] else dim


def _plain(name: str, self: Array, dim: Any = None, keepdim: bool = False) -> Array:
    return reduce(name, self, _axes(dim), keepdim)


def _extreme(call: LoweredCall, self: Array, dim: Any = None, keepdim: bool = False) -> list[Array]:
    names = [call.name] if dim is None else [call.name, f"arg{call.name}"]
    return [reduce(name, self, dim, keepdim) for name in names]


def _norm(self: Array, ord: float, dim: Any, keepdim: bool) -> Array:
    return reduce(partial(norm_of, order=ord), self, _axes(dim), keepdim)


def _spread(
    call: LoweredCall, self: Array, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> list[Array]:
    correction = int(call.named["unbiased"]) if "unbiased" in call.named else correction
    mean = reduce("mean", self, _axes(dim), keep=True)
    squares = reduce("sum", each("square", self - mean), _axes(dim), keepdim)
    divisor = self.size // max(mean.size, 1) - (1 if correction is None else correction)
    variance = squares / divisor if divisor > 0 else np.full(squares.shape, entries.NAN)
    return [each("sqrt", variance) if call.name.startswith("std") else variance, mean]


def _running_extreme(call: LoweredCall, self: Array, dim: int) -> list[Array]:
    name = call.name.removeprefix("cum")

    def latest(line: list[Any]) -> list[Any]:
        return [k - REDUCERS[f"arg{name}"](line[k::-1]) for k in range(len(line))]

    return [arrays.accumulate(name, self, dim), arrays.along(latest, self, dim)]


def _sort(self: Array, dim: int, descending: bool = False) -> list[Array]:
    self = np.atleast_1d(self)
    return arrays.sort(self, [positions(self.shape)[dim]], dim, descending)


def _top(
    call: LoweredCall, self: Array, k: int, dim: int, largest: bool, sorted: bool
) -> list[Array]:
    is_open = not sorted and k > 1
    if is_open and call.path.setting.in_own_order:
        return top_unsorted(self, k, dim, largest)
    order = call.path.order(k) if is_open else range(k)
    return [np.take(part, order, dim) for part in _sort(self, dim, largest)]


def _kth(self: Array, k: int, dim: int) -> list[Array]:
    return [np.take(part, [k - 1], dim) for part in _sort(self, dim)]


def _median(self: Array, dim: int | None = None) -> list[Array]:
    self = self.ravel() if dim is None else np.atleast_1d(self)
    return _kth(self, (self.shape[dim or 0] + 1) // 2, dim or 0)


RULES: dict[str, Any] = {
    **{name: partial(_plain, name) for name in REDUCERS},
    **{"amax": partial(_plain, "max"), "amin": partial(_plain, "min")},
    **{"_is_all_true": partial(_plain, "all"), "_is_any_true": partial(_plain, "any")},
    **dict.fromkeys(("max", "min"), _extreme),
    **dict.fromkeys(("var", "std", "var_mean", "std_mean"), _spread),
    **dict.fromkeys(("cummax", "cummin"), _running_extreme),
    **dict.fromkeys(("median", "nanmedian"), _median),
    "linalg_vector_norm": _norm,
    "cumsum": lambda self, dim: arrays.accumulate("sum", self, dim),
    "cumprod": lambda self, dim: arrays.accumulate("prod", self, dim),
    "logcumsumexp": lambda self, dim: arrays.accumulate("logsumexp", self, dim),
    "_softmax": lambda self, dim: arrays.softmax(self, dim),
    "_log_softmax": lambda self, dim: self - reduce("logsumexp", self, dim, keep=True),
    "sort": _sort,
    "topk": _top,
    "kthvalue": _kth,
}
