"""Edges that a program does not declare, from the limits of its formulas on all sides."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from mpmath import libmp

from gradharness.arithmetic import bounded as ar
from gradharness.arithmetic.bounded import NotReal, NoValue, Number, Raw
from gradharness.arithmetic.exact import Point, escalate, resolve, settle, to_float
from gradharness.expr.interpreter import Interpreter
from gradharness.floats import Floats
from gradharness.oracle.claims import FINEST
from gradharness.program.locate import edges_at
from gradharness.program.model import Program

MAX_VARIABLES = 8
_FIRST_STEP = 160  # the nearer probe is the square of the farther one


@dataclass(frozen=True)
class DerivedEdge:
    kind: str
    kinds: list[str]  # for each column; `removable` where the gradient is continuous
    value: Floats  # NaN at a pole of either sign
    gradients: Floats  # the distinct limits, of shape (sides, m, n)
    hessian: Floats | None


def limit_along(program: Program, point: Point, direction: Sequence[float], order: int) -> Floats:
    """The limit of the value or a derivative from one direction: finite, infinite or NaN.

    Raises `NotReal` if that side is outside the domain or runs along an edge.
    """
    exponents = [abs(ar.magnitude(x)) for x, _ in point if x[1]]
    step = _FIRST_STEP + max(exponents, default=0)
    far, near = (_probe(program, _moved(point, direction, k), order) for k in (step, 2 * step))
    return np.array([_limit(a, b) for a, b in zip(far, near, strict=True)])


def _moved(point: Point, direction: Sequence[float], halvings: int) -> list[Number]:
    return [
        (libmp.mpf_add(x, libmp.mpf_shift(libmp.from_float(float(d)), -halvings)), None)
        for (x, _), d in zip(point, direction, strict=True)
    ]


def _probe(program: Program, point: Point, order: int) -> list[Raw]:
    def attempt(evaluate: Interpreter) -> list[Raw]:
        for node in program.formulas.nodes(0):
            evaluate(node)
        if evaluate.tied:
            raise NotReal
        nodes = program.formulas.nodes(order)
        return [settle(evaluate(node), FINEST.bits, FINEST.floor) for node in nodes]

    if edges_at(program, point) is None:
        raise NotReal
    return escalate(point, attempt)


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
    """Directions into every orthant and beside every axis, none along a likely edge."""
    if n == 1:
        return [[-1.0], [1.0]]
    draw = random.Random(n)
    signs = list(itertools.product((-1, 1), repeat=n))
    found = [
        [s * (1 + draw.random()) for s in row] for row in draw.sample(signs, min(len(signs), 16))
    ]
    for axis, side, rest in itertools.product(range(n), (-1, 1), (-1, 1)):
        found.append([side if i == axis else rest * (1 + draw.random()) / 64 for i in range(n)])
    return found


def _close(a: Floats, b: Floats) -> np.ndarray:
    return np.isclose(a, b, rtol=1e-9, atol=0)


def _distinct(rows: Floats) -> Floats:
    kept: list[Floats] = []
    for row in rows:
        if not any(_close(row, other).all() for other in kept):
            kept.append(row)
    return np.array(kept)


@lru_cache(maxsize=4096)
def derive_edge(program: Program, point: tuple[Number, ...]) -> DerivedEdge | None:
    """None if the limits do not decide what kind of point this is."""
    if program.n > MAX_VARIABLES:
        return None
    try:
        return _derive(program, point)
    except NoValue:
        return None


def _derive(program: Program, point: Point) -> DerivedEdge | None:
    sides, limits = [], []
    for direction in directions(program.n):
        try:
            limits.append(limit_along(program, point, direction, 0))
        except NotReal:
            continue
        sides.append(direction)
    values = np.array(limits)
    if not sides or np.isnan(values).any():
        return None
    if np.isinf(values).all():
        value = np.where((values == values[0]).all(axis=0), values[0], np.nan)
        return DerivedEdge("pole", ["pole"] * program.n, value, np.empty(0), None)
    try:
        own = resolve(program.formulas.nodes(0), point, FINEST.bits, FINEST.floor)
        value = np.array([to_float(x) for x in own])
    except NoValue:
        if len(_distinct(values)) > 1:
            return None
        value = values[0]
    gradients = np.array([limit_along(program, point, side, 1) for side in sides])
    if np.isnan(gradients).any() or np.isinf(values).any():
        return None
    continuous = bool(_close(values, value).all())
    kinds = _kinds(program, gradients.reshape(-1, program.m, program.n), continuous)
    if "infinite_slope" in kinds and not continuous:
        return None
    if {"kink", "jump"} & set(kinds) and _is_curved(program, point, sides, gradients):
        return None
    kind = next((kind for kind in kinds if kind != "removable"), "removable")
    hessian = _common_hessian(program, point, sides) if kind == "removable" else None
    corners = _distinct(gradients).reshape(-1, program.m, program.n)
    return DerivedEdge(kind, kinds, value, corners, hessian)


def _kinds(program: Program, gradients: Floats, continuous: bool) -> list[str]:
    kinds = []
    for columns in program.args.columns.values():
        block = gradients[..., columns]
        if np.isinf(block).any():
            kind = "infinite_slope"
        elif _close(block, block[0]).all():
            kind = "removable" if continuous else "jump"
        else:
            kind = "kink" if continuous else "jump"
        kinds += [kind] * block.shape[-1]
    return kinds


def _is_curved(program: Program, point: Point, sides: list[list[float]], gradients: Floats) -> bool:
    """At the tip of a cone every direction has its own limit, so no list of corners is whole."""
    if program.n == 1:
        return False
    for side, gradient in list(zip(sides, gradients, strict=True))[:4]:
        turned = [d * (1 + (i + 1) / 4096) for i, d in enumerate(side)]
        if not _close(limit_along(program, point, turned, 1), gradient).all():
            return True
    return False


def _common_hessian(program: Program, point: Point, sides: list[list[float]]) -> Floats | None:
    try:
        hessians = np.array([limit_along(program, point, side, 2) for side in sides])
    except NoValue:
        return None
    return hessians[0] if np.isfinite(hessians).all() and len(_distinct(hessians)) == 1 else None
