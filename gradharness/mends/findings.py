"""A mend for a finding of `check`. There the whole function has a truth, so the judge decides."""

from contextlib import suppress

import numpy as np

from gradharness.floats import Floats
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.mends.matching import Candidate, can_mend
from gradharness.mends.search import applied, candidates_around, is_unchanged_elsewhere
from gradharness.mends.writing import written
from gradharness.record.model import Op, Record, pull_back
from gradharness.record.sites import Site
from gradharness.vocabulary import Outcome

_ULPS = 2


class Mender:
    """For one function in one dtype."""

    def __init__(self, grader: Grader) -> None:
        self._grader = grader
        self._candidates: dict[tuple[str, Site], list[tuple[Record, Candidate]]] = {}

    def mend(self, record: Record, guilty: Op, point: Floats) -> str | None:
        """The record is of the function at the point."""
        record = record.seeded()
        with suppress(Exception):  # what cannot be tried is not offered
            for first, candidate in (
                self._around(record, guilty) if can_mend(record.backend) else ()
            ):
                mended, mends = applied(candidate, first, record)
                if mends and self._passes(mended, point):
                    return written([(first, candidate)])[0]
        return None

    def _arrays(self, point: Floats) -> list[np.ndarray]:
        return list(self._grader.program.args.split(self._grader.fmt.cast(point)).values())

    def _around(self, record: Record, guilty: Op) -> list[tuple[Record, Candidate]]:
        """Each with the record in which it was found."""
        if (key := (guilty.name, guilty.site)) not in self._candidates:
            found = candidates_around(record, guilty)
            self._candidates[key] = [
                (record, x) for x in found if is_unchanged_elsewhere(record, x)
            ]
        return self._candidates[key]

    def _passes(self, mended: Record, point: Floats) -> bool:
        values, jacobian = _answers(mended)
        if not np.isfinite(values).all() or not np.isfinite(jacobian).all():
            return False
        for mode, numbers in (("value", values), ("reverse", jacobian)):
            answers = Answers(numbers[None], values[None] if mode == "reverse" else None)
            if self._grader.judge(point[None], mode, answers).outcomes[0] > Outcome.CONVENTION:
                return False
        alternating = (-1) ** np.arange(len(point))
        for signs in (1, -1, alternating, -alternating):
            stays = (point == 0) | np.isinf(point)
            moved = np.where(stays, point, self._grader.fmt.step(point, _ULPS * signs))
            nearby = mended.with_inputs(
                dict(zip(mended.arguments, self._arrays(moved), strict=True))
            )
            if not nearby.is_finite() or not all(
                np.isfinite(x).all() for x in nearby.arrays(nearby.seeds)
            ):
                return False
        return True


def _answers(record: Record) -> tuple[Floats, Floats]:
    rows = []
    for value, ones in record.seeds.items():
        for seed in np.eye(ones.size, dtype=ones.dtype):
            found = pull_back(record.ops, record.numbers, {value: seed.reshape(ones.shape)})
            parts = [found.get(x, np.zeros(record.numbers[x].shape)) for x in record.arguments]
            rows.append(np.concatenate([x.astype(np.float64) for x in parts], axis=None))
    values = [x.astype(np.float64) for x in record.arrays(record.seeds)]
    return np.concatenate(values, axis=None), np.array(rows)
