"""Driving each intermediate value of a program to the edge of the op that takes it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import exact_point, in_mpmath, to_float
from gradharness.exact.arithmetic.plain import Plain
from gradharness.exact.arithmetic.towers import rounded_off
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.primitive import Course
from gradharness.exact.expr.primitives import FUNCTIONS, slope_by
from gradharness.exact.program.model import Program
from gradharness.exact.spaces.axis import shortened
from gradharness.floats import Floats, Format

# What is all 0 at an edge.
System = tuple[Node, ...]

_NEWTON_STEPS = 30
_GROWING = ("exp", "expm1", "cosh", "sinh", "i0", "i1")
_PLAIN = Plain()


def systems(program: Program, where: Node | None) -> Iterator[System]:
    """Every kind of edge has its turn before any has a second."""
    roots = [*program.formulas.nodes(0), *_bounds_on_inputs(program.domain), where or g.TRUE]
    kinds: dict[object, dict[System, None]] = {}
    for node in sorted(g.walk(roots), key=lambda node: node.depth):
        for index, gap in enumerate(_gaps(node, program) if node.variables else ()):
            for system in _zeros_of(gap):
                kinds.setdefault((index, *map(_pattern, system)), {})[system] = None
    turns = []
    for alike in map(list, kinds.values()):
        together = tuple(dict.fromkeys(node for system in alike for node in system))
        turns.append([alike[0], together, *alike[:0:-1]] if len(alike) > 1 else alike)
    return (system for turn in itertools.zip_longest(*turns) for system in turn if system)


def overflows(program: Program, fmt: Format) -> Iterator[System]:
    """Just past where an exponential, or its square, leaves the range at either end."""
    growing = [n for n in g.walk(program.formulas.nodes(0)) if n.op in _GROWING and n.variables]
    top, bottom = math.log(fmt.largest), math.log(fmt.smallest)
    for node in {_pattern(node): node for node in reversed(growing)}.values():
        for level in (top + 1, bottom - 1, top / 2 + 1, -top - 1):
            yield (node.args[0] - math.trunc(level),)


def _bounds_on_inputs(domain: Node) -> list[Node]:
    """A computed bound is left alone: on it, rounding decides whether the function raises."""
    tests = (node for node in g.walk([domain]) if node.op == "compare")
    return [test for test in tests if all(not side.args for side in test.args)]


def _gaps(node: Node, program: Program) -> list[Node]:
    """The quantities that are 0 at the node's edges."""
    first, last = (node.args or (node,))[0], (node.args or (node,))[-1]
    if node.op in FUNCTIONS:
        function = FUNCTIONS[node.op]
        ends = [end for end in (*function.domain, *function.vertical) if math.isfinite(end)]
        ends += {Course.POLES: [0, -1], Course.EVEN: [0]}.get(function.course, [])
        turns = [first - g.PI / 2, first - g.PI] if node.op in ("sin", "cos", "tan") else []
        return [*(first - end for end in ends or [0]), *turns]
    if node.op in ("compare", "max"):
        pairs = itertools.islice(itertools.combinations(node.args, 2), 3)
        finite = [pair for pair in pairs if all(map(_is_within_reach, pair))]
        return [a if b is g.neg(a) else a - b for a, b in finite]
    by_op = {"div": [last], "pow": [first], "signbit": [first], "floor": [first, first - 1]}
    return [first**2 + last**2, first] if node.op == "atan2" else by_op.get(node.op, [])


def _is_within_reach(side: Node) -> bool:
    return side.op != "infinity" and not (side.op == "constant" and abs(side.payload) > 1e30)


def _zeros_of(node: Node) -> list[System]:
    """Simpler systems whose solutions make it 0. Newton's method crawls on a sum of squares."""
    if not node.variables or node.op == "exp":
        return []
    if node.op in ("neg", "sqrt", "cbrt", "intpow", "pow", "div", "detach"):
        return _zeros_of(node.args[0])
    if node.op == "mul":
        return [system for factor in dict.fromkeys(node.args) for system in _zeros_of(factor)]
    terms = _terms(node)
    if all(map(_vanishing_part, terms)):
        parts = (_vanishing_part(term) for term in terms)
        system = tuple(dict.fromkeys(part for part in parts if part and part.variables))
        return _zeros_of(system[0]) if len(system) == 1 else [system]
    return [] if all(term.op == "exp" for term in terms) else [(node,)]


def _terms(node: Node) -> list[Node]:
    terms: list[Node] = []
    pending = [node]
    while pending and len(terms) < 1000:
        term = pending.pop()
        if term.op == "add":
            pending += term.args
        elif term.op == "div" and not term.args[1].variables:
            pending.append(term.args[0])
        elif term.op == "mul" and term.args[0].op == "constant" and term.args[0].payload > 0:
            pending.append(term.args[1])
        else:
            terms.append(term)
    return terms


