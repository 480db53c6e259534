"""The functions of the spec language, on arrays of nodes. A scalar is an array of no axes."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.errors import UsageError, within
from gradharness.exact.expr import graph as g
from gradharness.exact.expr import matrices
from gradharness.exact.expr.graph import ONE, ZERO, Node, as_number
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.primitives import CALLABLE

Array = NDArray[Any]

MAX_LENGTH = 64


def array(nodes: Any) -> Array:
    result = np.array(nodes, dtype=object)
    _check_shape(result.shape)
    return result


def _check_shape(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise UsageError("a vector is empty")
    if len(shape) > 3 or max(shape, default=0) > MAX_LENGTH or np.prod(shape) > MAX_LENGTH**2:
        raise UsageError(
            f"an array of shape {shape} is past the limit of {MAX_LENGTH} by {MAX_LENGTH}"
        )


def condition(node: Node) -> Node:
    if not node.is_condition:
        raise UsageError("a number stands where a condition, such as 'x > 0', is needed")
    return node


def entrywise(function: Callable[..., Node], *arrays: Array) -> Array:
    try:
        shape = np.broadcast_shapes(*(a.shape for a in arrays))
    except ValueError:
        raise UsageError(f"shapes {[a.shape for a in arrays]} do not fit together") from None
    _check_shape(shape)
    columns = zip(*(np.broadcast_to(a, shape).flat for a in arrays), strict=True)
    return np.array([function(*nodes) for nodes in columns], dtype=object).reshape(shape)


def numeric(function: Callable[..., Node]) -> Callable[..., Array]:
    return partial(entrywise, lambda *nodes: function(*map(as_number, nodes)))


def where(test: Array, a: Array, b: Array) -> Array:
    return entrywise(lambda c, x, y: g.select(condition(c), as_number(x), as_number(y)), test, a, b)


def _sign(x: Node) -> Node:
    return g.select(
        g.compare(">", x, ZERO), ONE, g.select(g.compare("<", x, ZERO), g.neg(ONE), ZERO)
    )


def _ceil(x: Node) -> Node:
    return g.neg(g.floor(g.neg(x)))


def _copysign(x: Node, y: Node) -> Node:
    return g.select(g.make("signbit", y), g.neg(g.absolute(x)), g.absolute(x))


def _logarithm(base: int) -> Callable[[Node], Node]:
    return lambda x: g.div(g.call("log", x), g.call("log", g.constant(base)))


def _reduction(combine: Callable[[Node, Node], Node], kind: Callable[[Node], Node]) -> Any:
    return lambda v: array(g.fold(combine, [kind(node) for node in v.flat]))


_sum = _reduction(g.add, as_number)
_times = numeric(g.mul)


def _extreme(choose: Callable[..., Node]) -> Callable[..., Array]:
    def apply(*arrays: Array) -> Array:
        if len(arrays) == 1:
            return array(choose(*map(as_number, arrays[0].flat)))
        return numeric(choose)(*arrays)

    return apply


def _vector(v: Array, length: int | None = None) -> Array:
    if v.ndim != 1 or length not in (None, len(v)):
        wanted = "a vector" if length is None else f"a vector of length {length}"
        raise UsageError(f"expected {wanted}, not shape {v.shape}")
    return v


def matmul(a: Array, b: Array) -> Array:
    if not (0 < a.ndim < 3 and 0 < b.ndim < 3) or a.shape[-1] != b.shape[0]:
        raise UsageError(f"shapes {a.shape} and {b.shape} have no dot product")
    if a.size * b.size // len(b) > 4 * MAX_LENGTH**2:
        raise UsageError(f"the product of shapes {a.shape} and {b.shape} is too large")
    rows, columns = a.reshape(-1, len(b)), b.reshape(len(b), -1).T
    products = [[_sum(_times(row, column)).item() for column in columns] for row in rows]
    return array(products).reshape(a.shape[:-1] + b.shape[1:])


def _cross(a: Array, b: Array) -> Array:
    a, b = _vector(a, 3), _vector(b, 3)
    once, twice = [1, 2, 0], [2, 0, 1]
    return numeric(g.sub)(_times(a[once], b[twice]), _times(a[twice], b[once]))


def _square(name: str, a: Array) -> Array:
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise UsageError(f"{name} takes a square matrix, of shape (n, n), not shape {a.shape}")
    return a


def _of_square(name: str, function: Callable[[Array], Any]) -> Callable[[Array], Array]:
    def apply(a: Array) -> Array:
        square = entrywise(as_number, _square(name, a))
        with within(name):
            return array(function(square))

    return apply


def _running(combine: Callable[[Node, Node], Node]) -> Callable[[Array], Array]:
    return lambda v: array(list(accumulate(map(as_number, _vector(v)), combine)))


def whole_number(a: Array) -> int:
    if a.ndim or a.item().op != "constant" or a.item().payload.denominator != 1:
        raise UsageError("an index or size must be a fixed whole number")
    return int(a.item().payload)


def _eye(size: int) -> Array:
    _check_shape((max(size, 0),) * 2)
    return array([[ONE if i == j else ZERO for j in range(size)] for i in range(size)])


_OF_A_SQUARE_MATRIX: dict[str, Callable[[Array], Any]] = {
    "det": matrices.determinant,
    "adjugate": matrices.adjugate,
    "cholesky": matrices.cholesky,
    "eigvalsh": matrices.eigenvalues,
    "svdvals": matrices.singular_values,
    "nuclear_norm": matrices.nuclear_norm,
    "sqrtm": matrices.square_root,
    "expm": matrices.exponential,
    "polar": matrices.polar_factor,
}
_ONE_ARGUMENT: dict[str, Callable[..., Array]] = {
    **{name: numeric(partial(g.call, name)) for name in CALLABLE},
    "abs": numeric(g.absolute),
    "sign": numeric(_sign),
    "floor": numeric(g.floor),
    "ceil": numeric(_ceil),
    "trunc": numeric(lambda x: g.select(g.compare("<", x, ZERO), _ceil(x), g.floor(x))),
    "signbit": numeric(partial(g.make, "signbit")),
    "isinf": numeric(partial(g.make, "isinf")),
    "log2": numeric(_logarithm(2)),
    "log10": numeric(_logarithm(10)),
    "len": lambda v: array(g.constant(len(v if v.ndim else _vector(v)))),
    "sum": _sum,
    "count": _sum,
    "prod": _reduction(g.mul, as_number),
    "mean": lambda v: array(g.div(_sum(v).item(), g.constant(v.size))),
    "norm": lambda v: array(g.call("sqrt", _sum(numeric(g.square)(v)).item())),
    "all": _reduction(g.both, condition),
    "any": _reduction(g.either, condition),
    "eye": lambda size: _eye(whole_number(size)),
    "diag": lambda v: v.diagonal() if v.ndim == 2 else _times(_eye(len(_vector(v))), v),
    "trace": lambda a: _sum(_square("trace", a).diagonal()),
    "cumsum": _running(g.add),
    "cumprod": _running(g.mul),
    **{name: _of_square(name, function) for name, function in _OF_A_SQUARE_MATRIX.items()},
}
_TWO_ARGUMENTS: dict[str, Callable[..., Array]] = {
    "pow": numeric(g.power),
    "atan2": numeric(partial(g.make, "atan2")),
    "hypot": numeric(lambda x, y: g.call("sqrt", g.add(g.square(x), g.square(y)))),
    "copysign": numeric(_copysign),
    "gammainc": numeric(partial(g.make, "tail", payload=Tail("gamma"))),
    "gammaincc": numeric(partial(g.make, "tail", payload=Tail("gamma", is_upper=True))),
    "dot": matmul,
    "cross": _cross,
    "outer": lambda a, b: _times(_vector(a)[:, None], _vector(b)),
}

# Each function with its number of arguments; None for one or more.
FUNCTIONS: dict[str, tuple[Callable[..., Array], int | None]] = {
    **{name: (function, 1) for name, function in _ONE_ARGUMENT.items()},
    **{name: (function, 2) for name, function in _TWO_ARGUMENTS.items()},
    "betainc": (numeric(partial(g.make, "tail", payload=Tail("beta"))), 3),
    "where": (where, 3),
    "min": (_extreme(g.minimum), None),
    "max": (_extreme(g.maximum), None),
}
SYNONYMS = {
    **{
        f"arc{name[1:]}": name
        for name in ("acos", "asin", "atan", "atan2", "acosh", "asinh", "atanh")
    },
    "minimum": "min",
    "maximum": "max",
    "power": "pow",
    "matmul": "dot",
    "fabs": "abs",
    "ln": "log",
}
