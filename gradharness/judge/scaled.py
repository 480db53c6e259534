"""Judging gradients that were pulled back from a cotangent other than 1."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.program.model import Formulas, Program
from gradharness.exact.spaces.space import Space
from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format
from gradharness.inputs.cotangents import range_under
from gradharness.judge.comparison import Answers, Verdicts
from gradharness.judge.grader import Grader
from gradharness.judge.rule import Indices
from gradharness.vocabulary import Outcome


def judge_scaled(
    grader: Grader,
    points: Floats,
    cotangent: float,
    answers: Answers,
    flushes: bool = False,
    result: Space | None = None,
) -> Verdicts:
    """The rule of `reverse`, on the answers divided by the cotangent, in the range it leaves."""
    fmt = grader.fmt

    def within(answer_format: Format, chosen: Indices | slice) -> Verdicts:
        some = answers.at(chosen)
        with np.errstate(all="ignore"):
            divided = replace(some, numbers=some.numbers / cotangent)
            verdicts = grader.judge(
                points[chosen], "reverse", divided, flushes, result, answer_format
            )
            return replace(verdicts, got=some.numbers, expected=verdicts.expected * cotangent)

    verdicts = within(range_under(fmt, cotangent), slice(None))
    if cotangent > 1:
        return verdicts
    has_value = np.isfinite(fmt.round(grader.oracle.truth(points, 0).numbers)).all(axis=1)
    # Where the value overflows, a gradient that is made from it may too.
    excused = ~has_value & (verdicts.outcomes > Outcome.CONVENTION)
    own_range = range_under(fmt, cotangent, may_exceed=False)
    verdicts = _improved(verdicts, excused, lambda chosen: within(own_range, chosen))

    # The truth travels in float64. Past that, the oracle must work on the product itself.
    truth = grader.oracle.truth(points, 1)
    overflows = (np.isinf(truth.numbers) & (truth.claims <= Claim.SET)).any(axis=(1, 2))
    overflows &= np.isfinite(points).all(axis=1)
    if not overflows.any():
        return verdicts
    product = grader.of_related(("times", cotangent), lambda p: _times(p, cotangent))
    is_judged = has_value & (truth.locations == 0)
    if len(
        chosen := np.flatnonzero(overflows & is_judged & (verdicts.outcomes != Outcome.FLUSHED))
    ):
        rows = product.judge(points[chosen], "reverse", Answers(answers.numbers[chosen]), flushes)
        verdicts = verdicts.with_rows(chosen, replace(rows, locations=verdicts.locations[chosen]))
    # Elsewhere an infinity would have passed, but a finding still shows the true product.
    if len(chosen := np.flatnonzero(overflows & ~is_judged & (verdicts.outcomes > Outcome.HAZARD))):
        rows, exact = verdicts.at(chosen), product.oracle.truth(points[chosen], 1)
        is_known = np.isinf(rows.expected) & (exact.claims <= Claim.SET)
        expected = np.where(is_known, exact.numbers, rows.expected)
        verdicts = verdicts.with_rows(chosen, replace(rows, expected=expected))
    return verdicts


def _improved(
    verdicts: Verdicts, tried: np.ndarray, again: Callable[[Indices], Verdicts]
) -> Verdicts:
    if not len(chosen := np.flatnonzero(tried)):
        return verdicts
    rows = again(chosen)
    better = np.flatnonzero(rows.outcomes < verdicts.outcomes[chosen])
    return verdicts.with_rows(chosen[better], rows.at(better))


def _times(program: Program, factor: float) -> Program:
    """For its smooth points only."""
    formulas, constant = program.formulas, g.constant(factor)
    values = [g.mul(constant, node) for node in formulas.nodes(0)]
    stated = {place: g.mul(constant, node) for place, node in formulas.stated.items()}
    return Program(
        program.name,
        program.args,
        program.result,
        Formulas(values, stated, program.n),
        program.domain,
        example=program.example,
    )
