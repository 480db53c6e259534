"""One implementation on one problem, in one dtype and mode: call it, judge it, word the result."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.backends.base import Backend, BadResult, Call, Implementation, NotRun
from gradharness.errors import describe
from gradharness.floats import Floats, widen
from gradharness.judge.referee import Answers, Referee, Verdicts
from gradharness.judge.rule import severity
from gradharness.results.findings import extent_of
from gradharness.results.model import Answer, CellKey, Finding, Numbers
from gradharness.results.numbers import to_inputs, to_numbers, to_params
from gradharness.results.regions import region_codes, region_name
from gradharness.vocabulary import ORDER, Outcome

# Entered around each call of an implementation, so that a hang can be told from a slow oracle.
Watch = Callable[[], AbstractContextManager[object]]


class Raised(Exception):
    """The implementation failed. The message is the cause."""


@dataclass
class Judged:
    """For each point, the way of running it that came out worst."""

    points: Floats
    got: Floats
    ways: NDArray[np.str_]
    verdicts: Verdicts
    regions: NDArray[np.int64]
    # Where one way is `wrong` and another `nonfinite`, those are two faults. This is the second.
    hidden: "Judged | None" = None

    def with_way(self, way: str, chosen: NDArray[np.intp], got: Floats, new: Verdicts) -> "Judged":
        """Take in another way's answers at some of the points."""
        other = deepcopy(replace(self, hidden=None))
        other.got[chosen], other.ways[chosen] = got, way
        other.verdicts.outcomes[chosen], other.verdicts.entries[chosen] = new.outcomes, new.entries
        other.verdicts.expected[chosen] = new.expected
        other.verdicts.ulps[chosen] = np.fmax(self.verdicts.ulps[chosen], new.ulps)
        is_worse = severity(other.verdicts.outcomes) > severity(self.verdicts.outcomes)
        worst, best = other._or(self, ~is_worse), other._or(self, is_worse)
        masks = (worst.verdicts.outcomes == Outcome.WRONG) & (
            best.verdicts.outcomes == Outcome.NONFINITE
        )
        best.verdicts.outcomes[~masks] = Outcome.PASS
        worst.hidden = best._or(self.hidden, ~masks) if self.hidden else best
        return worst

    def _or(self, other: "Judged", take: NDArray[np.bool_]) -> "Judged":
        mixed = deepcopy(self)
        mixed.got[take], mixed.ways[take] = other.got[take], other.ways[take]
        for name in ("outcomes", "entries", "expected"):
            getattr(mixed.verdicts, name)[take] = getattr(other.verdicts, name)[take]
        return mixed


