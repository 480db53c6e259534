"""What one call showed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from gradharness.realsize.differences import Slip
from gradharness.realsize.subject import CustomRule
from gradharness.results.findings import badness
from gradharness.results.model import ErrorMap

WRITE = "write:"  # before the name of an array that was written to


class FlawKind(Enum):
    LOGIC = auto()  # the number is not that of the mathematics
    ROUNDING = auto()  # it is right in more precision
    NONFINITE = auto()
    BEHAVIOUR = auto()  # a write or an exception, which has no number


@dataclass
class Flaw:
    """In one array: a result, or the gradient of a leaf."""

    mode: str
    outcome: str
    array: str
    kind: FlawKind
    message: str = ""
    shape: tuple[int, ...] = ()
    index: int | None = None  # flat
    got: complex | None = None
    expected: complex | None = None
    usual: tuple[int, complex, complex] | None = None  # those three, of a middling wrong entry
    slip: Slip | None = None  # from which the entry is still to be found, which takes many calls
    error_map: ErrorMap | None = None
    is_confirmed: bool = False  # by a review that uses nothing of ours
    truth: str = ""  # that it was held against
    is_second: bool = False  # only a second backward pass shows it
    is_in_forward: bool = False  # a write or an exception of the forward pass

    @property
    def key(self) -> tuple[str, str, str]:
        return self.mode, self.outcome, self.array

    def locate(self) -> None:
        if self.slip:
            self.index, self.got, self.expected = self.slip.entry
            if self.index is None:
                self.message = "summed along a random direction, since no one entry stands out"
            self.slip = None


@dataclass
class Examined:
    truth: str = ""
    outcomes: dict[str, str] = field(default_factory=dict)  # by mode, the worst
    flaws: list[Flaw] = field(default_factory=list)
    not_run: dict[str, str] = field(default_factory=dict)  # by mode, why
    is_rejected: bool = False  # the forward pass raised
    has_no_value: bool = False
    results: dict[str, int] = field(default_factory=dict)  # the rank of each
    unreached: list[str] = field(default_factory=list)  # leaves and results without a gradient
    rules: list[CustomRule] = field(default_factory=list)
    suspicion: tuple[CustomRule, str] | None = None

    def revise(self, flaws: Iterable[Flaw]) -> None:
        revised, self.flaws = list(flaws), []
        self.outcomes = {
            mode: x if x == "unspecified" else "pass" for mode, x in self.outcomes.items()
        }
        for flaw in revised:
            self.add(flaw)

    def add(self, flaw: Flaw | None) -> None:
        if flaw:
            flaw.truth = self.truth
            self.flaws.append(flaw)
            worst = self.outcomes.get(flaw.mode, "pass")
            self.outcomes[flaw.mode] = max(flaw.outcome, worst, key=badness)
