"""Why a cell has no verdict, and whether a run judged any gradient at all."""

from gradharness.results.model import Cell
from gradharness.vocabulary import DEVICES, ORDER

NOT_YET = "the certification has not reached it yet"
OTHER_PARAMETERS = "it does not take these parameters or this length"
NO_SAMPLE = "no sample is left to try"


def no_device(device: str) -> str:
    return f"no {device.upper()} device"


_NOT_REACHED = (*map(no_device, DEVICES), NOT_YET)


def was_asked(cell: Cell) -> bool:
    """If not, the machine or the options kept it from running, and not its implementation."""
    return cell.not_run not in (*_NOT_REACHED, OTHER_PARAMETERS, NO_SAMPLE)


def why_not_judged(cell: Cell) -> str:
    if cell.not_run:
        return cell.not_run
    if cell.level:
        return "every input lies outside the domain"
    if not cell.counts.get("unspecified"):
        return "no input was left to try"
    advice = next((f"; {finding.message}" for finding in cell.findings if finding.message), "")
    return f"every point is unspecified{advice}"


def is_of_a_gradient(cell: Cell) -> bool:
    return ORDER[cell.mode] > 0 and cell.not_run not in _NOT_REACHED


def judged_a_gradient(cell: Cell) -> bool:
    """An input that was rejected, or that has no value, has none to judge."""
    unjudged = cell.counts.get("unspecified", 0) + cell.rejected + cell.without_value
    return ORDER[cell.mode] > 0 and sum(cell.counts.values()) > unjudged
