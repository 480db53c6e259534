"""Limits of a program's value and derivatives: at a point from one side, and at a mask."""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
from mpmath import libmp

from gradharness.exact.arithmetic import bounded as ar
from gradharness.exact.arithmetic.bounded import NotReal, NoValue, Number, Raw, Singular
from gradharness.exact.arithmetic.exact import Point, escalate, resolve, settle, to_float
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.oracle.claims import FINEST, Accuracy
from gradharness.exact.program.locate import edges_at, tested_pairs
from gradharness.exact.program.model import Program
from gradharness.exact.program.pieces import piece_around
from gradharness.floats import Floats

_FIRST_STEP = 160  # the nearer probe is the square of the farther one
_EVERY_AXIS_UP_TO = 8


def limit_along(program: Program, point: Point, direction: Sequence[float], order: int) -> Floats:
    """The limit of the value or a derivative from one direction: finite, infinite or NaN.

    Raises `NotReal` if that side is outside the domain or runs along an edge.
    """
    return _limits(program, point, partial(_moved, point, direction), order)


def piece_along(program: Program, point: Point, direction: Sequence[float]) -> object:
    """Equal for two directions that lead onto the same piece. None outside the domain."""

    def ways(run: Interpreter) -> object:
        for node in (program.domain, *program.formulas.nodes(0)):
            run(node)
        return frozenset(run.sides.items()), tuple(run.cuts)

    try:
        return escalate(_moved(point, direction, _first_step(point)), ways)
    except NotReal:
        return None
    except NoValue:
        return object()


def is_deep_outside(program: Program, point: Point) -> bool:
    """A singular point that no limit can mend.

    Either no side is in the domain, and one entry hid that another has no value. Or a whole side
    is singular, as the mean of an empty selection is.
    """
    if not _is_singular(program, point):
        return False
    sides = directions(program.n)
    if any(_is_singular(program, _moved(point, side, _first_step(point))) for side in sides):
        return True
    return all(piece_along(program, point, side) is None for side in sides)


def _is_singular(program: Program, point: Point) -> bool:
    try:
        resolve(program.formulas.nodes(0), point, 8, 0)
    except NoValue as reason:
        return isinstance(reason, Singular)
    return False


@lru_cache(maxsize=1024)
def limit_at_mask(program: Program, point: tuple[Number, ...], order: int) -> Floats:
    """As the masked entries fall without bound; NaN where it matters which of them falls faster."""
    masked = [column for column, (x, _) in enumerate(point) if ar.is_infinite(x)]
    paths = [partial(_fallen, point, masked)]
    if len(masked) > 1:
        paths += [partial(_fallen, point, masked[::-1]), partial(_fallen_together, point, masked)]
    first, *others = (_limits(program, point, x, order, _last_threshold(program)) for x in paths)
    return np.where(np.all([agree(first, other) for other in others], axis=0), first, np.nan)


@lru_cache(maxsize=256)
def _last_threshold(program: Program) -> int:
    """A mask falls past every number that the program tests for. They are below 2**this."""
    sides = [side for pair in tested_pairs(program.formulas.nodes(0)) for side in pair]
    return max((int(s.payload).bit_length() for s in sides if s.op == "constant"), default=0)


def agree(a: Floats, b: Floats) -> np.ndarray:
    return np.isclose(a, b, rtol=1e-9, atol=0)


def _first_step(point: Point) -> int:
    return _FIRST_STEP + max((abs(ar.magnitude(x)) for x, _ in point if x[1]), default=0)


def _moved(point: Point, direction: Sequence[float], halvings: int) -> list[Number]:
    return [
        (libmp.mpf_add(x, libmp.mpf_shift(libmp.from_float(float(d)), -halvings)), None)
        for (x, _), d in zip(point, direction, strict=True)
    ]


def _fallen(point: Point, ranking: Sequence[int], doublings: int) -> list[Number]:
    fallen = list(point)
    for rate, column in enumerate(ranking, 2):
        fallen[column] = (libmp.from_man_exp(-rate, doublings), None)
    return fallen


def _fallen_together(point: Point, masked: Sequence[int], doublings: int) -> list[Number]:
    """A little apart, so that they do not tie."""
    fallen = list(point)
    for place, column in enumerate(masked):
        offset = libmp.from_float(math.sqrt(place + 2))
        fallen[column] = (libmp.mpf_add(libmp.from_man_exp(-2, doublings), offset), None)
    return fallen


def _limits(
    program: Program, point: Point, path: Callable[[int], Point], order: int, beyond: int = 0
) -> Floats:
    step = max(_first_step(point), beyond + 32)
    far, near = (_probe(program, path(k), order) for k in (step, 2 * step))
    return np.array([_limit(a, b) for a, b in zip(far, near, strict=True)])


def _probe(program: Program, point: Point, order: int) -> list[Raw]:
    if edges_at(program, point) is None:
        raise NotReal
    try:
        return smooth_truth(program, point, order, FINEST)
    except OnEdge:
        raise NotReal from None


def _limit(far: Raw, near: Raw) -> float:
    if not near[1] or not far[1]:
        return to_float(near) if near == far or near == libmp.fzero else math.nan
    ratio = to_float(libmp.mpf_div(near, far, 64))
    if abs(ratio - 1) < 2**-30:
        return to_float(near)
    if abs(ratio) < 2**-10:
        return 0.0
    # Squaring the step doubles a logarithm, and raises even its root by 41%.
    return (-math.inf if near[0] else math.inf) if ratio > 1.2 else math.nan


@lru_cache
def directions(n: int) -> list[list[float]]:
    """Directions along no likely edge. The first four are two opposite pairs.

    For a few variables, more lead into every orthant and beside every axis.
    """
    if n == 1:
        return [[-1.0], [1.0]]
    draw = random.Random(n)
    pairs = [[sign**i * (1 + draw.random()) for i in range(n)] for sign in (1, -1)]
    found = [[side * d for d in row] for row in pairs for side in (1, -1)]
    if n <= _EVERY_AXIS_UP_TO:
        signs = list(itertools.product((-1, 1), repeat=n))
        for row in draw.sample(signs, min(len(signs), 16)):
            found.append([s * (1 + draw.random()) for s in row])
        for axis, side, rest in itertools.product(range(n), (-1, 1), (-1, 1)):
            found.append([side if i == axis else rest * (1 + draw.random()) / 64 for i in range(n)])
    return found


class OnEdge(Singular):
    """A test is tied."""


def smooth_truth(program: Program, point: Point, order: int, accuracy: Accuracy) -> list[Raw]:
    """Raises `NotReal` outside the domain, and `Singular` where the formulas do not hold."""

    def attempt(run: Interpreter) -> list[Raw] | Program:
        for node in program.formulas.nodes(0):
            run(node)
        tied = run.tied
        try:
            if not tied:
                nodes = program.formulas.nodes(order)
                return [settle(run(node), accuracy.bits, accuracy.floor) for node in nodes]
        except (NotReal, Singular):
            pass
        simpler = piece_around(program, run)
        if simpler is program:
            raise OnEdge if tied else Singular
        return simpler

    found = escalate(point, attempt)
    return smooth_truth(found, point, order, accuracy) if isinstance(found, Program) else found
