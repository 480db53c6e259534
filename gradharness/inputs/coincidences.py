"""Ordinary points that a formula's own structure makes special: masks, and ends of a domain."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import exact_point, in_mpmath
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.primitives import FUNCTIONS
from gradharness.exact.program.masks import logit_groups
from gradharness.exact.program.model import Program
from gradharness.exact.program.rounding import RoundingErrors, size_of
from gradharness.floats import Floats, Format

_EVERY_PATTERN_UP_TO = 5
_MAX_GROUPS = 4
_MAX_PAIRS = 3
# Rounding leads out of the domain at about one such point in five.
_OF_A_KIND = 24


def masked_points(program: Program) -> Iterator[Floats]:
    """Every pattern of masks in each short sum of exponentials, and the same in all of them."""
    groups = logit_groups(program)
    draw = np.random.RandomState(program.n)
    # The second suits most domains that a further argument may have.
    plain = [np.arange(program.n) % 4.0, draw.uniform(0.1, 0.9, program.n)]
    if program.example is not None:
        plain = [np.where(np.isinf(program.example), plain[1], program.example)]
    together = [groups] if len(groups) > 1 and len(set(map(len, groups))) == 1 else []
    for chosen in [[group] for group in groups[:_MAX_GROUPS]] + together:
        for pattern, point in itertools.product(_patterns(len(chosen[0])), plain):
            masked = program.args.project(point[None])
            masked[0, np.array(chosen)[:, pattern]] = -np.inf
            yield masked


def _patterns(length: int) -> list[np.ndarray]:
    if length <= _EVERY_PATTERN_UP_TO:
        return [np.array(row) for row in itertools.product((False, True), repeat=length)][1:]
    places = np.arange(length)
    return [places < 2, places >= length // 2, places % 2 == 0, places < length - 1, places >= 0]


def at_ends_by_rounding(program: Program, fmt: Format) -> Iterator[Floats]:
    """Nearly equal or parallel inputs, if they lead to within rounding of a domain's end.

    Which of them cross it depends on an implementation's own rounding, so it takes many.
    """
    if ends := _ends(program):
        for points in _nearly_alike(program, fmt):
            if any(_is_at_an_end(program, fmt, ends, point) for point in points[:3]):
                yield points


def _ends(program: Program) -> list[tuple[Node, float]]:
    """The arguments that several inputs add up to, each with an end of its function's domain."""
    found = []
    for node in g.walk(program.formulas.nodes(0)):
        domain = FUNCTIONS[node.op].domain if node.op in FUNCTIONS else (0,) * (node.op == "pow")
        if domain and node.args[0].variables.bit_count() > 1:
            found += [(node.args[0], end) for end in domain if math.isfinite(end)]
    return found


def _nearly_alike(program: Program, fmt: Format) -> Iterator[Floats]:
    args, draw = program.args, np.random.RandomState(program.n)

    def general() -> Floats:
        sizes = 2.0 ** draw.randint(-2, 5, (_OF_A_KIND, 1))
        return fmt.round(args.project(sizes * draw.uniform(0.2, 1, (_OF_A_KIND, args.n))))

    def nudged(rows: Floats) -> Floats:
        steps = draw.randint(-1, 2, rows.shape)
        steps[:, 0] = np.arange(_OF_A_KIND) % 8 != 7  # every eighth is exact
        return fmt.step(fmt.round(rows), steps * steps[:, :1])

    couples = itertools.combinations(args.spaces, 2)
    alike = [(a, b) for a, b in couples if args.spaces[a].shape == args.spaces[b].shape]
    for (a, b), factor in itertools.product(alike[:_MAX_PAIRS], (1, -1)):
        points = general()
        points[:, args.columns[b]] = nudged(factor * points[:, args.columns[a]])
        yield points
    for name, space in args.spaces.items():
        if space.size > 1 and not space.curved:
            points, columns = general(), args.columns[name]
            points[:, columns] = nudged(np.repeat(points[:, columns.start, None], space.size, 1))
            yield points


def _is_at_an_end(
    program: Program, fmt: Format, ends: list[tuple[Node, float]], point: Floats
) -> bool:
    run = in_mpmath(exact_point(point.tolist()), 512)
    errors = RoundingErrors.at_point(run, fmt)
    for argument, end in ends:
        try:
            if size_of(run, g.sub(argument, g.constant(end))) < errors(argument):
                return True
        except NoValue:
            continue
    return False