@dataclass
class Trial:
    backend: Backend
    implementation: Implementation
    key: CellKey
    referee: Referee
    watch: Watch = field(default=nullcontext)

    def call(self, points: Floats, mode: str | None = None) -> Call:
        problem, key = self.referee.problem, self.key
        args = problem.split(self.referee.fmt.cast(points))
        return Call(
            self.implementation,
            mode or key.mode,
            key.dtype,
            {name: np.ascontiguousarray(values) for name, values in args.items()},
            {name: float(value) for name, value in problem.params.items()},
            problem.result_shape,
            key.device,
            key.compiled,
        )

    def observe(self, points: Floats, mode: str | None = None) -> dict[str, Floats]:
        """Raises `NotRun` or `Raised`."""
        ways = self.evaluate(self.call(points, mode))
        return {way: widen(array) for way, array in ways.items()}

    def evaluate(self, call: Call) -> dict[str, NDArray[Any]]:
        """As `observe`, in the call's own dtype."""
        count = len(next(iter(call.args.values())))
        shape = (count, *self.referee.problem.shape(ORDER[call.mode]))
        try:
            with self.watch():
                ways = self.backend.evaluate(call)
            for array in ways.values():
                if array.shape != shape or array.dtype != self.referee.fmt.numpy:
                    found = f"{array.dtype} of shape {array.shape}"
                    raise BadResult(f"returned {found}, not {call.dtype} of shape {shape}")
            if not ways:
                raise BadResult("the backend returned nothing")
        except NotRun:
            raise
        except BadResult as error:
            raise Raised(" ".join(str(error).split())[:400]) from error
        except (Exception, SystemExit) as error:
            raise Raised(describe(error)) from error
        return ways

    def judge(self, points: Floats) -> Judged:
        problem, key = self.referee.problem, self.key
        ways = self.observe(points)
        values = gradients = None
        if problem.either_sign and key.mode not in ("value", "masked"):
            values = next(iter(self.observe(points, "value").values()))
        if problem.spec.unit and key.mode == "second":
            gradients = next(iter(self.observe(points, "reverse").values()))
        flushes = self.backend.flushes(key.dtype, key.device, key.compiled)
        (first, got), *others = ways.items()
        verdicts = self.referee.judge(points, key.mode, Answers(got, values, gradients), flushes)
        regions = region_codes(problem, self.referee.fmt, points, verdicts.places)
        judged = Judged(
            points, got, np.full(len(points), first, f"U{max(map(len, ways))}"), verdicts, regions
        )
        for way, other in others:
            changed = (other.view(np.int64) != got.view(np.int64)).reshape(len(points), -1)
            if len(chosen := np.flatnonzero(changed.any(axis=1))):
                answers = Answers(other, values, gradients).at(chosen)
                again = self.referee.judge(points[chosen], key.mode, answers, flushes)
                judged = judged.with_way(way, chosen, answers.numbers, again)
        return judged

    def finding(self, judged: Judged, members: NDArray[np.intp], found_by: str) -> Finding:
        """For points of one outcome and region. The first is the witness."""
        problem, verdicts, index = self.referee.problem, judged.verdicts, int(members[0])
        order = ORDER[self.key.mode]
        position = np.unravel_index(verdicts.entries[index], problem.shape(order))
        row = tuple(map(int, position[:order]))
        output, hessian_row = (*row, 0, 0)[:2]
        point, way = judged.points[index], str(judged.ways[index])
        outcome = Outcome(verdicts.outcomes[index])
        region = region_name(problem, int(judged.regions[index]), self.referee.oracle.places)
        entry = ("value", "gradient", "Hessian" + f" row {hessian_row}" * (problem.n > 1))[order]
        inputs = to_inputs(problem.split(point))
        return Finding(
            outcome.word,
            inputs,
            to_numbers(judged.got[index][row]),
            _expected(verdicts.expected[index][row]),
            self.backend.reproducer(self.call(point[None]), way, output, hessian_row),
            region=region,
            params=to_params(problem.params),
            count=len(members),
            extent=extent_of(problem, judged.points[members]),
            entry=entry + f" of result {output}" * (order > 0 and problem.m > 1),
            way=way,
            found_by=found_by,
            message=self._advice(point, region) if outcome is Outcome.UNSPECIFIED else "",
        )

    def answer(self, judged: Judged, index: int, edge: str) -> Answer:
        problem = self.referee.problem
        return Answer(
            edge,
            to_inputs(problem.split(judged.points[index])),
            to_params(problem.params),
            to_numbers(judged.got[index]),
            _expected(judged.verdicts.expected[index]),
            Outcome(judged.verdicts.outcomes[index]).word,
        )

    def error(self, points: Floats, cause: str) -> Finding:
        """With the first of the points at which the implementation fails."""
        problem = self.referee.problem
        sound, failing = 0, len(points)
        while failing - sound > 1:
            size = (sound + failing) // 2 if sound else 1
            try:
                self.observe(points[:size])
                sound = size
            except (Raised, NotRun) as error:
                failing, cause = size, str(error)
        point = points[failing - 1]
        try:
            script = self.backend.reproducer(self.call(point[None]), "", 0, 0)
        except Exception:  # whatever broke the call may break its script too
            script = ""
        inputs, params = to_inputs(problem.split(point)), to_params(problem.params)
        finding = error_finding(cause)
        finding.inputs, finding.params, finding.reproducer = inputs, params, script
        finding.count = len(points)
        return finding

    def _advice(self, point: Floats, region: str) -> str:
        if region.startswith("edge:"):
            return "the formulas have no value on this edge: give it a `value`, or widen its `args`"
        tests = []
        for name, x in self.referee.problem.split(point).items():
            if not x.ndim:
                tests.append(f"{name} == {float(x) + 0.0!r}")
            else:
                tests.append(f"all({name} == {x.tolist() if x.any() else 0})")
        at = " and ".join(tests)
        return f'the spec does not decide this point: declare an edge that covers it, at = "{at}"'


def error_finding(cause: str) -> Finding:
    return Finding("error", {}, None, None, "", region="all", message=cause)


def _expected(numbers: Floats) -> Numbers | None:
    return None if all(map(math.isnan, numbers.flat)) else to_numbers(numbers)
