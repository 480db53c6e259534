"""From a step that failed to its diagnosis."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gradharness.blame.culprit import Blame, blame_origin, quietly
from gradharness.blame.nonfinite import Kind, Origin, find_origin, with_rounding
from gradharness.blame.wording import format_of, gradient_overflows
from gradharness.diagnosis import advice
from gradharness.diagnosis.model import Diagnosis, Reach
from gradharness.diagnosis.reproducer import reproducer
from gradharness.errors import describe
from gradharness.mends.search import mend_for
from gradharness.paths import shown_place, without_home
from gradharness.record.allowance import Exhausted, begin_stage
from gradharness.record.model import Record
from gradharness.record.sites import Site
from gradharness.recording import recorder_of

FINITE_AGAIN = "it is finite when replayed op by op, so a compiler, a hook or chance is the cause"


def inquire(backend: str, site: Site, make_record: Callable[[], Record]) -> Diagnosis:
    """For a step that is known to have failed. If it finds no culprit, the diagnosis says why."""
    try:
        with quietly():
            begin_stage("replaying the step")
            record = make_record()
            begin_stage("following the fault back")
            if found := _origin_of(record):
                return _described(*found)
    except Exhausted as limit:
        return Diagnosis.unknown(backend, site, str(limit), advice.IF_EXHAUSTED)
    except Exception as error:
        reason = f"it could not be replayed ({without_home(describe(error))})"
        return Diagnosis.unknown(backend, site, reason, advice.IF_NOT_REPLAYED)
    for op in filter(None, (value.unseen_op for value in record.arguments)):
        reason = f"the cause lies before the result of the unrecorded op {op}"
        return Diagnosis.unknown(backend, site, reason, advice.IF_NOT_REPLAYED)
    return Diagnosis.unknown(backend, site, FINITE_AGAIN, advice.IF_FINITE_AGAIN)


def _origin_of(record: Record) -> tuple[Record, Origin] | None:
    if not record.is_exact:
        return with_rounding(record, find_origin)
    return (record, origin) if (origin := find_origin(record)) else None


def _described(step: Record, origin: Origin) -> Diagnosis:
    blame = blame_origin(step, origin)
    found = _placed(blame)
    found.is_overflow = gradient_overflows(step, origin)
    if recorder := recorder_of(step.backend):
        found.replay = partial(recorder.replay_files, step)
    # The culprit stands, whatever becomes of the rest.
    with suppress(Exception, Exhausted):
        found.culprit.edge += advice.remarks(blame, step)
        found.advice = advice.next_step(blame)
        found.reproducer = reproducer(blame)
        begin_stage("trying mends")
        if step.arguments and found.reach is Reach.OP:
            found.mend, found.edits = mend_for(step, origin)
    if found.mend:
        found.advice = None
    return found


def _placed(blame: Blame) -> Diagnosis:
    value, site = blame.position.value, blame.op.site if blame.op else Site()
    found = Diagnosis(blame.culprit, blame.record.backend, format_of(blame.record, value).name)
    found.element, found.module = list(blame.element.index), site.module or None
    found.called_from = shown_place(site.caller.file, site.caller.line) if site.caller else None
    if blame.origin and blame.origin.kind is Kind.INPUT:
        found.reach = Reach.OTHER_RANK if value.is_received else Reach.INPUT
        found.parameter = value.name or None if value.is_state else None
    return found
