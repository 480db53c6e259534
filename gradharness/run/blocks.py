"""Judging large derivatives a few points at a time: the judge makes a dozen copies of them."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gradharness.floats import Floats, widen
from gradharness.run.trial import Judged, Trial
from gradharness.vocabulary import ORDER

_NUMBERS_IN_A_BLOCK = 1 << 20


class BlockwiseTrial(Trial):
    def judge(self, points: Floats, *more: Any) -> Judged:
        size = math.prod(self.grader.program.shape(ORDER[self.key.mode]))
        step = max(1, _NUMBERS_IN_A_BLOCK // size)
        if len(points) <= step or any(more):
            return super().judge(points, *more)
        blocks = list(self._blocks(points, step))
        if any(block.hidden for block in blocks):
            for block in blocks:
                passes = replace(block.verdicts, outcomes=np.zeros_like(block.verdicts.outcomes))
                block.hidden = block.hidden or replace(block, verdicts=passes)
        return _joined(blocks)

    def _blocks(self, points: Floats, step: int) -> Iterator[Judged]:
        """The implementation still sees the whole batch, on which its answers may depend."""
        answers: dict[str | None, dict[str, Any]] = {}  # by mode, then by way

        def observe(part: slice, _: Floats, mode: str | None = None) -> dict[str, Floats]:
            if mode not in answers:
                answers[mode] = _distinct(self.evaluate(self.call(points, mode)))
            return {way: widen(array[part]) for way, array in answers[mode].items()}

        for start in range(0, len(points), step):
            part, block = slice(start, start + step), copy(self)
            vars(block)["observe"] = partial(observe, part)
            yield Trial.judge(block, points[part])


def _distinct(ways: dict[str, Any]) -> dict[str, Any]:
    """Without the ways that repeat the first bit for bit, which add nothing to a verdict."""
    first, *_ = ways
    bits = {way: array.view(f"u{array.itemsize}") for way, array in ways.items()}
    return {way: x for way, x in ways.items() if way == first or (bits[way] != bits[first]).any()}


def _joined(parts: list[Any]) -> Any:
    """This empties the parts as it goes, so that only one array at a time is held twice."""
    first: Any = parts[0]
    if not is_dataclass(first):
        return np.concatenate(parts) if isinstance(first, np.ndarray) else first
    names = [field.name for field in fields(first)]
    return parts[0].__class__(*(_joined([vars(p).pop(name) for p in parts]) for name in names))
