"""A mend for a finding of `check`. There the whole function has a truth, so the judge decides."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gradharness.diagnosis.frameworks import framework_named
from gradharness.diagnosis.inquiry import quietly
from gradharness.diagnosis.mend.matching import Candidate
from gradharness.diagnosis.mend.search import applied, candidates_around, is_unchanged_elsewhere
from gradharness.diagnosis.mend.writing import written
from gradharness.diagnosis.record import Record, pull_back
from gradharness.floats import Floats
from gradharness.grading.grader import Grader
from gradharness.judge.comparison import Answers
from gradharness.results.model import Culprit
from gradharness.vocabulary import Outcome

_ULPS = 2


class Mender:
    """For one function in one dtype."""

    def __init__(self, backend: str, function: Callable[..., Any], grader: Grader) -> None:
        self._framework, self._function, self._grader = framework_named(backend), function, grader
        self._candidates: dict[tuple[str, str, int], list[tuple[Record, Candidate]]] = {}

    def mend(self, point: Floats, culprit: Culprit) -> str | None:
        if self._framework.record is None:
            return None
        # What cannot be recorded or tried is not offered.
        with quietly(), self._framework.allowing(self._grader.fmt.name), suppress(Exception):
            record = self._record(point)
            for origin, candidate in self._around(record, culprit):
                mended, mends = applied(candidate, origin, record)
                if mends and self._passes(mended, point):
                    return written([(origin, candidate)])[0]
        return None

    def _arrays(self, point: Floats) -> list[np.ndarray]:
        return list(self._grader.program.args.split(self._grader.fmt.cast(point)).values())

    def _record(self, point: Floats) -> Record:
        assert self._framework.record is not None
        return self._framework.record(self._function, self._arrays(point))

    def _around(self, record: Record, culprit: Culprit) -> list[tuple[Record, Candidate]]:
        key = culprit.op, culprit.file, culprit.line
        if key not in self._candidates:
            on_line = [op for op in record.ops if op.site[:2] == key[1:]]
            named = [op for op in on_line if op.name == culprit.op] or on_line[-1:]
            once_each = {op.site: op for op in reversed(named)}.values()
            found = (x for op in once_each for x in candidates_around(record, op))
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
            nearby = mended.with_inputs(dict(zip(mended.wanted, self._arrays(moved), strict=True)))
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
            parts = [found.get(x, np.zeros(record.numbers[x].shape)) for x in record.wanted]
            rows.append(np.concatenate([x.astype(np.float64) for x in parts], axis=None))
    values = [x.astype(np.float64) for x in record.arrays(record.seeds)]
    return np.concatenate(values, axis=None), np.array(rows)
