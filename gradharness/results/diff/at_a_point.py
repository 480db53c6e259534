"""What a run's findings tell of the outcome at one point, since it keeps few of its points."""

from gradharness.results.findings import is_fault
from gradharness.results.model import Finding
from gradharness.results.numbers import from_numbers

NOT_RECORDED = "not recorded"


def outcome_at(witness: Finding, findings: list[Finding]) -> str:
    """At the witness, of either run, by one run's findings in the witness's region."""
    if any(finding is witness for finding in findings):
        return witness.outcome
    if same := [finding for finding in findings if finding.inputs == witness.inputs]:
        return same[0].outcome
    if witness.found_by == "search":  # the other run drew other points
        return NOT_RECORDED
    around = [finding for finding in findings if not lies_beyond(witness, finding)]
    if not around:
        return "pass"
    # A fault's unbroken stretch has no milder point, though it may have another fault's.
    faults = [finding for finding in around if is_fault(finding.outcome)]
    (only, *others) = faults or around
    return only.outcome if not others and _is_unbroken_at(only, _sizes(witness)) else NOT_RECORDED


def lies_beyond(witness: Finding, finding: Finding) -> bool:
    """Whether a witness that both runs judged is outside a finding's extent."""
    sizes = _sizes(witness)
    return witness.found_by != "search" and not all(
        _within(ends, sizes[name]) for name, ends in finding.extent.items() if name in sizes
    )


def _sizes(witness: Finding) -> dict[str, float]:
    return {name: max(map(abs, from_numbers(x)), default=0) for name, x in witness.inputs.items()}


def _is_unbroken_at(finding: Finding, sizes: dict[str, float]) -> bool:
    if finding.scattered:
        return any(_within(run, size) for run in finding.runs for size in sizes.values())
    return bool(finding.extent)


def _within(ends: list[str], size: float) -> bool:
    return float(ends[0]) <= size <= float(ends[-1])
