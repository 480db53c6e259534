"""The points along a line where a program's own formulas change character."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradharness.exact.arithmetic.bounded import NoValue, is_infinite
from gradharness.exact.arithmetic.exact import exact_point, in_mpmath, to_float
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.program.model import Program
from gradharness.exact.spaces import axis
from gradharness.floats import Floats, Format

# A periodic subexpression crosses zero without end; the crossings nearest to 0 stand for the rest.
_MAX_ROOTS = 6
_MAX_THRESHOLDS = 12
_MAX_WATCHED = 120
_THRESHOLD_BITS = 12


@dataclass(frozen=True)
class Landmarks:
    edges: Floats  # where a comparison changes, so edges and ends of the domain
    roots: Floats  # where some other subexpression changes sign
    thresholds: Floats  # where one turns subnormal, underflows, overflows or is absorbed by 1


def _watched(program: Program, where: Node | None, column: int) -> tuple[list[Node], list[Node]]:
    """The differences that conditions test, and the other subexpressions."""
    roots = [program.domain, *(edge.at for edge in program.edges), where or g.TRUE]
    roots += program.formulas.nodes(0) + program.formulas.nodes(1)
    nodes = [node for node in g.walk(roots) if node.variables >> column & 1]
    pairs = [node.args for node in nodes if node.op == "compare"]
    pairs += [pair for n in nodes if n.op == "max" for pair in itertools.combinations(n.args, 2)]
    tested = [g.sub(a, b) for a, b in pairs if "infinity" not in (a.op, b.op)]
    others = [n for n in nodes if not n.is_condition and n.op not in ("variable", "neg")]
    return list(dict.fromkeys(tested))[:_MAX_WATCHED], others[:_MAX_WATCHED]


class _Line:
    """One column of a point moves, over the ranks of a format's numbers."""

    def __init__(self, fmt: Format, anchor: Sequence[float], column: int) -> None:
        self._fmt, self._anchor, self._column = fmt, list(anchor), column
        self._limits = axis.limits(fmt)
        self._evaluators: dict[int, Interpreter] = {}

    def band(self, node: Node, rank: int) -> int | None:
        """The node's sign times 1 + how many limits its size exceeds; None if it has no value."""
        if rank not in self._evaluators:
            self._anchor[self._column] = _number_at(self._fmt, rank)
            self._evaluators[rank] = in_mpmath(exact_point(self._anchor))
        try:
            x, error = self._evaluators[rank](node)
        except (NoValue, RecursionError):
            return None
        if is_infinite(x) or (error is not None and (not x[1] or error > x[2] + x[3] - 4)):
            return None
        size = 1 + bisect.bisect_left(self._limits, abs(to_float(x))) if x[1] else 0
        return -size if x[0] else size

    def changes(self, node: Node, ranks: Sequence[int], by_sign: bool) -> list[int]:
        """The ranks at which the node's sign, or else its band of size, changes."""

        def kind(rank: int) -> int | None:
            band = self.band(node, rank)
            return None if band is None else (band > 0) - (band < 0) if by_sign else abs(band)

        known = [(rank, k) for rank in ranks if (k := kind(rank)) is not None]
        gaps = [(a, b) for a, b in itertools.pairwise(known) if a[1] != b[1]]
        gaps.sort(key=lambda gap: -min(abs(gap[0][0]), abs(gap[1][0])))
        width = 1 if by_sign else 1 << max(self._fmt.precision - _THRESHOLD_BITS, 0)
        found: list[int] = []
        while gaps and len(found) < (_MAX_ROOTS * 2 if by_sign else _MAX_THRESHOLDS):
            (low, low_kind), (high, high_kind) = gaps.pop()
            if 0 in (low_kind, high_kind):
                found += [low if low_kind == 0 else high] if by_sign else []
                continue
            middle = (low + high) // 2
            if high - low <= width or (middle_kind := kind(middle)) is None:
                found += [middle] * (2 if by_sign else 1)
                continue
            halves = (
                ((middle, middle_kind), (high, high_kind)),
                ((low, low_kind), (middle, middle_kind)),
            )
            gaps += [(a, b) for a, b in halves if a[1] != b[1]]
        return found


def _number_at(fmt: Format, rank: int) -> float:
    """`Format.unrank` for one finite number, without the cost of arrays."""
    binade, fraction = divmod(-1 - rank if rank < 0 else rank, 1 << (fmt.precision - 1))
    mantissa = fraction + (1 << (fmt.precision - 1) if binade else 0)
    size = math.ldexp(mantissa, fmt.min_exponent + max(binade, 1) - fmt.precision)
    return -size if rank < 0 else size


def find_landmarks(
    program: Program,
    fmt: Format,
    anchor: Sequence[float] = (0.0,),
    column: int = 0,
    where: Node | None = None,
) -> Landmarks:
    """Along one column, with the others as in the anchor."""
    tested, others = _watched(program, where, column)
    stated = [n.payload for n in g.walk(tested) if n.op == "constant"]
    sizes = [fmt.round_exact(abs(number)) for number in stated]
    sizes += [2.0**k for k in (-100, -40, -20, -10, -5, -3, 5, 7, 10, 20, 40, 100)]
    sizes += [*axis.extremes(fmt), *np.arange(1, 13) / 4, 4, 6, 10]
    scan = fmt.round(axis.signed(sizes))
    ranks = np.unique(fmt.rank(scan[np.isfinite(scan)])).tolist()
    line = _Line(fmt, anchor, column)

    def marks(nodes: list[Node], by_sign: bool) -> Floats:
        found = {rank for node in nodes for rank in line.changes(node, ranks, by_sign)}
        return fmt.unrank(np.array(sorted(found), np.int64))

    return Landmarks(marks(tested, True), marks(others, True), marks(others, False))
