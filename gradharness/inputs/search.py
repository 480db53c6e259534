"""The points that Hypothesis adds to the grid before any backend has run."""

from functools import partial

import numpy as np
from mpmath import libmp

from gradharness.exact.arithmetic.bounded import NoValue, Raw
from gradharness.exact.arithmetic.exact import exact_point, in_mpmath
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.elementary import magnitude
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.primitives import FUNCTIONS
from gradharness.exact.program.locate import tested_pairs
from gradharness.exact.program.model import Program
from gradharness.floats import Floats, Format
from gradharness.inputs.grid import distinct, slot_for, wanted

# Hypothesis makes about a thousand examples a second. More than these are their neighbours.
MOST_EXAMPLES = 512
STARTS = 4  # the best points, from which a climb sets out
_MAX_WATCHED = 24


def drawn_points(
    program: Program, fmt: Format, seed: int, count: int, where: Node | None
) -> Floats:
    """Up to `count` points, the same for every backend."""
    if count == 0:
        return np.empty((0, program.n))
    draw = partial(_draw, program, fmt, f"{seed} {program.digest} {fmt.name}", count, where)
    return slot_for(program, fmt, where, seed, count).get(draw)


def _draw(program: Program, fmt: Format, seed: str, count: int, where: Node | None) -> Floats:
    # Hypothesis is slow to import, and not needed once the cache is warm.
    from gradharness.exact.spaces.strategies import with_neighbours
    from gradharness.inputs import drawing, hypothesis_runs

    examples, pairs = min(count, MOST_EXAMPLES), _meeting_pairs(program)
    steered = examples // 4 if pairs else 0
    points = hypothesis_runs.draw(drawing.anywhere(program, fmt), seed, examples - steered)
    if steered:
        nearness = partial(_nearness_to_edges, pairs, fmt)
        # What lies on an edge already has nowhere to climb.
        scores = np.array([nearness(point) for point in points]) % fmt.precision
        nearby = drawing.around(program.args, fmt, points[np.argsort(-scores)[:STARTS]])
        points = np.concatenate([points, hypothesis_runs.climb(nearby, nearness, seed, steered)])
    if count > examples:
        entropy = int.from_bytes(seed.encode())
        points = drawing.on_spaces(program.args, fmt, with_neighbours(fmt, points, count, entropy))
    points = distinct(points)
    return points[wanted(program, points, where)]


def _meeting_pairs(program: Program) -> list[tuple[Node, ...]]:
    """What is equal at an edge, at the end of a function's domain, or where a sum cancels."""
    roots = [program.domain, *(edge.at for edge in program.edges), *program.formulas.nodes(0)]
    pairs = tested_pairs(roots)
    for node in g.walk(roots):
        if node.op == "add":
            pairs.append((node.args[0], g.neg(node.args[1])))
        elif node.op in FUNCTIONS:
            pairs += [(node.args[0], g.constant(end)) for end in FUNCTIONS[node.op].domain]
    # Nothing is relatively near to 0 or to infinity, and the grid closes in on those.
    out_of_reach = {g.ZERO, g.constant(np.inf), g.constant(-np.inf)}
    moving = [pair for pair in dict.fromkeys(pairs) if any(side.variables for side in pair)]
    return [pair for pair in moving if out_of_reach.isdisjoint(pair)][:_MAX_WATCHED]


def _nearness_to_edges(pairs: list[tuple[Node, ...]], fmt: Format, point: Floats) -> float:
    """The most leading bits that the two sides of a pair share, up to the format's."""
    run, most = in_mpmath(exact_point(point.tolist())), 0.0
    for pair in pairs:
        try:
            most = max(most, _shared_bits(*(run(side)[0] for side in pair)))
        except (NoValue, RecursionError):
            continue
    return min(most, fmt.precision)


def _shared_bits(a: Raw, b: Raw) -> float:
    if not (a[1] and b[1]) or abs(magnitude(a) - magnitude(b)) > 1:
        return 0.0
    gap = abs(libmp.to_float(libmp.mpf_div(a, b, 53)) - 1)
    return float(-np.log2(gap)) if gap else np.inf
