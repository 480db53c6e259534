"""What becomes of a call's results: alone it fails or warns, and under pytest it is also kept."""

import warnings
from dataclasses import dataclass, field, replace

from gradharness.gradchecks.judging import LEVEL, Gradcheck, judge, name_of
from gradharness.results.baseline.model import Baseline
from gradharness.results.baseline.verdict import decide
from gradharness.results.gate.summary import accounts
from gradharness.results.model import Results
from gradharness.results.not_run import judged_a_gradient, why_not_judged


@dataclass
class Ledger:
    """Of one pytest process."""

    baseline: Baseline | None
    is_recording: bool  # then a new fault goes to the baseline, and fails no test
    test: str = "collection"  # as a baseline names it
    calls: list[Results] = field(default_factory=list)


active: list[Ledger] = []


def complaint(call: Gradcheck) -> str | None:
    """The account of its faults, if it has any that are not known."""
    ledger = active[-1] if active else None
    results = judge(call, ledger.test if ledger else name_of(call.function))
    if ledger:
        ledger.calls.append(results)
    elif not has_verdict(results):
        why = why_not_judged(results.cells[0])
        warnings.warn(f"only {call.backend}'s own {call.name} judged this: {why}", stacklevel=4)
    if ledger and ledger.is_recording:
        return None
    verdicts = decide(results, ledger.baseline if ledger else None, LEVEL)
    name = name_of(call.function)
    failing = [replace(x, cell=replace(x.cell, op=name)) for x in verdicts if x.failing]
    return "\n".join(accounts(results, failing)).rstrip() or None


def has_verdict(results: Results) -> bool:
    return any(map(judged_a_gradient, results.cells))
