"""From a step that failed to its diagnosis."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from gradharness.diagnosis.births import Birth, Kind, birth_inside, find_birth
from gradharness.diagnosis.edges import edge_in_words, format_of, operands_at
from gradharness.diagnosis.element import Element, element_of
from gradharness.diagnosis.frameworks import framework_named
from gradharness.diagnosis.mend.search import mend_for
from gradharness.diagnosis.model import Diagnosis, shown_place
from gradharness.diagnosis.record import UNSEEN, Op, Record, is_inexact
from gradharness.diagnosis.reproducer import reproducer
from gradharness.diagnosis.session import in_project
from gradharness.diagnosis.sites import Site
from gradharness.errors import describe
from gradharness.floats import FORMATS
from gradharness.paths import without_home
from gradharness.results.model import Culprit, Input
from gradharness.results.numbers import nested
from gradharness.trace.safe_ops import input_names

_OTHER_ROUNDINGS = 24
_MOST_SHOWN = 16


@contextmanager
def quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def inquire(backend: str, site: Site, make_record: Callable[[], Record]) -> Diagnosis:
    """For a step that is known to have failed. If it finds no culprit, the diagnosis says why."""
    try:
        with quietly(), in_project():
            if found := failing_version(record := make_record()):
                diagnosis = _described(*(birth_inside(*found) or found))
                diagnosis.mend, diagnosis.edits = mend_for(*found)
                return diagnosis
        reason = "it is finite when replayed op by op, so a compiler, a hook or chance is the cause"
        for label in (x.label for x in record.wanted if x.label.startswith(UNSEEN)):
            reason = f"the cause lies before {label}"
    except Exception as error:
        reason = f"it could not be replayed ({without_home(describe(error))})"
    edge = f"the loss or a gradient of this step is not finite, but {reason}"
    return Diagnosis(Culprit("unknown", site.file, site.line, {}, edge), backend)


def failing_version(record: Record) -> tuple[Record, Birth] | None:
    """A compiler rounds in its own way, so a replay may need to move the weights by an ULP."""
    draw = np.random.RandomState(0)
    weights = {value: record.numbers[value] for value in record.wanted}
    weights = {value: x for value, x in weights.items() if x.dtype.name in FORMATS}
    for attempt in range(_OTHER_ROUNDINGS + 1):
        moved = {
            value: np.asarray(x + np.spacing(x) * draw.randint(-1, 2, x.shape) * (x != 0), x.dtype)
            for value, x in weights.items()
            if attempt and value not in record.producers
        }
        version = record.with_inputs(moved)
        if birth := find_birth(version):
            return version, birth
    return None


def _described(record: Record, birth: Birth) -> Diagnosis:
    op, array = birth.op, record.numbers[birth.entry.value]
    site, dtype = op.site if op else Site(), format_of(record, birth.entry.value).name
    called_from = shown_place(*site.caller) if site.caller else None
    if op is None or birth.kind is Kind.INPUT:
        index = [int(k) for k in np.unravel_index(birth.entry.index, array.shape)]
        inputs: dict[str, Input] = {"x": repr(float(array.real.flat[birth.entry.index]))}
        culprit = Culprit("input", site.file, site.line, inputs, edge_in_words(record, birth, ()))
        return Diagnosis(culprit, record.backend, dtype, element=index, called_from=called_from)
    element, framework = element_of(record, birth), framework_named(record.backend)
    edge = edge_in_words(record, birth, element.index)
    culprit = Culprit(op.name, site.file, site.line, _inputs(record, op, element), edge)
    found = Diagnosis(culprit, record.backend, dtype, None, list(element.index), called_from)
    if framework.reproducer:
        names = input_names(op.name, len(op.inputs))
        found.reproducer = reproducer(record, birth, element, names, framework.reproducer)
    return found


def _inputs(record: Record, op: Op, element: Element) -> dict[str, Input]:
    """The entries that the element is made of, or the first of them if they are many."""
    numbers: list[object]
    if op.formula:
        numbers = [*operands_at(record, op, element.index)]
    else:
        pairs = zip(record.arrays(op.inputs), element.boxes, strict=True)
        parts = [np.squeeze(x[(*box, ...)].real).astype(float) for x, box in pairs if is_inexact(x)]
        numbers = [(x if x.size <= _MOST_SHOWN else x.flat[:_MOST_SHOWN]).tolist() for x in parts]
    names = input_names(op.name, len(numbers))
    return {name: nested(x, repr) for name, x in zip(names, numbers, strict=True)}
