"""A syntax tree to an array of scalar nodes. Whatever is not listed here is refused."""

import ast
import math
from collections.abc import Callable, Mapping
from functools import partial

from gradharness.errors import UsageError, unknown
from gradharness.exact.expr import graph as g
from gradharness.exact.expr import library
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array, array, condition, entrywise, numeric
from gradharness.exact.expr.syntax import parse

MAX_OPERATIONS = 100_000

_CONSTANTS = {
    "pi": g.PI,
    "e": g.call("exp", g.ONE),
    "inf": g.constant(math.inf),
    "true": g.TRUE,
    "false": g.FALSE,
}
_PREFIXES = {"np", "numpy", "math", "mp", "mpmath", "torch", "jnp", "wp", "xp", "linalg", "special"}
_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: numeric(g.add),
    ast.Sub: numeric(g.sub),
    ast.Mult: numeric(g.mul),
    ast.Div: numeric(g.div),
    ast.Pow: numeric(g.power),
    ast.MatMult: library.matmul,
}
_SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


class Scope:
    """The names that an expression may use."""

    def __init__(self, names: Mapping[str, Array]) -> None:
        self.names = {name: array(node) for name, node in _CONSTANTS.items()} | dict(names)
        self._operations = 0

    def numbers(self, text: str) -> Array:
        return entrywise(g.as_number, self.lower(parse(text)))

    def results(self, text: str) -> list[Array]:
        """One array, or each entry of a list whose entries differ in shape."""
        tree = parse(text)
        if not isinstance(tree, ast.List | ast.Tuple):
            return [self.numbers(text)]
        parts = [entrywise(g.as_number, part) for part in self._entries(tree.elts)]
        return parts if len({part.shape for part in parts}) > 1 else [_stacked(parts)]

    def condition(self, text: str, every_entry: bool = False) -> Node:
        tests = self.lower(parse(text))
        if tests.ndim and not every_entry:
            raise UsageError(
                "a condition on a vector or a matrix needs all(...) or any(...) around it"
            )
        return g.fold(g.both, [condition(test) for test in tests.flat])

    def lower(self, tree: ast.expr) -> Array:
        result = self._dispatch(tree)
        self._operations += result.size
        if self._operations > MAX_OPERATIONS:
            raise UsageError(f"larger than the limit of {MAX_OPERATIONS:,} scalar operations")
        return result

    def _dispatch(self, tree: ast.expr) -> Array:
        match tree:
            case ast.Constant(value=bool(truth)):
                return array(g.TRUE if truth else g.FALSE)
            case ast.Constant(value=int() | float()):
                return array(g.constant(tree.exact))  # type: ignore[attr-defined]
            case ast.Attribute(attr="T"):
                return self.lower(tree.value).T
            case ast.Name() | ast.Attribute():
                name = _plain_name(tree)
                if name not in self.names:
                    raise UsageError(
                        f"{unknown('name', name, self.names)}; declare it in args or params"
                    )
                return self.names[name]
            case ast.UnaryOp(op=ast.USub()):
                return numeric(g.neg)(self.lower(tree.operand))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.lower(tree.operand)
            case ast.UnaryOp(op=ast.Not()):
                return entrywise(lambda a: g.negate(condition(a)), self.lower(tree.operand))
            case ast.BinOp() if type(tree.op) in _OPERATORS:
                return _OPERATORS[type(tree.op)](self.lower(tree.left), self.lower(tree.right))
            case ast.BoolOp():
                join = g.both if isinstance(tree.op, ast.And) else g.either
                parts = [self.lower(part) for part in tree.values]
                return entrywise(lambda *tests: g.fold(join, [*map(condition, tests)]), *parts)
            case ast.Compare() if all(type(op) in _SYMBOLS for op in tree.ops):
                return self._comparison(tree)
            case ast.IfExp():
                return library.where(*map(self.lower, (tree.test, tree.body, tree.orelse)))
            case ast.Call():
                return self._call(tree)
            case ast.List() | ast.Tuple():
                return _stacked(self._entries(tree.elts))
            case ast.Subscript():
                return self._subscript(tree)
        raise UsageError(f"{_shown(tree)} is not part of the spec language")

    def _comparison(self, tree: ast.Compare) -> Array:
        sides = [self.lower(side) for side in (tree.left, *tree.comparators)]
        tests = [
            numeric(partial(g.compare, _SYMBOLS[type(op)]))(left, right)
            for op, left, right in zip(tree.ops, sides, sides[1:], strict=False)
        ]
        return entrywise(lambda *each: g.fold(g.both, each), *tests)

    def _call(self, tree: ast.Call) -> Array:
        written = _plain_name(tree.func)
        name = library.SYNONYMS.get(written, written)
        if name not in library.FUNCTIONS:
            raise unknown("function", written, library.FUNCTIONS)
        function, count = library.FUNCTIONS[name]
        if tree.keywords or not tree.args or count not in (None, len(tree.args)):
            raise UsageError(f"{name} takes {count or '1 or more'} argument(s), without keywords")
        return function(*map(self.lower, tree.args))

    def _entries(self, elements: list[ast.expr]) -> list[Array]:
        rows: list[Array] = []
        for element in elements:
            if not isinstance(element, ast.Starred):
                rows.append(self.lower(element))
            elif (spread := self.lower(element.value)).ndim:
                rows.extend(array(row) for row in spread)
            else:
                raise UsageError(f"{_shown(element)}: only a vector can be spread")
        if len(rows) > library.MAX_LENGTH:
            raise UsageError(f"a list is longer than the limit of {library.MAX_LENGTH}")
        return rows

    def _subscript(self, tree: ast.Subscript) -> Array:
        parts = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
        target, index = self.lower(tree.value), tuple(map(self._index, parts))
        try:
            chosen = target[index]
        except (IndexError, OverflowError, ValueError):
            raise UsageError(f"{_shown(tree)} is out of range for shape {target.shape}") from None
        return array(chosen)

    def _index(self, tree: ast.expr) -> int | slice:
        if isinstance(tree, ast.Slice):
            bounds = (tree.lower, tree.upper, tree.step)
            return slice(*(None if bound is None else self._index(bound) for bound in bounds))
        return library.whole_number(self.lower(tree))


def _stacked(rows: list[Array]) -> Array:
    if len(shapes := list(dict.fromkeys(row.shape for row in rows))) > 1:
        raise UsageError(
            f"the entries of a list must have one shape, not {shapes[0]} and {shapes[1]}"
        )
    return array([row.tolist() for row in rows])


def _plain_name(tree: ast.expr) -> str:
    """`log` for `log` and for `np.log`."""
    match tree:
        case ast.Name():
            return tree.id
        case ast.Attribute() if _plain_name(tree.value) in _PREFIXES:
            return tree.attr
    raise UsageError(f"{_shown(tree)} is not part of the spec language; call functions by name")


def _shown(tree: ast.expr) -> str:
    try:
        return repr(ast.unparse(tree)[:60])
    except (ValueError, RecursionError):
        return "this construct"