def _vanishing_part(term: Node) -> Node | None:
    """Of a term that is never negative. An eps has none, but marks where the rest vanishes."""
    is_square = term.op == "intpow" and term.payload % 2 == 0
    is_size = term.op == "max" and term.args[0] is g.neg(term.args[1])
    if is_square or is_size or (term.op == "mul" and term.args[0] is term.args[1]):
        return term.args[0]
    return term if term.op == "constant" and term.payload > 0 else None


@lru_cache(maxsize=1 << 15)
def _pattern(node: Node) -> int:
    """Equal for the same formula on other entries and constants."""
    return hash((node.op, *map(_pattern, node.args)))


def solutions(program: Program, fmt: Format, system: System, start: Floats) -> Iterator[Floats]:
    """By moving as few of the numbers as will do: one, those of one argument, or all."""
    run = Interpreter(_PLAIN, start.tolist())
    pull = np.abs(np.nan_to_num([_gradient(run, node, program.n) for node in system])).sum(axis=0)
    moving = 0
    for node in system:
        moving |= node.variables
    columns = [k for k in range(program.n) if moving >> k & 1 and math.isfinite(start[k])]
    choices = [[max(columns, key=pull.__getitem__)]] if len(system) == 1 and columns else []
    for own in program.args.columns.values():
        choices.append([k for k in columns if own.start <= k < own.stop])
    for free in dict.fromkeys(map(tuple, [*choices, columns])):
        if free and (point := _newton(program, system, start, list(free))) is not None:
            yield _on_the_edge(program, fmt, system, point, list(free))


def _gradient(run: Interpreter, root: Node, n: int) -> Floats:
    """Of its value, whatever is detached."""
    run(root)
    adjoints, gradient = {root: 1.0}, np.zeros(n)
    for node in _from_the_top(root):
        if not (adjoint := adjoints.get(node)):
            continue
        if node.op == "variable":
            gradient[node.payload] = adjoint
        for arg in dict.fromkeys(node.args[:1] if node.op == "detach" else node.args):
            if arg.variables and not arg.is_condition:
                slope = 1.0 if node.op == "detach" else run(slope_by(node, arg))
                adjoints[arg] = adjoints.get(arg, 0.0) + adjoint * slope
    return gradient


@lru_cache(maxsize=1024)
def _from_the_top(root: Node) -> list[Node]:
    return sorted((node for node in g.walk([root]) if node.variables), key=lambda n: -n.depth)


def _residuals(system: System, point: Floats) -> tuple[Interpreter, Floats]:
    run = Interpreter(_PLAIN, point.tolist())
    return run, np.array([run(node) for node in system])


def _step(run: Interpreter, system: System, residuals: Floats, free: Sequence[int]) -> Floats:
    step = np.zeros(len(run.point))
    jacobian = np.array([_gradient(run, node, len(step))[free] for node in system])
    if np.isfinite(jacobian).all() and np.isfinite(residuals).all():
        step[free] = np.linalg.lstsq(jacobian, -residuals, rcond=1e-12)[0]
    return step


def _newton(program: Program, system: System, point: Floats, free: list[int]) -> Floats | None:
    run, residuals = _residuals(system, point)
    first = size = np.abs(residuals).max()
    for _ in range(_NEWTON_STEPS):
        if not size > 1e-15 * first:
            break
        step = _step(run, system, residuals, free)
        # A doubled step lands on a double root, such as that of a cosine at 1.
        for factors in ((1, 2), (0.5,), (0.1,)):
            points = [program.args.project(point + factor * step) for factor in factors]
            tried = [(*_residuals(system, moved), moved) for moved in points]
            best = min(tried, key=lambda each: np.nan_to_num(np.abs(each[1]).max(), nan=np.inf))
            if np.abs(best[1]).max() < 0.95 * size:
                break
        else:
            break
        run, residuals, point = best
        size = np.abs(residuals).max()
    return point if size <= 1e-9 * first else None


def _on_the_edge(
    program: Program, fmt: Format, system: System, point: Floats, free: list[int]
) -> Floats:
    """The numbers of the format near a solution that come closest, in exact arithmetic."""
    is_free = np.isin(np.arange(program.n), free)
    cleared = np.where(is_free & (np.abs(point) < 1e-9 * _usual_size(program)), 0.0, point)
    plain = np.where(np.isfinite(cleared) & (cleared != 0), cleared, 1.0)
    short = np.where(
        is_free & (plain == cleared), np.sign(plain) * shortened(np.abs(plain), 6), cleared
    )
    step = _step(_residuals(system, point)[0], system, _exact_residuals(system, point), free)
    candidates = fmt.round(program.args.project(np.array([short, cleared, point + step, point])))
    return min(candidates, key=lambda each: np.abs(_exact_residuals(system, each)).max())


def _usual_size(program: Program) -> float:
    assert program.example is not None
    return float(np.abs(program.example[np.isfinite(program.example)]).max(initial=1e-3))


def _exact_residuals(system: System, point: Floats) -> Floats:
    run = in_mpmath(exact_point(point.tolist()))
    try:
        return np.array([to_float(rounded_off(run(node))[0]) for node in system])
    except NoValue:
        return np.full(len(system), np.inf)
