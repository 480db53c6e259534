"""The points of one problem and dtype, with their referee. All cells of an op share them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradharness.errors import UsageError
from gradharness.floats import Floats, Format
from gradharness.judge.referee import Referee
from gradharness.judge.rule import Tolerance
from gradharness.results.numbers import from_numbers
from gradharness.run.request import Request, Witness
from gradharness.samples.grid import grid, wanted
from gradharness.samples.search import drawn_points
from gradharness.spec.problem import Problem
from gradharness.store import row_keys

_PROBES_AT_AN_EDGE = 4
_PROBES_OUTSIDE = 2


class Sample:
    def __init__(self, problem: Problem, fmt: Format, request: Request) -> None:
        self.problem, self.fmt, self._where = problem, fmt, request.where
        tolerance = Tolerance(request.rtol, request.atol)
        self.referee = Referee(problem, fmt, tolerance, persistent=request.point is None)
        self.is_one_point = request.point is not None
        if request.point:
            self.grid, self._drawn = self._read([request.point]), np.empty((0, problem.n))
        else:
            self.grid = grid(problem, fmt, request.where)
            count = -(-request.examples // len(problem.spec.lengths))  # the lengths share them
            drawn = drawn_points(problem, fmt, request.seed, count, request.where)
            self._drawn = _without(drawn, self.grid)

    def points(self, witnesses: Sequence[Witness]) -> tuple[Floats, int]:
        """The grid, the witnesses, then what Hypothesis drew; and how many are not drawn."""
        if not witnesses:
            return np.concatenate([self.grid, self._drawn]), len(self.grid)
        extra = self._read(witnesses)
        fixed = np.concatenate([self.grid, _without(extra[self.wanted(extra)], self.grid)])
        return np.concatenate([fixed, _without(self._drawn, fixed)]), len(fixed)

    def wanted(self, points: Floats) -> NDArray[np.bool_]:
        return wanted(self.problem, points, self._where)

    @cached_property
    def probes(self) -> dict[int, str]:
        """The grid points, with their edges, at which cells are shown side by side."""
        chosen: dict[int, str] = {}
        for referee in filter(None, (self.referee, self.referee.rounded)):
            oracle = referee.oracle
            places = oracle.truth(self.grid, 1).places
            for code in np.unique(places[places > 0]):
                place = str(oracle.places[code])
                if referee is self.referee or place.startswith("edge:"):
                    limit = _PROBES_AT_AN_EDGE if place.startswith("edge:") else _PROBES_OUTSIDE
                    for index in self._varied(np.flatnonzero(places == code))[:limit]:
                        chosen.setdefault(index, place.removeprefix("edge:"))
        return chosen or ({0: ""} if self.is_one_point else {})

    def _varied(self, indices: NDArray[np.intp]) -> list[int]:
        """The simplest point of each pattern of signs and zeros."""
        points = self.grid[indices]
        patterns = row_keys(np.copysign(points != 0, points))
        return sorted(dict(zip(patterns[::-1], indices[::-1].tolist(), strict=True)).values())

    def _read(self, witnesses: Sequence[Witness]) -> Floats:
        """Those of the witnesses that have this problem's parameters and lengths."""
        problem, rows = self.problem, []
        for witness in witnesses:
            if not witness.inputs:
                continue
            if set(witness.inputs) != set(problem.shapes) or set(witness.params) - set(
                problem.params
            ):
                names = ", ".join([*problem.shapes, *problem.params])
                given = ", ".join([*witness.inputs, *witness.params])
                raise UsageError(f"a witness of {problem.spec.name} must name {names}, not {given}")
            args = {name: from_numbers(witness.inputs[name]) for name in problem.shapes}
            for arg in problem.spec.args:
                length = arg.length if arg.is_vector else 1
                if length not in (None, len(args[arg.name])):
                    raise UsageError(
                        f"{problem.spec.name}: {arg.name} must have {length} number(s)"
                    )
            row = [x for numbers in args.values() for x in numbers]
            if len(row) == problem.n and all(
                float(value) == problem.params[name] for name, value in witness.params.items()
            ):
                rows.append(row)
        return self.fmt.round(np.array(rows, np.float64).reshape(len(rows), problem.n))


def _without(points: Floats, others: Floats) -> Floats:
    known = set(row_keys(others))
    return points[np.array([key not in known for key in row_keys(points)], bool)]
