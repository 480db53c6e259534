"""A step that was not finite, whose diagnosis can wait."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis


@dataclass
class Failure:
    explain: "Callable[[], Diagnosis]"
    is_scaled: bool = False  # under a loss scale, whose overflow is expected
    is_skipped: bool = False  # the script has seen the loss, and took no gradient of it
    step: int | None = None  # by default, its place among all the steps of the process
    growth: str | None = None

    @cached_property
    def diagnosis(self) -> "Diagnosis":
        from gradharness.diagnosis.advice import IF_DIVERGED

        found = self.explain()
        found.step, found.growth = self.step, self.growth
        if self.growth and found.advice and "overflows" in found.culprit.edge:
            found.advice = IF_DIVERGED
        return found

    @property
    def is_excused(self) -> bool:
        return self.is_scaled and self.diagnosis.is_overflow


def best_diagnosis(failures: list[Failure]) -> "Diagnosis":
    """The first that names an op. An overflow may only be a loss scale's, so another is better."""
    from gradharness.diagnosis.model import Reach

    for failure in failures:
        if failure.diagnosis.reach is Reach.OP and not failure.diagnosis.is_overflow:
            return failure.diagnosis
    return min((x.diagnosis for x in failures), key=lambda x: (x.reach, x.step))
