"""One implementation on one program, in one dtype and mode: call it, and judge its answers."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.backends import tuples
from gradharness.backends.base import Backend, BadResult, Call, Implementation, NotRun
from gradharness.errors import describe
from gradharness.floats import Floats, widen
from gradharness.judge.comparison import Answers, Verdicts
from gradharness.judge.ways import worst_ways
from gradharness.results.model import CellKey
from gradharness.results.regions import region_codes
from gradharness.run.grader import Grader
from gradharness.spaces.results import Tuple
from gradharness.vocabulary import ORDER, OUTCOMES

# Entered around each call of an implementation, so that a hang can be told from a slow oracle.
Watch = Callable[[], AbstractContextManager[object]]


class Raised(Exception):
    """The implementation failed. The message is the cause."""


@dataclass
class Judged:
    """For each point, the way of running it that came out worst."""

    points: Floats
    regions: NDArray[np.int64]
    verdicts: Verdicts
    ways: NDArray[np.str_]
    hidden: "Judged | None" = None  # the `nonfinite` ways of points that another makes `wrong`

    @property
    def groups(self) -> NDArray[np.int64]:
        """Equal for the points of one finding."""
        return self.regions * len(OUTCOMES) + self.verdicts.outcomes


@dataclass
class Trial:
    backend: Backend
    implementation: Implementation
    key: CellKey
    grader: Grader
    watch: Watch = nullcontext

    def call(self, points: Floats, mode: str | None = None) -> Call:
        program, key = self.grader.program, self.key
        args, members = program.args.split(self.grader.fmt.cast(points)), program.result.members
        return Call(
            self.implementation,
            mode or key.mode,
            key.dtype,
            {name: np.ascontiguousarray(values) for name, values in args.items()},
            {name: float(value) for name, value in program.params.items()},
            program.result.shape,
            key.device,
            key.compiled,
            result_parts=tuple(member.shape for member in members) if len(members) > 1 else (),
        )

    def observe(self, points: Floats, mode: str | None = None) -> dict[str, Floats]:
        """Raises `NotRun` or `Raised`."""
        ways = self.evaluate(self.call(points, mode))
        return {way: widen(array) for way, array in ways.items()}

    def evaluate(self, call: Call) -> dict[str, NDArray[Any]]:
        """As `observe`, in the call's own dtype."""
        count = len(next(iter(call.args.values())))
        shape = (count, *self.grader.program.shape(ORDER[call.mode]))
        try:
            with self.watch():
                ways = tuples.evaluate(self.backend, call)
            for array in ways.values():
                if array.shape != shape or array.dtype != self.grader.fmt.numpy:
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
        grader, key = self.grader, self.key
        (first, got), *others = self.observe(points).items()
        values = gradients = None
        if grader.program.result.either_sign and key.mode not in ("value", "masked"):
            values = next(iter(self.observe(points, "value").values()))
        if grader.program.args.curved and key.mode == "second":
            gradients = next(iter(self.observe(points, "reverse").values()))
        flushes = self.backend.flushes(key.dtype, key.device, key.compiled)
        # The members of a tuple are results of their own, so none is measured against another.
        shapes = [member.result_shape for member in tuples.members_of(self.call(points[:1]))]
        result = Tuple.of(shapes) if shapes and not grader.program.result.either_sign else None

        def verdicts(numbers: Floats, chosen: Any) -> Verdicts:
            answers = Answers(numbers, values, gradients).at(chosen)
            return grader.judge(points[chosen], key.mode, answers, flushes, result)

        by_way = {first: verdicts(got, slice(None))}
        for way, other in others:
            changed = (other.view(np.int64) != got.view(np.int64)).reshape(len(points), -1)
            if len(chosen := np.flatnonzero(changed.any(axis=1))):
                by_way[way] = by_way[first].with_rows(chosen, verdicts(other, chosen))
        regions = region_codes(grader.program.args, grader.fmt, points, by_way[first].locations)
        worst, *hidden = (Judged(points, regions, *each) for each in worst_ways(by_way))
        worst.hidden = next(iter(hidden), None)
        return worst
