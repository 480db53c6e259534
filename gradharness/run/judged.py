"""A batch of points with their verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats
from gradharness.judge.comparison import Verdicts
from gradharness.vocabulary import OUTCOMES


@dataclass
class Judged:
    """For each point, the way of running it that came out worst."""

    points: Floats
    regions: NDArray[np.int64]
    verdicts: Verdicts
    ways: NDArray[np.str_]
    hidden: "Judged | None" = None  # the `nonfinite` ways of points that another makes `wrong`
    raised: dict[int, str] = field(default_factory=dict)  # the cause, by the index of a point
    stalled: Sequence[int] = ()  # the points that were not tried

    @property
    def groups(self) -> NDArray[np.int64]:
        """Equal for the points of one finding."""
        return self.regions * len(OUTCOMES) + self.verdicts.outcomes

    @classmethod
    def of_blocks(cls, blocks: list["Judged"]) -> "Judged":
        """This empties the blocks, so that only one array at a time is held twice."""
        if any(block.hidden for block in blocks):
            for block in blocks:
                passes = replace(block.verdicts, outcomes=np.zeros_like(block.verdicts.outcomes))
                block.hidden = block.hidden or replace(block, verdicts=passes)
        return _joined(blocks) if len(blocks) > 1 else blocks[0]


def _joined(parts: list[Any]) -> Any:
    first: Any = parts[0]
    if not is_dataclass(first):
        return np.concatenate(parts) if isinstance(first, np.ndarray) else first
    names = [each.name for each in fields(first)]
    return parts[0].__class__(*(_joined([vars(p).pop(name) for p in parts]) for name in names))
