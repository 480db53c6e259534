"""Faults planted in the safe ops' own formulas, and rewrites that keep them correct."""

import inspect
import sys
from dataclasses import dataclass, replace
from typing import Any

from gradharness.safe._formulas import ops_for
from gradharness.safe._graph.registry import OPS, OpDefinition


@dataclass(frozen=True)
class Edit:
    op: str
    kind: str
    old: str  # stands once in the module of the op's formula
    new: str

    def apply(self, name: str) -> OpDefinition:
        """The edited op, offered to the frameworks' wiring under a new name."""
        original = ops_for("torch")[self.op]
        source = inspect.getsource(sys.modules[original.formula.__module__])
        if source.count(self.old) != 1:
            raise ValueError(f"{self.op}: {self.old!r} stands {source.count(self.old)} times")
        kept = dict(OPS)
        try:
            scope: dict[str, Any] = {"__name__": name}
            exec(source.replace(self.old, self.new), scope)
            edited = replace(OPS[self.op], name=name)
        finally:
            OPS.update(kept)
        OPS[name] = edited
        return edited


def _edits(kind: str, *rows: tuple[str, str, str]) -> list[Edit]:
    return [Edit(op, kind, old, new) for op, old, new in rows]


FAULTS = [
    *_edits(
        "guard removed",
        ("sqrt", "xp.where(root <= 0, 0, 0.5 / root)", "0.5 / root"),
        ("acos", "xp.where(gap == 0, 0, 1 / xp.sqrt(gap))", "1 / xp.sqrt(gap)"),
        (
            "acosh",
            "xp.where(root <= 0, 0, 1 / xp.maximum(root, x - 1))",
            "1 / xp.maximum(root, x - 1)",
        ),
        ("cbrt", "xp.where(is_own_root, 0, slope)", "slope"),
        ("entr", "xp.where(at_zero, 0, -1 - logarithm)", "-1 - logarithm"),
        ("entr", "xp.where(at_zero, 0, -x * logarithm)", "-x * logarithm"),
        ("atan2", "squares = xp.where(squares == 0, math.inf, squares)", "pass"),
        ("hypot", "divisor = xp.where(root == 0, math.inf, root)", "divisor = root"),
        ("norm", "(v, direction)", "(v, v * scale / root)"),
        ("sinc", "near_zero = abs(x) < 0.5", "near_zero = x == 0"),
    ),
    *_edits(
        "guard widened",
        ("sqrt", "root <= 0, 0, 0.5", "root <= 1e-6, 0, 0.5"),
        ("sqrt", "root <= 0, 0, 0.5", "root <= 1e-20, 0, 0.5"),
        ("asin", "gap == 0, 0", "abs(gap) < 1e-6, 0"),
        ("acosh", "root <= 0, 0", "root <= 1e-3, 0"),
        ("entr", "at_zero = x == 0", "at_zero = abs(x) < 1e-12"),
        ("hypot", "root == 0, math.inf", "root < 1, math.inf"),
        ("relu", "xp.indicator(x > 0)", "xp.indicator(x > 1e-30)"),
        ("hardsigmoid", "abs(x) < 3, 1 / 6", "abs(x) < 2.99999, 1 / 6"),
    ),
    *_edits(
        "wrong sign",
        ("acos", "(x, -_asin_slope(x))", "(x, _asin_slope(x))"),
        ("entr", "-1 - logarithm", "1 - logarithm"),
        ("copysign", "xp.sign(x) * xp.copysign(1, y)", "xp.sign(x) * xp.where(y < 0, -1, 1)"),
        ("fmod", "xp.detach(-whole)", "xp.detach(whole)"),
        ("log_sigmoid", "(x, sigmoid(-x))", "(x, sigmoid(x))"),
        ("atan", "-2 * slope * (", "2 * slope * ("),
        ("sinc", "small_slope = x * ", "small_slope = xp.where(abs(x) < 1e-4, -x, x) * "),
    ),
    *_edits(
        "wrong tie",
        (
            "maximum",
            "(x, share), (y, 1 - share)",
            "(x, x * 0 + xp.indicator(x >= y)), (y, xp.indicator(y >= x))",
        ),
        ("minimum", "(y, 1 - share)", "(y, xp.where(x == y, 0, 1 - share))"),
        ("abs", "(x, xp.sign(x)))", "(x, xp.where(x == 0, 2, xp.sign(x))))"),
        ("leaky_relu", "xp.where(x == 0, least, left)", "xp.where(x == 0, 0, left)"),
        ("hardshrink", " | (lambd == 0)", ""),
        ("hardswish", "xp.where(x <= -3, 0,", "xp.where(x <= -3, xp.indicator(x == -3),"),
        ("logaddexp", "xp.where(x == y, 0, x - y)", "x - y"),
    ),
    *_edits(
        "wrong series",
        ("sinc", "(2 * k + 2) * _sinc_term(k + 1)", "(2 * k + 2) * _sinc_term(k + 1) * (k < 3)"),
        ("sinc", "near_zero = abs(x) < 0.5", "near_zero = abs(x) < 2"),
        ("sinc", "near_zero = abs(x) < 0.5", "near_zero = abs(x) < 1e-5"),
        ("sinh", "math.factorial(2 * k + 3)", "math.factorial(2 * k + 3 + (k == 4))"),
        ("gelu_tanh", "0.044715\n", "0.04472\n"),
        ("expm1", "return xp.expm1(x)", "return xp.exp(x) - 1"),
    ),
    *_edits(
        "overflow",
        ("norm", "root / scale, (v, direction)", "xp.sqrt(xp.sum(v * v)), (v, direction)"),
        ("hypot", "scale = xp.rescaling(xp.maximum(abs(x), abs(y)))", "scale = 1"),
        ("divide", "xp.with_slopes(-value / y,", "xp.with_slopes(-x / (y * y),"),
        ("rsqrt", "-0.5 * value / x", "-0.5 * (value * value * value)"),
        ("cosh", "xp.by_precision(x, 88, 709)", "math.inf"),
        ("asinh", "LARGE = 2.0**60", "LARGE = math.inf"),
        ("sigmoid", "return xp.exp(-abs(x))", "return xp.exp(abs(x)) / xp.exp(2 * abs(x))"),
        (
            "log_cosh",
            "_tanh_with_slopes(xp.copysign(fall / (fall + 2), x), x)",
            "sinh(x) / cosh(x)",
        ),
    ),
]

