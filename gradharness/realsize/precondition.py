"""`--where` on whole arrays."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from gradharness.errors import choose
from gradharness.exact.expr.syntax import parse
from gradharness.realsize.numbers import Array, is_floating, wide
from gradharness.realsize.subject import as_identifier

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("all", "any", "abs", "sum", "sqrt", "exp", "log")},
    "max": lambda *x: reduce(np.maximum, x) if x[1:] else np.max(x[0]),
    "min": lambda *x: reduce(np.minimum, x) if x[1:] else np.min(x[0]),
    "norm": np.linalg.norm,
    "dot": np.vdot,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: operator.pow},
    **{ast.Div: operator.truediv, ast.USub: operator.neg, ast.UAdd: operator.pos},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Not: np.logical_not},
    **{ast.And: np.logical_and, ast.Or: np.logical_or},
}


def holds(text: str, arrays: Mapping[str, Array]) -> bool:
    """Raises `NotImplementedError` for a part of the language that only the exact truth has."""
    named = {as_identifier(name): array for name, array in arrays.items()}
    return bool(np.all(_value(parse(text), named)))


def _value(node: ast.expr, arrays: Mapping[str, Array]) -> Any:
    def of(other: ast.expr) -> Any:
        return _value(other, arrays)

    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.Name(id=name) if name in ("pi", "inf") and name not in arrays:
            return getattr(np, name)
        case ast.Name(id=name):
            array = arrays[choose("argument", name, arrays)]
            return wide(array) if is_floating(array) else array
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(of, args))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](of(left), of(right))
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](of(operand))
        case ast.BoolOp(op=op, values=values):
            return reduce(_OPERATORS[type(op)], map(of, values))
        case ast.Compare(left=left, ops=ops) if all(type(op) in _OPERATORS for op in ops):
            pairs = zip(ops, pairwise(map(of, [left, *node.comparators])), strict=True)
            return reduce(np.logical_and, (_OPERATORS[type(op)](*pair) for op, pair in pairs))
    raise NotImplementedError(f"--where cannot compute {ast.unparse(node)[:60]} on whole arrays")
