"""The fixed words of the harness: modes, outcomes and levels."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

MODES = ("value", "reverse", "forward", "second", "masked", "scaled")
DEVICES = ("cpu", "cuda")
KINDS = ("native", "safe", "idiom", "user")
FACTORS = ("stacked", "product", "similarity")
SIZES = ("ordinary", "all")
VARIED = ("values", "sizes", "layouts", "integers")
# Beside the widths of vector registers and the sizes of blocks.
LENGTHS = {
    "none": (),
    "few": (33, 2049),
    "all": (5, 8, 15, 16, 31, 32, 33, 63, 64, 65, 127, 129, 256, 257, 513, 1023, 1024, 2049, 4097),
}
LEVELS = ("strict", "safe", "correct", "failing")

# How many times a mode differentiates.
ORDER = {"value": 0, "reverse": 1, "forward": 1, "masked": 1, "scaled": 1, "second": 2}


class Outcome(IntEnum):
    """Down to ERROR, a larger number is worse."""

    PASS = 0
    FLUSHED = 1
    IMPRECISE = 2
    LOST = 3
    CONVENTION = 4
    HAZARD = 5
    NONFINITE = 6
    WRONG = 7
    ERROR = 8
    UNSPECIFIED = 9

    @property
    def word(self) -> str:
        return self.name.lower()


OUTCOMES = tuple(outcome.word for outcome in Outcome)

_WORST_ALLOWED = {
    "strict": Outcome.FLUSHED,
    "safe": Outcome.CONVENTION,
    "correct": Outcome.HAZARD,
    "failing": Outcome.ERROR,
}


def ordered(names: Iterable[str], first: Sequence[str]) -> list[str]:
    """Each name once: the known ones in their order, then the rest."""
    present = set(names)
    return [name for name in first if name in present] + sorted(present - set(first))


def allows(level: str, outcome: str) -> bool:
    return outcome == "unspecified" or OUTCOMES.index(outcome) <= _WORST_ALLOWED[level]


def level_of(outcomes: Iterable[str]) -> str | None:
    """The highest level that these outcomes earn; None if nothing was judged."""
    judged = set(outcomes) - {"unspecified"}
    if not judged:
        return None
    return next(level for level in LEVELS if all(allows(level, word) for word in judged))


def demanded_level(kind: str, chosen: str | None = None) -> str:
    """What a run asks of a kind of implementation, unless the user chose a level."""
    return chosen or ("safe" if kind in ("safe", "user") else "correct")
