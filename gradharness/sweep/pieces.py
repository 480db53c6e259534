"""Inputs cut into pieces, each with a way to know its truth. Every backend shares them on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np

from gradharness.exact.arithmetic.bounded import NotReal, NoValue
from gradharness.exact.arithmetic.intervals import Intervals
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.program.model import Program
from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format
from gradharness.judge.rule import Indices
from gradharness.store import Slot
from gradharness.sweep import curve, direct
from gradharness.sweep.curve import Curve
from gradharness.sweep.patterns import Span, binade_size, value_of

_CODE = (
    "sweep/pieces.py",
    "sweep/curve.py",
)

_FEWEST = 32  # inputs that are worth a curve
_MOST_PIECES = 64  # in a binade, if its formulas can be evaluated directly
_MOST_SWING = 16  # radians that one curve can follow
_CLEARANCE = 3  # ULPs from an edge, so that no envelope is cut short
_DIRECT_BITS = 8  # beyond the format's own


class Method(IntEnum):
    CURVE = 0
    OUTSIDE = 1
    SMOOTH = 2  # evaluated directly, with no edge to look out for
    ROUGH = 3  # evaluated directly
    UNDECIDED = 4  # the oracle makes no claim
    FINITE_VALUE = 5  # it claims only that


CLAIM_OF_UNDECIDED = {Method.UNDECIDED: Claim.UNSPECIFIED, Method.FINITE_VALUE: Claim.FINITE_VALUE}


@dataclass(frozen=True)
class Piece:
    """Consecutive inputs of one binade."""

    span: Span
    method: Method
    curve: Curve | None = None


def page_size(fmt: Format) -> int:
    """How many patterns are cut, and stored, together."""
    return min(1 << 24, 1 << (fmt.bits - 1))


def pieces_of(program: Program, fmt: Format, order: int, page: Span) -> list[Piece]:
    def compute() -> Floats:
        cutter = _Cutter(program, fmt, order)
        pieces = [piece for binade in page.cut(binade_size(fmt)) for piece in cutter.binade(binade)]
        rows = np.zeros((len(pieces), 6 + curve.MAX_DEGREE))
        for row, piece in zip(rows, pieces, strict=True):
            row[:3] = *piece.span, piece.method
            if piece.curve:
                count = len(piece.curve.coefficients)
                row[3 : 5 + count] = piece.curve.error, count, *piece.curve.coefficients
        return rows

    pieces = []
    for row in Slot("pieces", _CODE, (program.digest, fmt.name, order, page)).get(compute):
        fitted = Curve(row[5 : 5 + int(row[4])], row[3]) if row[4] else None
        pieces.append(Piece(Span(int(row[0]), int(row[1])), Method(int(row[2])), fitted))
    return pieces


class _Cutter:
    def __init__(self, program: Program, fmt: Format, order: int) -> None:
        self._program, self._fmt, self._order = program, fmt, order

    def binade(self, span: Span) -> list[Piece]:
        if np.isinf(value_of(self._fmt, span.start)):
            return [Piece(Span(span.start, span.start + 1), Method.ROUGH)]
        self._oracle = Oracle(self._program, self._fmt, persistent=False)
        pieces: list[Piece] = []
        for piece in self._pieces(span):
            if pieces and not piece.curve and pieces[-1].method is piece.method:
                piece = Piece(Span(pieces.pop().span.start, piece.span.stop), piece.method)
            pieces.append(piece)
        return pieces

    def _pieces(self, span: Span) -> Iterator[Piece]:
        fmt = self._fmt
        first = float(value_of(fmt, span.start))
        step = float(np.copysign(fmt.ulp(first), first))

        def inputs(places: Indices) -> Floats:
            return first + places * step

        def truth(places: Indices) -> Floats:
            known = self._oracle.truth(inputs(places)[:, None], self._order)
            smooth = (known.claims.ravel() == Claim.SMOOTH) & (known.locations == 0)
            return np.where(smooth, known.numbers.ravel(), np.nan)

        ends = first - _CLEARANCE * step, first + (span.size - 1 + _CLEARANCE) * step
        smoothness, swing = survey(self._program, self._order, ends, abs(step))
        smooth = smoothness is Smoothness.SMOOTH

        finest = max(_FEWEST, binade_size(fmt) // _MOST_PIECES)
        fits = smooth and swing <= _MOST_SWING
        if smoothness is Smoothness.OUTSIDE:
            yield Piece(span, Method.OUTSIDE)
        elif fits and (fitted := curve.fit(fmt, span.size, truth)):
            yield Piece(span, Method.CURVE, fitted)
        elif span.size <= _FEWEST or (
            (span.size <= finest or swing * finest > _MOST_SWING * span.size)
            and self._is_direct(inputs(curve.nodes(span.size, 33, 0)), smooth)
        ):
            yield Piece(span, Method.SMOOTH if smooth else Method.ROUGH)
        elif span.size <= finest and (doubt := self._doubt(inputs(curve.nodes(span.size, 9, 0)))):
            yield Piece(span, doubt)
        else:
            for half in span.cut(span.size // 2):
                yield from self._pieces(half)

    def _is_direct(self, x: Floats, smooth: bool) -> bool:
        """Whether float64 keeps enough digits here. This chooses a method, and decides no point."""
        sites, (mid, radius) = direct.evaluate(self._program, self._order, x, smooth)
        sharp = curve.is_sharp(self._fmt, np.abs(mid), radius, _DIRECT_BITS)
        return bool(np.where(sites == direct.SMOOTH, sharp, sites != direct.UNSURE).mean() > 0.9)

    def _doubt(self, x: Floats) -> Method | None:
        """The way in which all of these inputs are undecided, if there is one."""
        for method, claim in CLAIM_OF_UNDECIDED.items():
            truths = (self._oracle.truth(point, self._order) for point in x.reshape(-1, 1, 1))
            if all(truth.claims.item() == claim for truth in truths):
                return method
        return None


class Smoothness(Enum):
    SMOOTH = "one smooth piece"
    OUTSIDE = "wholly outside the domain"
    UNCLEAR = "it may hold an edge"


class Survey(NamedTuple):
    smoothness: Smoothness
    swing: float = 0.0  # the most radians through which a periodic function turns


def survey(program: Program, order: int, ends: tuple[float, float], spacing: float) -> Survey:
    """Of every real number between the ends. The inputs among them lie `spacing` apart."""
    intervals = Intervals(ends, spacing)
    evaluate = Interpreter(intervals, [intervals.x])
    try:
        if not evaluate(program.domain):
            return Survey(Smoothness.OUTSIDE)
        if any(evaluate(edge.at) for edge in program.edges if edge.kind != "at_infinity"):
            return Survey(Smoothness.UNCLEAR)
        try:
            evaluate(program.formulas.nodes(0)[0])
        except NotReal:
            return Survey(Smoothness.OUTSIDE)
        evaluate(program.formulas.nodes(order)[0])
    except NoValue:
        return Survey(Smoothness.UNCLEAR, intervals.swing)
    return Survey(Smoothness.UNCLEAR if evaluate.tied else Smoothness.SMOOTH, intervals.swing)
