"""The truth inside a smooth piece."""

from gradharness.arithmetic.bounded import NotReal, Raw, Singular
from gradharness.arithmetic.exact import Point, escalate, settle
from gradharness.expr.interpreter import Interpreter
from gradharness.oracle.claims import Accuracy
from gradharness.program.model import Program
from gradharness.program.pieces import piece_around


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