CORRECT = [
    *_edits(
        "another subgradient",
        ("abs", "(x, xp.sign(x)))", "(x, xp.where(x < 0, -1, 1)))"),
        ("abs", "(x, xp.sign(x)))", "(x, xp.copysign(1, x)))"),
        ("relu", "xp.indicator(x > 0)", "xp.indicator(x >= 0)"),
        ("relu", "xp.indicator(x > 0)", "(1 + xp.sign(x)) / 2"),
        ("maximum", "x == y, 0.5", "x == y, 1"),
        ("minimum", "x == y, 0.5", "x == y, 0.25"),
        ("relu6", "(x > lo) & (x < hi)", "(x >= lo) & (x <= hi)"),
        ("hardsigmoid", "abs(x) < 3, 1 / 6", "abs(x) <= 3, 1 / 6"),
        ("hardswish", "xp.where(x >= 3, 1,", "xp.where(x > 3, 1,"),
        ("softshrink", "(abs(x) > lambd) | (lambd == 0)", "abs(x) >= lambd"),
        ("leaky_relu", "xp.where(x == 0, least, left)", "xp.where(x == 0, right, left)"),
    ),
    *_edits(
        "another finite slope",
        ("sqrt", "root <= 0, 0, 0.5", "root <= 0, 1, 0.5"),
        ("acos", "gap == 0, 0", "gap == 0, 1000"),
        ("entr", "xp.where(at_zero, 0, -1 - logarithm)", "xp.where(at_zero, 100, -1 - logarithm)"),
    ),
    *_edits(
        "another formula",
        ("sqrt", "0.5 / root", "0.5 * (root / x)"),
        ("square", "(x, 2 * x)", "(x, x + x)"),
        ("reciprocal", "xp.with_slopes(-value / x,", "xp.with_slopes(-(value * value),"),
        ("rsqrt", "-0.5 * value / x", "-0.5 * value * value * value"),
        ("asin", "gap = (1 - x) * (1 + x)", "gap = 1 - x * x"),
        ("sinc", "near_zero = abs(x) < 0.5", "near_zero = abs(x) < 0.375"),
        ("asinh", "LARGE = 2.0**60", "LARGE = 2.0**30"),
        ("log10", "math.log10(math.e)", "1 / math.log(10)"),
        ("softsign", "1 / divisor / divisor", "(1 / divisor) * (1 / divisor)"),
        ("sigmoid", "decay / ((1 + decay) * (1 + decay))", "decay / (1 + decay) / (1 + decay)"),
    ),
]
