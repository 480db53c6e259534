"""Running the source of a `@wp.func` on nodes, with Warp's meaning for each construct."""

import ast
import builtins
import inspect
import linecache
import math
import operator
from collections import ChainMap
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from gradharness.exact.expr.library import Array
from gradharness.floats import FORMATS, Floats
from gradharness.frameworks.warp.lowering import values
from gradharness.frameworks.warp.lowering.builtins import (
    BUILTINS,
    FORMULA_NAMES,
    GUARDED,
    Quaternion,
    integer_rule,
    quaternion,
)
from gradharness.frameworks.warp.lowering.launch import Launch
from gradharness.frameworks.warp.lowering.values import is_traced, to_nodes, typed, whole_number
from gradharness.lowering import safe_ops
from gradharness.lowering.arrays import lookup
from gradharness.lowering.limits import MAX_TURNS, Refusal, unknown_op
from gradharness.lowering.path import Path
from gradharness.record.model import Rule
from gradharness.record.sites import Site, definition_at, definition_of, is_users
from gradharness.safe._wiring.warp_function import SafeFunction

# Each with its builtin, and with Python's own for two literals.
_OPERATORS: dict[type, tuple[str, Any]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("sub", operator.sub),
    ast.Mult: ("mul", operator.mul),
    ast.MatMult: ("mul", None),
    ast.Div: ("div", lambda a, b: int(a / b) if type(a) is type(b) is int else a / b),
    ast.FloorDiv: ("floordiv", operator.floordiv),
    ast.Mod: ("mod", lambda a, b: type(a)(math.fmod(a, b))),
    ast.Pow: ("pow", operator.pow),
    ast.USub: ("neg", operator.neg),
    ast.Not: ("not", operator.not_),
    ast.And: ("and", lambda a, b: a and b),
    ast.Or: ("or", lambda a, b: a or b),
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
    ast.Eq: ("eq", operator.eq),
    ast.NotEq: ("ne", operator.ne),
}


class TracedCall(NamedTuple):
    """One call of a builtin, of a safe op, or of a function with a gradient of its own."""

    name: str
    site: Site
    inputs: Sequence[Array]
    outputs: Sequence[Array]
    is_guarded: bool = False  # its adjoint tests for the edge itself
    rule: Rule | None = None


def checked_against(
    launch: Launch, function: Any, held: Sequence[Any],
    path: Path, args: list[Array], numbers: list[Floats],
) -> list[Array]:  # fmt: skip
    """The function's results, which a real launch at the example must bear out."""
    arrays = run(function, held, path, args, [])
    if path.cross_check and not path.is_forced:
        real = launch(path.fmt, numbers, [array.shape for array in arrays])
        with path.at(definition_of(function)):
            outputs = [*zip(arrays, real, strict=False)]
            path.cross_check.hold(function.key, outputs, tests=[*path.guards])
    return arrays


def run(
    function: Any, held: Sequence[Any], path: Path, args: list[Array], steps: list[TracedCall]
) -> list[Array]:
    """The held arguments follow the others. Each step is appended to the list."""
    if not isinstance(function, wp.Function):
        raise Refusal("a function for Warp must be decorated with @wp.func")
    kinds = _overload(function, [*args, *held], {}, path).input_types if function.func else {}
    given = [array[()] for array in args]
    for place, (name, kind) in enumerate(list(kinds.items())[: len(args)]):
        is_annotated = hasattr(kind, "_shape_")
        if args[place].shape == (4,) and (
            wp.types.type_is_quaternion(kind) if is_annotated else name == "q"
        ):
            given[place] = quaternion(args[place])
    # A kernel passes each on in the type of its parameter.
    for value, kind in zip(held, [*kinds.values()][len(args) :] + [Any] * len(held), strict=False):
        is_typed = isinstance(kind, type) and kind is not Any
        given.append(
            values.construct(kind if is_typed else getattr(wp, path.fmt.name), [value], path)
        )
    result = _Scope(path, steps, {}, Site()).call(function, given, {})
    members = result if isinstance(result, tuple) else (result,)
    return [np.asarray(to_nodes(member, path), object) for member in members]


