"""The end of a pytest run: the totals of its calls, its results file and its baseline."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from gradharness.errors import UsageError
from gradharness.gradchecks.judging import LEVEL
from gradharness.gradchecks.ledger import has_verdict
from gradharness.options import Options
from gradharness.realsize.cells import together
from gradharness.results.gate.gate import Conclusion, Gate
from gradharness.results.model import Results, grouped
from gradharness.results.not_run import why_not_judged
from gradharness.results.wording import plain, plural

_MOST_LISTED = 10


def conclude(calls: list[Results], options: Options) -> Conclusion:
    """A fault has failed its own test, which may have expected that. So it is only counted here."""
    if not calls:
        raise UsageError("no gradient was judged: no call of a gradient check got that far")
    gate, results = Gate(replace(options, level=LEVEL), notes_what_ran=False), _as_one(calls)
    notes = gate.store(results)
    verdicts = gate.decide(results)
    unjudged = [call for call in calls if not has_verdict(call)]
    failing = {verdict.cell.op for verdict in verdicts if verdict.failing}
    lines = [
        f"{len(calls) - len(unjudged):,} of {plural(len(calls), 'call')} judged; "
        f"{plural(len(failing), 'test')} with a {'new ' if options.baseline else ''}fault",
        *_without_a_verdict(unjudged),
        *(note.replace(" --", " --gradharness-") for note in notes or gate.notes(verdicts)),
    ]
    if len(unjudged) == len(calls):
        raise UsageError("\n".join(["no gradient was judged", *lines[1:]]))
    is_stale = options.strict_baseline and any(verdict.gone for verdict in verdicts)
    return Conclusion(not is_stale, plain("\n".join(lines)))


def _as_one(calls: list[Results]) -> Results:
    """The calls of one test share their cells. The order is the same however they were spread."""
    cells = grouped((cell for call in calls for cell in call.cells), lambda cell: cell.key)
    backends = {k: x for call in calls for k, x in call.environment["backends"].items()}
    return replace(
        calls[0],
        environment=calls[0].environment | {"backends": backends},
        cells=[together(cells[key]) for key in sorted(cells)],
        options=calls[0].options | {"rtol": "0.0", "atol": "0.0"},  # each call had its own
        ops={op: note for call in calls for op, note in call.ops.items()},
    )


def _without_a_verdict(calls: list[Results]) -> Iterator[str]:
    if calls:
        yield f"Judged by the framework's own check alone ({len(calls)}):"
    for cell in (call.cells[0] for call in calls[:_MOST_LISTED]):
        yield f"  {unquote(cell.op)}: {why_not_judged(cell)}"
    if calls[_MOST_LISTED:]:
        yield f"  and {len(calls) - _MOST_LISTED} more"
