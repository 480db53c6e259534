"""The parameters under which each parameter's edge falls on a number of the dtype."""

import ast
from collections.abc import Iterator, Mapping
from fractions import Fraction

from gradharness.errors import UsageError
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.library import array
from gradharness.exact.expr.lower import Scope
from gradharness.exact.expr.syntax import names_in, parse
from gradharness.exact.spec.model import Spec
from gradharness.floats import Format

Params = dict[str, float | Fraction]

_CLAMPS = ("min", "max", "minimum", "maximum")


def rounded_params(spec: Spec, given: Mapping[str, float | Fraction], fmt: Format) -> Params:
    params = dict(given)
    settled: set[str] = set()
    for side in _edge_positions(spec, dict(given)):
        for name in sorted(names_in(side) & set(params) - settled):
            if (moved := _solve(spec, side, params, name, fmt)) is not None:
                params[name] = moved
                settled |= names_in(side)
                break
    return params


def _edge_positions(spec: Spec, params: Params) -> Iterator[ast.expr]:
    """Whatever an input is compared with: `1 - eps` in `abs(x) == 1 - eps`."""
    formulas = [edge.at for edge in spec.edges] + [spec.domain or "true", spec.value]
    for formula in formulas + list(spec.define.values()):
        for node in ast.walk(parse(formula)):
            if isinstance(node, ast.Compare):
                sides = [node.left, *node.comparators]
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_CLAMPS):
                sides = node.args
            else:
                continue
            fixed = [side for side in sides if _position(spec, side, params) is not None]
            if len(fixed) < len(sides):
                yield from (_expanded(spec, side) for side in fixed)


def _position(spec: Spec, side: ast.expr, params: Params) -> Fraction | None:
    """The side's value, if the parameters alone fix it as a rational."""
    scope = Scope({name: array(g.constant(value)) for name, value in params.items()})
    try:
        nodes = scope.lower(_expanded(spec, side))
    except UsageError:
        return None
    return nodes.item().payload if not nodes.ndim and nodes.item().op == "constant" else None


def _expanded(spec: Spec, side: ast.expr) -> ast.expr:
    while isinstance(side, ast.Name) and side.id in spec.define:
        side = parse(spec.define[side.id])
    return side


def _solve(spec: Spec, side: ast.expr, params: Params, name: str, fmt: Format) -> Fraction | None:
    """The value of one parameter that rounds the edge, where the edge is linear in it."""
    position = _position(spec, side, params)
    if position is None or abs(position) > fmt.largest or abs(params[name]) == float("inf"):
        return None
    start, target = Fraction(params[name]), Fraction(fmt.round_exact(position))
    further = _position(spec, side, params | {name: start + 1})
    if further is None or further == position:
        return None
    moved = start + (target - position) / (further - position)
    return moved if _position(spec, side, params | {name: moved}) == target else None
