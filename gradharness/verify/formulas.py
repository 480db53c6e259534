"""A second reading of a spec's formulas, from their text to jets.

It shares no code with `exact/expr`, so that a fault there cannot confirm itself. It expects
formulas that the loader has already accepted.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from flint import arb

from gradharness.verify import incomplete, matrices
from gradharness.verify.jets import ONE, SMOOTH, Imprecise, Jet, constant, exp, sqrt

_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_ORDERS_THAT_HOLD = {
    ast.Lt: (-1,),
    ast.LtE: (-1, 0),
    ast.Eq: (0,),
    ast.NotEq: (-1, 1),
    ast.GtE: (0, 1),
    ast.Gt: (1,),
}
_SYNONYMS = {"minimum": "min", "maximum": "max", "power": "pow", "fabs": "abs", "ln": "log"}
_NAUGHT = constant(0)


@cache
def parse(text: str) -> ast.expr:
    """The syntax tree, with each number kept as its decimal text."""
    text = " ".join(text.replace("−", "-").split())
    tree = ast.parse(text, mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            node.value = str(ast.get_source_segment(text, node)).replace("_", "")
    return tree


def _each(function: Callable[..., Any], *arguments: Any) -> Any:
    return np.frompyfunc(function, len(arguments), 1)(*arguments)


def _numbers(values: Any) -> Any:
    """A condition counts as 1 or 0."""
    return _each(lambda x: x if isinstance(x, Jet) else constant(int(x)), values)


def _total(values: Any) -> Any:
    return reduce(operator.add, np.ravel(values))


class Reader:
    """Evaluates formulas at one point, and notes the branches that it takes."""

    def __init__(self, names: Mapping[str, Any], definitions: Mapping[str, str]) -> None:
        self.names = dict(names)
        self.definitions = definitions
        self.branches: list[int] = []
        self.on_a_tie = False  # whether moving along the line changes a branch at once

    def read(self, text: str) -> Any:
        return self.evaluate(parse(text))

    def numbers(self, text: str) -> Any:
        return _numbers(self.read(text))

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=number):
                return number if isinstance(number, bool) else constant(number)
            case ast.Attribute(attr="T"):
                return np.transpose(self.evaluate(node.value))
            case ast.Name(id=name) | ast.Attribute(attr=name):
                return self.lookup(name)
            case ast.UnaryOp(op=ast.Not()):
                return _each(operator.not_, self.evaluate(node.operand))
            case ast.UnaryOp(op=sign):
                operand = _numbers(self.evaluate(node.operand))
                return -operand if isinstance(sign, ast.USub) else operand
            case ast.BinOp():
                a, b = _numbers(self.evaluate(node.left)), _numbers(self.evaluate(node.right))
                is_product = isinstance(node.op, ast.MatMult)
                return a @ b if is_product else _each(_ARITHMETIC[type(node.op)], a, b)
            case ast.BoolOp():
                return self.connect(isinstance(node.op, ast.And), map(self.evaluate, node.values))
            case ast.Compare():
                pairs = pairwise(_numbers(self.evaluate(n)) for n in (node.left, *node.comparators))
                return self.connect(True, map(self.compare, node.ops, pairs))
            case ast.IfExp():
                return self.choose(node.test, node.body, node.orelse)
            case ast.Call(func=ast.Name(id="where") | ast.Attribute(attr="where")):
                return self.choose(*node.args)
            case ast.Call(func=ast.Name(id="all"), args=[ast.Compare(ops=[ast.Eq()]) as equation]):
                return self.all_equal(equation)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                entries = self.spread(items)
                if len(set(map(np.shape, entries))) > 1:  # a tuple of unlike results
                    return np.concatenate(entries, axis=None)
                return np.array(entries, dtype=object)
            case ast.Subscript():
                return self.evaluate(node.value)[self.index(node.slice)]
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                return self.call(
                    _SYNONYMS.get(name, name.replace("arc", "a")), self.spread(node.args)
                )
        raise NotImplementedError(ast.dump(node))

    def lookup(self, name: str) -> Any:
        if name not in self.names and name in self.definitions:
            self.names[name] = self.read(self.definitions[name])
        if name in self.names:
            return self.names[name]
        if name in ("true", "false"):
            return name == "true"
        return Jet({"pi": arb.pi, "e": arb.const_e, "inf": arb.pos_inf}[name]())

    def choose(self, test: ast.expr, body: ast.expr, otherwise: ast.expr) -> Any:
        condition = self.evaluate(test)
        if np.all(condition) or not np.any(condition):
            options = [self.evaluate(body if np.all(condition) else otherwise)] * 2
        else:
            options = [self.evaluate(body), self.evaluate(otherwise)]
        return _each(lambda holds, a, b: a if holds else b, condition, *options)

    def all_equal(self, equation: ast.Compare) -> bool:
        """Arrays that differ in one entry still differ nearby, whichever other entries tie."""
        was_on_a_tie = self.on_a_tie
        if np.all(self.evaluate(equation)):
            return True
        self.on_a_tie = was_on_a_tie
        return False

    def spread(self, items: list[ast.expr]) -> list[Any]:
        entries: list[Any] = []
        for item in items:
            if isinstance(item, ast.Starred):
                entries.extend(self.evaluate(item.value))
            else:
                entries.append(self.evaluate(item))
        return entries

    def index(self, node: ast.expr | None) -> Any:
        if isinstance(node, ast.Slice):
            return slice(self.index(node.lower), self.index(node.upper), self.index(node.step))
        if isinstance(node, ast.Tuple):
            return tuple(map(self.index, node.elts))
        return None if node is None else int(self.evaluate(node).value.unique_fmpz())

    def connect(self, conjunction: bool, conditions: Any) -> Any:
        """`and` or `or`, which stops as soon as its answer is known."""
        result = conjunction
        for condition in conditions:
            result = _each(operator.and_ if conjunction else operator.or_, result, condition)
            if np.ndim(result) == 0 and result != conjunction:
                break
        return result

    def compare(self, relation: ast.cmpop, sides: tuple[Any, Any]) -> Any:
        return _each(lambda a, b: self.order(a, b) in _ORDERS_THAT_HOLD[type(relation)], *sides)

    def order(self, a: Jet, b: Jet = _NAUGHT) -> int:
        if a is b and b is not _NAUGHT:
            return 0  # as the largest entry of v is compared with max(v)
        if a.value == b.value:
            self.on_a_tie |= a.moves or b.moves
        elif not (a.value < b.value or a.value > b.value):
            raise Imprecise
        self.branches.append(int(a.value > b.value) - int(a.value < b.value))
        return self.branches[-1]

    def floor(self, x: Jet) -> Jet:
        whole = x.value.floor()
        if not whole.is_exact():
            raise Imprecise
        self.on_a_tie |= x.moves and x.value == whole
        self.branches.append(hash(whole.man_exp()))
        return Jet(whole)

    def signbit(self, x: Jet) -> bool:
        return self.order(x) < 0 or x.minus_zero

    def absolute(self, x: Jet) -> Jet:
        return -x if self.order(x) < 0 else Jet(x.value, x.first, x.second, x.moves)

    def atan2(self, y: Jet, x: Jet) -> Jet:
        if abs(y.value).mid() > abs(x.value).mid():
            return Jet(arb.pi() / 2 * self.side(y)) - SMOOTH["atan"](x / y)
        if x.value.is_zero():
            self.on_a_tie |= x.moves or y.moves
            return Jet(arb.pi() * x.minus_zero * (-1 if y.minus_zero else 1))
        turn = 0 if self.side(x) > 0 else -1 if self.signbit(y) else 1
        return Jet(arb.pi() * turn) + SMOOTH["atan"](y / x)

    def side(self, x: Jet) -> int:
        """The sign of a number where it chooses a formula, not a piece of the function."""
        return Reader({}, {}).order(x)

    def extreme(self, wanted: int, *arguments: Any) -> Any:
        def better(a: Jet, b: Jet) -> Jet:
            return b if self.order(b, a) == wanted else a

        if len(arguments) == 1:
            return reduce(better, np.ravel(arguments[0]))
        return reduce(lambda a, b: _each(better, a, b), arguments)

    def call(self, name: str, arguments: list[Any]) -> Any:
        if name in ("all", "any"):
            return bool((np.all if name == "all" else np.any)(*arguments))
        arguments = [_numbers(argument) for argument in arguments]
        if name in ("min", "max"):
            return self.extreme(1 if name == "max" else -1, *arguments)
        if name in _ON_ARRAYS:
            return _ON_ARRAYS[name](*arguments)
        if name in SMOOTH:
            return _each(SMOOTH[name], *arguments)
        return _each(lambda *entries: _ON_ENTRIES[name](self, *entries), *arguments)


_ON_ENTRIES: dict[str, Callable[..., Any]] = {
    "abs": Reader.absolute,
    "floor": Reader.floor,
    "signbit": Reader.signbit,
    "atan2": Reader.atan2,
    "sign": lambda r, x: constant(r.order(x)),
    "ceil": lambda r, x: -r.floor(-x),
    "trunc": lambda r, x: -r.floor(-x) if r.side(x) < 0 else r.floor(x),
    "copysign": lambda r, x, y: -r.absolute(x) if r.signbit(y) else r.absolute(x),
    "isinf": lambda r, x: abs(x.value) == arb.pos_inf(),
    "pow": lambda r, x, y: x**y,
    "hypot": lambda r, x, y: sqrt(x * x + y * y),
    "gammainc": lambda r, a, x: incomplete.gammainc(a, x),
    "gammaincc": lambda r, a, x: incomplete.gammaincc(a, x),
    "betainc": lambda r, a, b, x: incomplete.betainc(a, b, x),
    "i0e": lambda r, x: exp(-r.absolute(x)) * SMOOTH["i0"](x),
    "i1e": lambda r, x: exp(-r.absolute(x)) * SMOOTH["i1"](x),
}


_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "len": lambda v: constant(len(v)),
    "sum": _total,
    "prod": lambda v: reduce(operator.mul, np.ravel(v)),
    "mean": lambda v: _total(v) / constant(np.size(v)),
    "dot": operator.matmul,
    "cross": lambda a, b: a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]],
    "norm": lambda v: sqrt(_total(v * v)),
    "outer": np.multiply.outer,
    "eye": lambda n: matrices.diagonal(np.full(int(n.value.unique_fmpz()), ONE)),
    "diag": matrices.diagonal,
    "count": _total,
    "matmul": operator.matmul,
    "trace": lambda a: _total(a.diagonal()),
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    **matrices.FUNCTIONS,
}
