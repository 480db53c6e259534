"""Whether a whole stretch of inputs lies on one smooth piece, by interval arithmetic."""

from enum import Enum
from typing import NamedTuple

from gradharness.arithmetic.bounded import NotReal, NoValue
from gradharness.arithmetic.intervals import Intervals
from gradharness.expr.interpreter import Interpreter
from gradharness.program.model import Program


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