def _overload(function: Any, args: Sequence[Any], keywords: dict[str, Any], path: Path) -> Any:
    """The one that takes these shapes and types. Failing that, a generic one."""

    def fit(candidate: Any) -> tuple[bool, ...]:
        try:
            given = inspect.signature(candidate.func).bind(*args, **keywords).arguments
        except TypeError:
            return ()
        fits = [_fit(candidate.input_types[name], x, path) for name, x in given.items()]
        return True, *map(all, zip(*fits, strict=True))

    candidates = [function, *function.user_overloads.values(), *function.user_templates.values()]
    return max(candidates, key=fit)


def _fit(annotation: Any, value: Any, path: Path) -> tuple[bool, ...]:
    """What a parameter and a value have in common, from the most needed to the least."""
    kind, scalar = values.referred(annotation), values.scalar_in(annotation)
    plain, shape = (
        to_nodes(value, path) if is_traced(value) else value,
        getattr(kind, "_shape_", ()),
    )
    own_shape = getattr(plain, "_shape_", getattr(plain, "shape", ()))
    is_quaternion = isinstance(plain, Quaternion) or wp.types.type_is_quaternion(type(plain))
    is_generic = not (scalar is wp.bool or values.is_integer(scalar) or values.format_of(scalar))
    has_type = scalar is values.scalar_of(value, path)
    return (
        kind is Any or 0 in shape or shape == own_shape,
        has_type or is_generic,
        kind is Any or is_quaternion == wp.types.type_is_quaternion(kind),
        has_type,
    )


@cache
def _body(source: str) -> list[ast.stmt]:
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.FunctionDef)
    return definition.body


class _Leave(BaseException):
    """`return`, `break` or `continue`."""

    def __init__(self, statement: ast.stmt, result: Any = None) -> None:
        self.statement, self.result = statement, result


