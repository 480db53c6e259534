"""One implementation on one program, in one dtype and mode: call it, and judge its answers."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.backends import gpu_guard, tuples
from gradharness.backends.base import Backend, BadResult, Call, Implementation, NotRun
from gradharness.errors import describe, is_validation
from gradharness.exact.spaces.results import Tuple
from gradharness.floats import Floats, Format, widen
from gradharness.inputs import seeds as linearity
from gradharness.inputs.cotangents import cotangents, seeded_way, split_way
from gradharness.judge.comparison import Answers, Verdicts
from gradharness.judge.grader import Grader
from gradharness.judge.scaled import judge_scaled
from gradharness.judge.ways import worst_ways
from gradharness.results.model import CellKey
from gradharness.results.regions import region_codes
from gradharness.run.judged import Judged
from gradharness.vocabulary import ORDER, Outcome

# Entered around each call of an implementation, so that a hang can be told from a slow oracle.
Watch = Callable[[], AbstractContextManager[object]]

_NUMBERS_IN_A_BLOCK = 1 << 20  # the judge makes a dozen copies of them


class Raised(Exception):
    """The implementation failed. The message is the cause."""

    def __init__(self, cause: str, is_rejection: bool = False) -> None:
        super().__init__(cause)
        self.is_rejection = is_rejection  # whether it may mark the end of the domain


@dataclass
class Trial:
    backend: Backend
    implementation: Implementation
    key: CellKey
    grader: Grader
    watch: Watch = nullcontext
    ways: tuple[str, ...] | None = None  # of its own mode; by default all
    seeds: tuple[float, ...] | None = None  # beside 1; by default those of `linearity`
    is_offered: bool = False  # then a `NotRun` is an error
    refused: dict[str, str] = field(default_factory=dict)  # what could not be tried, and why

    def call(self, points: Floats, mode: str | None = None) -> Call:
        program, key = self.grader.program, self.key
        args, members = program.args.split(self.grader.fmt.cast(points)), program.result.members
        return Call(
            self.implementation,
            mode or ("reverse" if key.mode == "scaled" else key.mode),
            key.dtype,
            {name: np.ascontiguousarray(values) for name, values in args.items()},
            {name: float(value) for name, value in program.params.items()},
            program.result.shape,
            key.device,
            key.compiled,
            ways=None if mode else self.ways,
            result_parts=tuple(member.shape for member in members) if len(members) > 1 else (),
        )

    def observe(self, points: Floats, mode: str | None = None) -> dict[str, Floats]:
        """Raises `NotRun` or `Raised`."""
        ways = self.evaluate(self.call(points, mode)) if mode else self._own_ways(points)
        return {way: widen(array) for way, array in ways.items()}

    def _own_ways(self, points: Floats) -> dict[str, NDArray[Any]]:
        call = self.call(points)
        if self.key.mode != "scaled":
            return self.evaluate(call)
        if not self.backend.takes_cotangents:
            raise NotRun(f"the backend {self.backend.name} takes no cotangent but 1")
        return {
            f"{name} {way}": numbers
            for name, cotangent in cotangents(self.grader.fmt).items()
            for way, numbers in self.evaluate(replace(call, cotangent=cotangent)).items()
        }

    def evaluate(self, call: Call) -> dict[str, NDArray[Any]]:
        """As `observe`, in the call's own dtype."""
        count = len(next(iter(call.args.values())))
        shape = (count, *self.grader.program.shape(ORDER[call.mode]))
        try:
            with self.watch():
                ways = gpu_guard.evaluate(self.backend, call)
            for array in ways.values():
                if array.shape != shape or array.dtype != self.grader.fmt.numpy:
                    found = f"{array.dtype} of shape {array.shape}"
                    raise BadResult(f"returned {found}, not {call.dtype} of shape {shape}")
            if not ways:
                raise BadResult("the backend returned nothing")
        except gpu_guard.DeviceLost:
            raise
        except NotRun as refusal:
            if self.is_offered:
                raise Raised(str(refusal)) from refusal
            raise
        except BadResult as error:
            raise Raised(" ".join(str(error).split())[:400], is_rejection=True) from error
        except (Exception, SystemExit) as error:
            raise Raised(describe(error), is_validation(error)) from error
        self.refused |= getattr(ways, "refused", {})
        return ways

    def answers(self, points: Floats) -> dict[str, Answers]:
        """By each way, in the call's dtype, with whatever else the judge needs of the function."""
        grader, mode = self.grader, self.key.mode
        ways, values, gradients = self._own_ways(points), None, None
        if grader.needs_values(mode):
            with suppress(NotRun):
                values, *_ = self.evaluate(self.call(points, "value")).values()
        if grader.program.args.curved and mode == "second":
            gradients, *_ = self.evaluate(self.call(points, "reverse")).values()
        distinct = _distinct(ways, grader.fmt) | self.nonlinear_ways(self.call(points), ways)
        return {way: Answers(numbers, values, gradients) for way, numbers in distinct.items()}

    def nonlinear_ways(self, call: Call, plain: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
        """The answers under signed seeds, divided by those, where that changes any.

        At its other points, each repeats the first of the plain ways.
        """
        mode, found = self.key.mode, {}
        seeds = linearity.seeds_for(self.implementation.kind, mode)
        if seeds and not linearity.takes_seeds(self.backend, mode):
            self.refused["signed seeds"] = f"the backend {self.backend.name} takes no seed but 1"
            return {}
        for seed in seeds if self.seeds is None else self.seeds:
            factor = seed ** ORDER[mode]
            for way, numbers in self._under_seed(call, seed).items():
                strays = linearity.strays(self.grader.fmt, plain.get(way, numbers), numbers, factor)
                if way in plain and len(strays):
                    divided = np.array(next(iter(plain.values())), np.float64)
                    divided[strays] = widen(numbers[strays]) / factor
                    found[seeded_way(way, mode, seed)] = divided
        return found

    def _under_seed(self, call: Call, seed: float) -> dict[str, NDArray[Any]]:
        try:
            return self.evaluate(linearity.with_seed(call, seed))
        except (Raised, NotRun) as error:
            raise Raised(f"{error} (under a seed of {seed:g}, but not of 1)") from error

    def judge(self, points: Floats, raised: Mapping[int, Raised] | None = None) -> Judged:
        """The implementation sees one batch, less the points where it raises or stalls."""
        grader, skipped = self.grader, list(raised or ())
        stalled = np.flatnonzero(self._stalls(points) | self._may_assert(points)).tolist()
        ways = self._answers_around(points, skipped + stalled)
        step = max(1, _NUMBERS_IN_A_BLOCK // math.prod(grader.program.shape(ORDER[self.key.mode])))
        blocks = []
        for part in (slice(start, start + step) for start in range(0, len(points), step)):
            answers = {way: own.at(part).mapped(widen) for way, own in ways.items()}
            blocks.append(self._judge_block(points[part], answers))
        del ways
        judged = Judged.of_blocks(blocks)
        if raised:
            outside = grader.may_raise(points[skipped])
            outside &= [error.is_rejection for error in raised.values()]
            judged.verdicts.outcomes[skipped] = np.where(outside, Outcome.PASS, Outcome.ERROR)
        judged.verdicts.outcomes[stalled] = Outcome.PASS  # which is neither counted nor hunted
        judged.raised = dict.fromkeys(stalled, "it was not tried")
        judged.raised |= {index: str(error) for index, error in (raised or {}).items()}
        judged.stalled = stalled
        return judged

    def flushes(self, points: Floats) -> bool:
        with self.watch():
            return self.backend.flushes_in(self.call(points[:1]))

    def _may_assert(self, points: Floats) -> NDArray[np.bool_]:
        """A function that cannot be tried on the CPU first is kept within its domain."""
        if self.key.device == "cpu":
            return np.zeros(len(points), bool)
        with self.watch():
            is_unguarded = gpu_guard.is_unguarded(self.backend, self.call(points))
        outside = self.grader.may_raise(points) if is_unguarded else np.zeros(len(points), bool)
        if outside.any():
            self.refused["outside the domain"] = "an assert there would leave the GPU unusable"
        return outside

    def _stalls(self, points: Floats) -> NDArray[np.bool_]:
        stall = self.implementation.stall
        if (
            stall is None
            or self.key.device not in stall.devices
            or self.key.mode not in stall.modes
        ):
            return np.zeros(len(points), bool)
        with np.errstate(all="ignore"):
            stalls = stall.at(*self.grader.program.args.split(points).values())
        if stalls.any():
            self.refused["some points"] = stall.why
        return stalls

    def _judge_block(self, points: Floats, ways: dict[str, Answers]) -> Judged:
        grader, key = self.grader, self.key
        flushes = self.flushes(points)
        # The members of a tuple are results of their own, so none is measured against another.
        shapes = [member.result_shape for member in tuples.members_of(self.call(points[:1]))]
        result = Tuple.of(shapes) if shapes and not grader.program.result.either_sign else None

        def verdicts(way: str, chosen: Any) -> Verdicts:
            answers, (cotangent, _) = ways[way].at(chosen), split_way(way, grader.fmt)
            if key.mode == "scaled":
                return judge_scaled(grader, points[chosen], cotangent, answers, flushes, result)
            return grader.judge(points[chosen], key.mode, answers, flushes, result)

        by_way: dict[str, Verdicts] = {}
        for way, first in _firsts(ways, grader.fmt).items():
            if way == first:
                by_way[way] = verdicts(way, slice(None))
                continue
            changed = ways[way].numbers.view(np.int64) != ways[first].numbers.view(np.int64)
            if len(chosen := np.flatnonzero(changed.reshape(len(points), -1).any(axis=1))):
                by_way[way] = by_way[first].with_rows(chosen, verdicts(way, chosen))
        regions = region_codes(grader.program.args, grader.fmt, points, by_way[first].locations)
        worst, *hidden = (Judged(points, regions, *each) for each in worst_ways(by_way))
        worst.hidden = next(iter(hidden), None)
        return worst

    def _answers_around(self, points: Floats, skipped: list[int]) -> dict[str, Answers]:
        """With NaN at the skipped points."""
        if not skipped:
            return self.answers(points)
        kept = np.delete(np.arange(len(points)), skipped)

        def spread(rows: Floats) -> Floats:
            whole = np.full((len(points), *rows.shape[1:]), np.nan, rows.dtype)
            whole[kept] = rows
            return whole

        nothing = np.empty((0, *self.grader.program.shape(ORDER[self.key.mode])))
        ways = self.answers(points[kept]) if len(kept) else {"": Answers(nothing)}
        return {way: own.mapped(spread) for way, own in ways.items()}


def _firsts(ways: Iterable[str], fmt: Format) -> dict[str, str]:
    """For each way, the first that had its cotangent, and so owes the same numbers."""
    by_cotangent: dict[float, str] = {}
    return {way: by_cotangent.setdefault(split_way(way, fmt)[0], way) for way in ways}


def _distinct(ways: dict[str, Any], fmt: Format) -> dict[str, Any]:
    """Without the ways that repeat their first bit for bit, which add nothing to a verdict."""
    bits = {way: array.view(f"u{array.itemsize}") for way, array in ways.items()}
    firsts = _firsts(ways, fmt).items()
    return {
        way: ways[way] for way, first in firsts if way == first or (bits[way] != bits[first]).any()
    }
