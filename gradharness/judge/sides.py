"""Answers within rounding of a kink or a jump, given their outcomes on each piece there."""

import numpy as np

from gradharness.judge.rule import Outcomes
from gradharness.vocabulary import Outcome


def leaves_the_side_taken(values: Outcomes, derivatives: Outcomes) -> bool:
    """Whether the value is that of some pieces, and the derivative only that of others."""
    # A small jump is lost in the noise only if the value has the digits of no piece.
    has_digits = values <= Outcome.IMPRECISE
    taken = has_digits if has_digits.any() else values <= Outcome.LOST
    followed = derivatives <= Outcome.LOST
    return bool(taken.any() and followed.any() and not np.any(taken & followed))
