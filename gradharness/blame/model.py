"""What a blamer is told, and what it finds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradharness.floats import Floats
from gradharness.record.model import Op, Rule, Value
from gradharness.vocabulary import ORDER


class Position(NamedTuple):
    """One entry of an array."""

    value: Value
    entry: int  # flat


class Suspect(NamedTuple):
    op: Op
    position: Position  # among its inputs or its results
    edge: str  # what happens there, in words
    rule: Rule | None = None  # if the fault is in a derivative that the user wrote for it


@dataclass(frozen=True)
class Symptom:
    """What a check saw at one point."""

    mode: str
    output: int  # which number of the result
    got: Floats  # the array that holds it, or its derivative by each input
    expected: Floats  # NaN where no number is right
    is_fault: bool
    on_edge: bool
    seed: float = 1.0  # the cotangent or the tangent
    is_signed: bool = False  # the answer is right under a seed of 1

    @property
    def order(self) -> int:
        return ORDER[self.mode]

    @property
    def worst_error(self) -> tuple[int, float]:
        """Its column, and its size with its sign; 0 if no error can be measured."""
        errors = np.nan_to_num(self.got - self.expected, posinf=0, neginf=0)
        column = int(np.abs(errors).argmax())
        return column, errors[column]

    def is_cured_in(self, answer: Floats) -> bool:
        """Whether another answer lacks most of the error. So it does if none can be measured."""
        column, error = self.worst_error
        return not error or bool(abs(answer[column] - self.expected[column]) < abs(error) / 4)
