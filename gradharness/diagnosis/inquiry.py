"""From a step that failed to its diagnosis."""

from collections.abc import Callable

import numpy as np

from gradharness.blame.culprit import Blame, blame_origin, quietly
from gradharness.blame.nonfinite import find_origin, with_rounding
from gradharness.blame.wording import format_of
from gradharness.diagnosis.model import Diagnosis
from gradharness.diagnosis.reproducer import reproducer
from gradharness.errors import describe
from gradharness.mends.search import mend_for
from gradharness.paths import shown_place, without_home
from gradharness.record.model import Record, is_inexact
from gradharness.record.sites import Site
from gradharness.results.model import Culprit

_HUGE = 1e4


def inquire(backend: str, site: Site, make_record: Callable[[], Record]) -> Diagnosis:
    """For a step that is known to have failed. If it finds no culprit, the diagnosis says why."""
    try:
        with quietly():
            if found := with_rounding(record := make_record(), find_origin):
                diagnosis = _described(blame_origin(*found), found[0])
                diagnosis.mend, diagnosis.edits = mend_for(*found)
                return diagnosis
        reason = "it is finite when replayed op by op, so a compiler, a hook or chance is the cause"
        for op in filter(None, (value.unseen_op for value in record.arguments)):
            reason = f"the cause lies before the result of the unrecorded op {op}"
    except Exception as error:
        reason = f"it could not be replayed ({without_home(describe(error))})"
    edge = f"the loss or a gradient of this step is not finite, but {reason}"
    return Diagnosis(Culprit("unknown", site.file, site.line, {}, edge), backend)


def _described(blame: Blame, step: Record) -> Diagnosis:
    culprit, dtype = blame.culprit, format_of(blame.record, blame.position.value).name
    caller = blame.op.site.caller if blame.op else None
    called_from = shown_place(caller.file, caller.line) if caller else None
    if culprit.edge.startswith("it overflows"):
        weights = [np.abs(x).max(initial=0) for x in step.arrays(step.arguments) if is_inexact(x)]
        if (largest := float(max(weights, default=0))) > _HUGE:
            culprit.edge += f"; weights have grown to {largest:.2g}"
    found = Diagnosis(culprit, step.backend, dtype, None, list(blame.element.index), called_from)
    found.reproducer = reproducer(blame)
    return found
