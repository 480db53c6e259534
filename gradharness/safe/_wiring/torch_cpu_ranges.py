"""Steps whose result follows from the least and greatest number of an operand.

Most steps of a formula guard against inputs that a real tensor does not hold. One look at the
tensor shows that, and the result is the same to the bit as if the step had run.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_ORDERINGS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}

# From this many numbers on, a look at a few of them costs nothing beside a look at all.
_WORTH_A_GLANCE = 2**16


@dataclass(eq=False)
class Buffer:
    """A tensor of one number stands for that number in every place."""

    tensor: Tensor
    is_scratch: bool = False  # whether its memory may be used again
    holders: int = 0  # the steps that it is the result of, and that may still be read

    @cached_property
    def number(self) -> float | None:
        return self.tensor.item() if self.tensor.numel() == 1 else None

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """Both are NaN if any number is."""
        return _extremes(self.tensor) if self.number is None else (self.number, self.number)

    @cached_property
    def first_extremes(self) -> tuple[float, float]:
        """Those of its first few numbers, which is enough to see that a test goes both ways."""
        if self.tensor.numel() < _WORTH_A_GLANCE:
            return self.extremes
        return _extremes(self.tensor[(slice(32),) * self.tensor.dim()])


def _extremes(tensor: Tensor) -> tuple[float, float]:
    least, greatest = torch.aminmax(tensor)
    return least.item(), greatest.item()


def is_plus_zero(number: float | None) -> bool:
    """The text tells -0.0 from 0.0."""
    return repr(number) == "0.0"


def deciding_operand(op: str, first: Buffer) -> int | None:
    """The operand that a step gives, if its first tells. Then no other need be computed."""
    if op in ("where", "shortcut") and first.number is not None:
        return 1 if first.number else 2
    if op in ("and", "or") and first.number is not None:
        return int(bool(first.number) == (op == "and"))
    return None


def known_result(op: str, operands: Sequence[Buffer]) -> Buffer | float | None:
    """The operand or the number that a step gives, if that can be told without running it."""
    if op == "where":
        mask, chosen, other = operands
        return mask if chosen.number == 1 and is_plus_zero(other.number) else None
    if len(operands) != 2:
        return None
    x, y = operands
    if x is y and op in ("sub", "eq") and all(map(math.isfinite, x.extremes)):
        return float(op == "eq")
    if x.number is not None and op in ("mul", "maximum", "minimum"):
        x, y = y, x
    return None if y.number is None else _against_number(op, x, y.number)


def _against_number(op: str, x: Buffer, number: float) -> Buffer | float | None:
    if op in _ORDERINGS:
        return _common_truth(op, x, number)
    if op == "eq":
        lies_to_one_side = _common_truth("lt", x, number) or _common_truth("gt", x, number)
        return 0.0 if lies_to_one_side else None
    if op in ("maximum", "minimum"):
        return x if _common_truth("gt" if op == "maximum" else "lt", x, number) else None
    if op in ("mul", "div", "times"):
        return x if number == 1 else None
    if op in ("and", "or"):
        return x if bool(number) == (op == "and") else number
    return x if op == "sub" and is_plus_zero(number) else None


def _common_truth(ordering: str, x: Buffer, bound: float) -> float | None:
    """1 if a comparison holds for every number, and 0 if for none."""
    holds = _ORDERINGS[ordering]
    if len({holds(end, bound) for end in x.first_extremes}) > 1:
        return None
    least, greatest = x.extremes
    if math.isnan(least) or holds(least, bound) != holds(greatest, bound):
        return None
    return float(holds(least, bound))


def common_value(mask: Tensor) -> float | None:
    """Of a condition that has been computed, if it is the same everywhere."""
    count = mask.sum().item()
    if count == 0:
        return 0.0
    # A long sum rounds, so it cannot prove that none is missing.
    return 1.0 if count > 0.99 * mask.numel() and mask.min().item() == 1 else None
