"""The one blamer: from a record that went wrong to its culprit, in the user's own words."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

import numpy as np

from gradharness.blame.edges import EdgeFinder
from gradharness.blame.element import Element, element_of
from gradharness.blame.model import Position, Suspect, Symptom
from gradharness.blame.names import shown_inputs
from gradharness.blame.nonfinite import Kind, Origin, find_origin, origin_inside, with_rounding
from gradharness.blame.rules import only_custom, wrong_rules
from gradharness.blame.statements import statement_at_fault
from gradharness.blame.twins import Twins
from gradharness.blame.wording import counts_nothing, edge_in_words
from gradharness.record.model import Op, Record
from gradharness.record.sites import Site
from gradharness.results.model import Culprit


@dataclass(frozen=True)
class Blame:
    culprit: Culprit
    record: Record  # that holds the op; for one inside a custom rule, the rule's own
    op: Op | None  # None if an input is itself the loss
    position: Position
    element: Element
    origin: Origin | None = None  # if something is not finite


@contextmanager
def quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def blame_origin(record: Record, origin: Origin, loss: str = "loss") -> Blame:
    """For an infinity or a NaN. `loss` is the word for what the record computes."""
    record, origin = origin_inside(record, origin) or (record, origin)
    op, position = origin.op, origin.position
    if op is None or origin.kind is Kind.INPUT:
        array, site = record.numbers[position.value], op.site if op else Site()
        index = tuple(map(int, np.unravel_index(position.entry, array.shape)))
        inputs = {position.value.name or "x": repr(float(array.real[index]))}
        culprit = Culprit(
            "input", site.file, site.line, {**inputs}, edge_in_words(record, origin, ())
        )
        return Blame(culprit, record, op, position, Element(index, []), origin)
    index = element_of(record, op, position).index
    words = edge_in_words(record, origin, index, loss)
    rule = op.custom.reverse if op.custom and origin.kind is Kind.GRADIENT else None
    blame = replace(_blamed(record, Suspect(op, position, words, rule)), origin=origin)
    if statement := statement_at_fault(record, origin):
        return replace(blame, culprit=statement)
    if not op.formula and counts_nothing(record, op, index):
        blame.culprit.inputs = {}  # its floating inputs are sound, and would only mislead
    return blame


def blame_finding(record: Record, symptom: Symptom) -> Blame | None:
    """For what a check saw where the record was made. None if no op can be shown to be at fault."""
    result = _position_of_output(record, symptom.output)
    seed = np.zeros_like(record.numbers[result.value])
    is_pulled = symptom.mode not in ("forward", "second")
    seed.flat[result.entry] = symptom.seed if is_pulled else 1
    step, is_finite = record.seeded({result.value: seed}), np.isfinite(symptom.got).all()

    def origin_in(version: Record) -> Origin | None:
        return find_origin(version, result, in_gradients=symptom.order > 0)

    if not is_finite and (origin := origin_in(step)):
        return blame_origin(step, origin, "result")
    twins = Twins(record, step)
    edges = EdgeFinder(record, step, twins, symptom)

    def if_rounding(*searches: Iterator[Suspect]) -> Iterator[Suspect]:
        """A formula that is not its spec's is wrong with or without rounding."""
        if symptom.order > 1 or not is_finite or is_rounding():
            yield from chain(*searches)

    @cache
    def is_rounding() -> bool:
        scale = 1 if is_pulled else symptom.seed
        return symptom.is_cured_in(scale * twins.without_rounding(result.value, symptom.order))

    on_edge = chain(edges.ties(), edges.singularities())
    off_edge = if_rounding(edges.wrong_values(), edges.out_of_range())
    suspects = chain(
        wrong_rules(step, twins, symptom),
        () if is_finite else edges.singularities(),
        *((on_edge, off_edge) if symptom.on_edge else (off_edge, on_edge)),
    )
    if suspect := next(suspects, None):
        return _blamed(step, suspect)
    if not is_finite and (found := with_rounding(step, origin_in)):
        return blame_origin(*found, "result")
    # What is left may be the derivative of a custom rule, or one that could not be run alone.
    unchecked = [op for op in step.ops if op.custom and (symptom.order > 1 or not twins.of(op))]
    suspects = chain(
        only_custom(step.ops if symptom.is_signed else (), symptom),
        if_rounding(edges.cancellation(), edges.largest_terms()),
        only_custom(unchecked if symptom.order and symptom.is_fault else (), symptom),
    )
    return next((_blamed(step, suspect) for suspect in suspects), None)


def _position_of_output(record: Record, output: int) -> Position:
    for value in record.results:
        if output < (size := record.numbers[value].size):
            return Position(value, output)
        output -= size
    raise IndexError("the function has fewer results than its spec")


def _blamed(record: Record, suspect: Suspect) -> Blame:
    op, position, edge, rule = suspect
    element, site = element_of(record, op, position), rule.site if rule else op.site
    inputs = shown_inputs(record, op, element, by_parameter=bool(rule))
    culprit = Culprit(op.name, site.file, site.line, inputs, edge, rule.name if rule else "")
    return Blame(culprit, record, op, position, element)