class _Scope:
    """One call. No array is written in place, since Warp copies on assignment."""

    def __init__(
        self,
        path: Path,
        steps: list[TracedCall],
        names: Any,
        start: Site,
        caller: Site | None = None,
    ) -> None:
        """With a caller, the function is Warp's own, and all its steps stand on that line."""
        self._path, self._steps, self._names, self._start = path, steps, names, start
        self._caller = caller

    def _at(self, tree: ast.stmt | ast.expr) -> Any:
        # Warp keeps the source without its indentation.
        file, above = self._start.file, self._start.line - 1
        indent = len(first := linecache.getline(file, above + 1)) - len(first.lstrip())
        lines = above + tree.lineno, above + (tree.end_lineno or 0)
        span = *lines, indent + tree.col_offset, indent + (tree.end_col_offset or 0)
        return self._path.at(self._caller or Site(file, lines[0], span))

    # Statements

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            with self._at(statement), self._path.applying(repr(ast.unparse(statement)[:40])):
                self._statement(statement)

    def _statement(self, tree: ast.stmt) -> None:
        match tree:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if tree.value:
                self._assign(target, self._value(tree.value))
            case ast.AugAssign():
                self._assign(tree.target, self._operate(tree, tree.op, tree.target, tree.value))
            case ast.If():
                self._block(tree.body if self._holds(tree.test) else tree.orelse)
            case ast.For() | ast.While():
                self._loop(tree)
            case ast.Return():
                raise _Leave(tree, tree.value and self._value(tree.value))
            case ast.Break() | ast.Continue():
                raise _Leave(tree)
            case ast.Expr():
                self._value(tree.value)
            case ast.Pass() | ast.Assert():
                pass
            case _:
                raise unknown_op(repr(ast.unparse(tree)[:40]))

    def _holds(self, tree: ast.expr) -> bool:
        test = self._value(tree)
        with self._at(tree):
            return self._path.decide(to_nodes(test, self._path))

    def _loop(self, tree: ast.For | ast.While) -> None:
        turns = self._value(tree.iter) if isinstance(tree, ast.For) else range(MAX_TURNS + 1)
        for count, turn in enumerate(turns):
            if count == MAX_TURNS:
                raise Refusal(f"a loop runs more than {MAX_TURNS:,} times")
            if isinstance(tree, ast.For):
                self._assign(tree.target, turn)
            elif not self._holds(tree.test):
                break
            try:
                self._block(tree.body)
            except _Leave as leave:
                if isinstance(leave.statement, ast.Return):
                    raise
                if isinstance(leave.statement, ast.Break):
                    break

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name():
                self._names[target.id] = value
            case ast.Tuple():
                for part, member in zip(target.elts, value, strict=True):
                    self._assign(part, member)
            case ast.Subscript() | ast.Attribute():
                owner = self._value(target.value)
                changed = to_nodes(owner, self._path).copy()
                key = (
                    self._value(target.slice)
                    if isinstance(target, ast.Subscript)
                    else "xyzw".index(target.attr)
                )
                changed[whole_number(key, self._path)] = to_nodes(value, self._path)
                self._assign(target.value, self._like(owner, changed))
            case _:
                raise unknown_op(repr(ast.unparse(target)[:40]))

    # Expressions

    def _value(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant():
                return tree.value
            case ast.Name():
                return self._names[tree.id]
            case ast.Tuple():
                return tuple(map(self._value, tree.elts))
            case ast.Slice():
                return slice(*(x and self._value(x) for x in (tree.lower, tree.upper, tree.step)))
            case ast.Attribute():
                return self._attribute(self._value(tree.value), tree.attr)
            case ast.Subscript():
                return self._entry(self._value(tree.value), self._value(tree.slice))
            case ast.UnaryOp(op=ast.UAdd()):
                return self._value(tree.operand)
            case ast.UnaryOp():
                return self._operate(tree, tree.op, tree.operand)
            case ast.BinOp():
                return self._operate(tree, tree.op, tree.left, tree.right)
            case ast.BoolOp(values=[*first, last]):
                rest = (
                    ast.copy_location(ast.BoolOp(tree.op, first), tree) if first[1:] else first[0]
                )
                return self._operate(tree, tree.op, rest, last)
            case ast.Compare(ops=[op], comparators=[right]):
                return self._operate(tree, op, tree.left, right)
            case ast.Compare(ops=[*ops, op], comparators=[*middle, right]):
                links = (
                    ast.Compare(tree.left, ops, middle),
                    ast.Compare(middle[-1], [op], [right]),
                )
                return self._operate(tree, ast.And(), *(ast.copy_location(x, tree) for x in links))
            case ast.IfExp():
                return self._value(tree.body if self._holds(tree.test) else tree.orelse)
            case ast.Call():
                return self._call_of(tree)
        raise unknown_op(repr(ast.unparse(tree)[:40]))

    def _attribute(self, owner: Any, name: str) -> Any:
        if is_traced(owner) and name == "dtype":
            return values.scalar_of(owner, self._path)
        if owner is wp and not hasattr(wp, name):  # some builtins exist only inside kernels
            return values.builtin_functions[name]
        return self._entry(owner, "xyzw".index(name)) if is_traced(owner) else getattr(owner, name)

    def _entry(self, owner: Any, key: Any) -> Any:
        path = self._path
        if isinstance(owner, tuple):
            return owner[whole_number(key, path)]
        array = np.asarray(to_nodes(owner, path))
        if is_traced(key) and array.ndim == 1:
            return self._like(owner, lookup(array, [np.array(to_nodes(key, path))]).item())
        return self._like(owner, array[whole_number(key, path)])

    def _like(self, model: Any, nodes: Any) -> Any:
        return typed(nodes, values.scalar_of(model, self._path), self._path)

    def _operate(self, tree: Any, op: ast.AST, *operands: ast.expr) -> Any:
        if type(op) not in _OPERATORS:
            raise unknown_op(type(op).__name__)
        (name, in_python), args = _OPERATORS[type(op)], [*map(self._value, operands)]
        if in_python and all(type(x) in (bool, int, float) for x in args):
            result = in_python(*args)
            # Warp computes with literals in float32.
            if type(result) is float and name != "neg":
                return float(FORMATS["float32"].round(result))
            if name == "neg" or (abs(result) < 2**31 and not integer_rule(name)):
                return result
        with self._at(tree):
            return self._builtin(name, args)

    def _call_of(self, tree: ast.Call) -> Any:
        function = self._value(tree.func)
        if function is wp.static:
            return eval(ast.unparse(tree.args[0]), dict(self._names))
        args = [*map(self._value, tree.args)]
        keywords = {str(each.arg): self._value(each.value) for each in tree.keywords}
        with self._at(tree):
            return self.call(function, args, keywords, tree)

    def call(
        self, function: Any, args: list[Any], keywords: dict[str, Any], tree: ast.Call | None = None
    ) -> Any:
        path, name = self._path, getattr(function, "key", None) or function.__name__
        if function is type:
            return values.type_of(args[0], path)
        if name in ("range", "len", "reversed"):
            args = values.in_order(name, args, keywords)
            if name == "range":
                return range(*whole_number(tuple(args), path))
            return getattr(builtins, name)(
                to_nodes(args[0], path) if is_traced(args[0]) else args[0]
            )
        if isinstance(function, SafeFunction):
            return self._safe_op(function, args, keywords)
        if isinstance(function, wp.Function) and function.func:
            chosen = _overload(function, args, keywords, path)
            return self._user_function(chosen, args, keywords, tree)
        if name in ("print", "printf"):
            return None
        if name in values.CONSTRUCTORS:
            return values.construct_by_name(name, args, keywords, path)
        if isinstance(function, type):
            args = values.in_order(values.constructor_of(function), args, keywords)
            return values.construct(function, args, path)
        return self._builtin(name, values.in_order(name, args, keywords))

    def _builtin(self, name: str, args: list[Any]) -> Any:
        if name not in BUILTINS or (name == "quat_to_axis_angle" and len(args) > 1):
            raise unknown_op(name)
        inputs = [to_nodes(x, self._path) for x in args]
        scalar = values.common_scalar(args[1:] if name == "where" else args, self._path)
        own = integer_rule(name) if values.is_integer(scalar) else None
        result = (own or BUILTINS[name])(*inputs)
        op = FORMULA_NAMES.get(name, name)
        result = typed(result, wp.uint32 if name.startswith("arg") else scalar, self._path)
        self._record(safe_ops.spec_name(op) or op, inputs, result, name in GUARDED)
        return result

    def _record(
        self, op: str, args: Sequence[Any], result: Any, is_guarded: bool, rule: Rule | None = None
    ) -> None:
        path, results = self._path, result if isinstance(result, tuple) else (result,)
        inputs, outputs = (
            [np.asarray(to_nodes(x, path), object) for x in part if is_traced(x)]
            for part in (args, results)
        )
        path.note(outputs)
        self._steps.append(TracedCall(op, path.site, inputs, outputs, is_guarded, rule))

    def _safe_op(self, function: SafeFunction, args: list[Any], keywords: dict[str, Any]) -> Any:
        given = function.signature.bind(*args, **keywords)
        given.apply_defaults()
        inputs = [to_nodes(x, self._path) for x in given.arguments.values()]
        result = safe_ops.value_of(function.op.name, inputs)[()]
        self._record(function.op.name, inputs, result, is_guarded=True)
        result = quaternion(result) if function.op.gives == "quaternion" else result
        return self._like(next(iter(given.arguments.values())), result)

    def _user_function(
        self, function: Any, args: list[Any], keywords: dict[str, Any], tree: ast.Call | None
    ) -> Any:
        if function.native_snippet:
            raise unknown_op(function.key, "it is written in C++")
        path, code, place = self._path, function.adj, self._path.site
        given = inspect.signature(function.func).bind(*args, **keywords)
        given.apply_defaults()
        closure = inspect.getclosurevars(function.func).nonlocals
        names = ChainMap(
            dict(given.arguments),
            dict(closure),
            function.func.__globals__,
            vars(builtins),
            vars(wp),
        )
        is_custom = function.custom_grad_func is not None
        caller = place if place.file and not is_users(code.filename) else None
        steps = [] if is_custom else self._steps
        result = None
        try:
            _Scope(path, steps, names, Site(code.filename, code.fun_lineno), caller)._block(
                _body(code.source)
            )
        except _Leave as leave:
            result = leave.result
        if tree:
            targets = dict(zip(given.arguments, tree.args, strict=False))
            targets |= {str(each.arg): each.value for each in tree.keywords}
            for name, kind in function.input_types.items():
                if values.referred(kind) is not kind:
                    self._assign(targets[name], names[name])
        if is_custom:
            gradient = function.custom_grad_func.adj
            rule = Rule("grad", definition_at(gradient.filename, gradient.fun_lineno))
            with path.at(place):
                own = rule if rule.site.file else None
                self._record(function.key, [*given.arguments.values()], result, True, own)
        return result
