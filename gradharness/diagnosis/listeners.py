"""Whom a session tells of its faults: whoever began the watch, and the other ranks."""

from collections.abc import MutableSequence
from typing import TYPE_CHECKING

from gradharness.diagnosis.settings import StopRule, say
from gradharness.errors import Unsupported

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis


class Listener:
    """Whoever began a watch. A program may be inside several, and the innermost is told."""

    def __init__(self, stop: StopRule) -> None:
        self.stop = stop

    def counts(self) -> MutableSequence[int]:
        """Where to keep the steps, and those that were not finite. Asked for at the first."""
        return [0, 0]

    def on_fault(self, diagnosis: "Diagnosis") -> None:
        """It may raise, to stop the run."""

    def on_recovery(self, diagnosis: "Diagnosis") -> None:
        say(f"the run goes on after this:\n{diagnosis}")

    def on_refusal(self, error: Unsupported) -> None:
        """Some steps are not watched."""


class Peers:
    """The other ranks of a run. A framework that has some puts its own class in this place."""

    def rank(self) -> int | None:
        return None

    def set_failing(self, is_failing: bool) -> None:
        pass

    def best(self, own: "Diagnosis") -> "Diagnosis":
        """That of the rank where the fault began."""
        return own
