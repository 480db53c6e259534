"""Verdicts on single answers that are costly to reach, kept on disk for the next run."""

import hashlib
from collections.abc import Callable

import numpy as np

from gradharness.exact.program.model import Program
from gradharness.floats import Floats
from gradharness.judge.comparison import Question
from gradharness.judge.rule import Indices
from gradharness.store import Memo, Slot

_CODE = ("judge/*.py", "inputs/cotangents.py")
_WORDS_IN_A_KEY = 4


class Recall:
    def __init__(self, program: Program, dtype: str, persistent: bool) -> None:
        self._slot = Slot("verdicts", _CODE, (program.digest, dtype)) if persistent else None
        self._memo: Memo | None = None

    def each(
        self, decide: Callable[[Question], float], question: Question, chosen: Indices
    ) -> Floats:
        """What `decide` says of each chosen point alone. Its name is part of the key."""
        if not len(chosen):  # which spares reading the cache
            return np.empty(0)
        criteria = question.criteria
        setting = (
            criteria.result,
            criteria.fmt,
            criteria.tolerance,
            question.order,
            question.flushed,
        )
        start = repr((decide.__name__, setting)).encode()
        singles = [question.at(slice(i, i + 1)) for i in chosen]
        keys = np.array([_key(start, one) for one in singles])
        if self._memo is None:
            self._memo = Memo(self._slot, _WORDS_IN_A_KEY, 1)
        return self._memo.rows(keys, lambda i: [decide(singles[i])])[:, 0]

    def save(self) -> None:
        if self._memo:
            self._memo.save()


def _key(start: bytes, one: Question) -> Floats:
    """A hash, since a Hessian would make a long key."""
    digest = hashlib.sha256(start)
    for part in (one.points, *vars(one.answers).values()):
        digest.update(b"-" if part is None else np.asarray(part, np.float64).tobytes())
    return np.frombuffer(digest.digest(), np.uint32, _WORDS_IN_A_KEY).astype(np.float64)
