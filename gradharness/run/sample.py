"""The points of one program and dtype, with their grader. All cells of an op share them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradharness.errors import UsageError
from gradharness.exact.program.masks import beyond_ordinary
from gradharness.exact.program.model import Program
from gradharness.exact.spec.model import Spec
from gradharness.floats import Floats, Format
from gradharness.inputs.grid import grid, simplest_first, wanted, without
from gradharness.inputs.search import drawn_points
from gradharness.judge.grader import Grader
from gradharness.judge.rule import Tolerance
from gradharness.options import Options
from gradharness.results.model import Witness
from gradharness.results.numbers import to_array
from gradharness.store import row_keys

_PROBES_AT_AN_EDGE = 4
_PROBES_OUTSIDE = 2


class Sample:
    def __init__(
        self, spec: Spec, program: Program, fmt: Format, options: Options, point: Witness | None
    ) -> None:
        self._spec, self.program, self.fmt, self.seed = spec, program, fmt, options.seed
        self.where, self.is_one_point = program.precondition(options.where), point is not None
        self.examples = 0 if point else -(-options.examples // len(spec.lengths))  # they share them
        self.examples = -(-self.examples // 4) if program.is_costly else self.examples
        tolerance = Tolerance(options.rtol, options.atol)
        self.grader = Grader(program, fmt, tolerance, persistent=not point)
        self._only_ordinary = options.sizes == "ordinary"
        whole = self._read([point]) if point else grid(program, fmt, self.where)
        self.grid, self.other_sizes = whole[self._has_size(whole)], whole[~self._has_size(whole)]
        drawn = drawn_points(program, fmt, self.seed, self.examples, self.where)
        self._drawn = simplest_first(fmt, without(drawn[self._has_size(drawn)], self.grid))

    def points(self, witnesses: Sequence[Witness]) -> tuple[Floats, int]:
        """The grid, the witnesses, then what Hypothesis drew; and how many are not drawn."""
        if not witnesses:
            return np.concatenate([self.grid, self._drawn]), len(self.grid)
        extra = self._read(witnesses)
        fixed = np.concatenate([self.grid, without(extra[self.wanted(extra)], self.grid)])
        return np.concatenate([fixed, without(self._drawn, fixed)]), len(fixed)

    def wanted(self, points: Floats) -> NDArray[np.bool_]:
        return wanted(self.program, points, self.where) & self._has_size(points)

    def _has_size(self, points: Floats) -> NDArray[np.bool_]:
        if not self._only_ordinary:
            return np.ones(len(points), bool)
        return np.asarray(beyond_ordinary(self.program, points) == 0)

    @cached_property
    def probes(self) -> dict[int, str]:
        """The grid points, with their edges, at which cells are shown side by side."""
        chosen: dict[int, str] = {}
        rounded = self.grader.rounded_oracle if self.program.params else None
        for oracle in filter(None, (self.grader.oracle, rounded)):
            locations = oracle.truth(self.grid, 1).locations
            for code in np.unique(locations[locations > 0]):
                location = str(oracle.locations[code])
                if oracle is self.grader.oracle or location.startswith("edge:"):
                    limit = _PROBES_AT_AN_EDGE if location.startswith("edge:") else _PROBES_OUTSIDE
                    for index in self._varied(np.flatnonzero(locations == code))[:limit]:
                        chosen.setdefault(index, location.removeprefix("edge:"))
        return chosen or ({0: ""} if self.is_one_point else {})

    def _varied(self, indices: NDArray[np.intp]) -> list[int]:
        """The simplest point of each pattern of signs and zeros."""
        points = self.grid[indices]
        patterns = row_keys(np.copysign(points != 0, points))
        return sorted(dict(zip(patterns[::-1], indices[::-1].tolist(), strict=True)).values())

    def _read(self, witnesses: Sequence[Witness]) -> Floats:
        """Those of the witnesses that have this program's parameters and lengths."""
        program, rows = self.program, []
        names, params = list(program.args.spaces), program.params
        for witness in (witness for witness in witnesses if witness.inputs):
            if set(witness.inputs) != set(names) or set(witness.params) - set(params):
                needed, given = (
                    ", ".join([*names, *params]),
                    ", ".join([*witness.inputs, *witness.params]),
                )
                raise UsageError(f"a witness of {program.name} must name {needed}, not {given}")
            arrays = {name: to_array(witness.inputs[name]) for name in names}
            length = self._spec.length_for({name: x.shape for name, x in arrays.items()})
            has_params = all(float(x) == params[name] for name, x in witness.params.items())
            if length == program.length and has_params:
                rows.append(np.concatenate(list(arrays.values()), axis=None))
        return self.fmt.round(np.array(rows, np.float64).reshape(len(rows), program.n))
