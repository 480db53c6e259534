"""What is too large to trace, and the error for all that cannot be traced."""

from typing import Self

from gradharness.errors import UsageError, describe
from gradharness.record.sites import Site

MAX_ARGUMENTS = 12
MAX_INPUTS = 256
MAX_RESULTS = 256
MAX_OPERATIONS = 30_000  # in the value
MAX_COST = 300_000  # in the value and the Jacobian
MAX_PATHS = 512
MAX_TURNS = 1000  # of a loop that depends on the inputs
MAX_BRANCHES = 64  # on one path
# What the exact truth gets where another can take over: the operations in the value and the
# Jacobian, times the inputs, since it moves each of those in turn.
USUAL_WORK = 5000
_WORK_OF_A_PATH = 75


class Refusal(UsageError):
    """The function cannot be traced. A tracer adds the line, if the message has none."""

    is_placed = False

    def placed_at(self, site: Site) -> Self:
        if site.file and not self.is_placed:
            self.args, self.is_placed = (f"{site}: {self}",), True
        return self


class NotOffered(Refusal):
    """In this dtype, though it may be in another."""


def too_large(what: str, limit: int) -> Refusal:
    return Refusal(f"{what} is past the limit of {limit:,}; use a smaller example")


def refuse_much_work(operations: int, inputs: int, paths: int, most: float) -> None:
    if max(operations * inputs, paths * _WORK_OF_A_PATH) > most:
        raise Refusal("it is too large for that")


def refuse_many_operations(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise too_large("the number of scalar operations", MAX_OPERATIONS)


def unknown_op(name: str, detail: str = "") -> Refusal:
    return Refusal(f"cannot trace the op {name}{detail and ': '}{detail}")


def unknown_form(name: str, error: Exception) -> Refusal:
    """For a rule that failed. That must not pass for an error of the function's own."""
    return unknown_op(name, f"this form of it is not known ({describe(error)})")


def leaves_the_framework(how: str) -> Refusal:
    return Refusal(f"a value leaves the framework through {how}, so it cannot be followed")
