"""Refusing a cell whose answers would not fit in 2 GB, before any truth is computed."""

import math
from collections.abc import Sequence

from gradharness.errors import UsageError
from gradharness.exact.program.model import Program
from gradharness.floats import Format
from gradharness.inputs.grid import grid
from gradharness.inputs.search import drawn_points
from gradharness.options import Options
from gradharness.vocabulary import ORDER

# Points times the numbers at each. `value` needs the true Jacobians too, to find the edges.
_MOST_NUMBERS = {"value": 80_000_000, "masked": 45_000_000}
_MOST_IN_OTHER_MODES = 30_000_000
_FEW_NUMBERS = 1024  # at a point; counting the points of every small op would delay the start
_KEPT_SHARE = 8  # of a finished parameter set or length, only the truth stays: an eighth


def refuse_large(
    programs: Sequence[Program], fmt: Format, mode: str, options: Options, examples: int
) -> None:
    """Of one cell. `examples` are those of each program."""
    limit = _MOST_NUMBERS.get(mode, _MOST_IN_OTHER_MODES)
    counts = [0]
    for program in programs:
        size = math.prod(program.shape(max(ORDER[mode], 1)))
        if size <= _FEW_NUMBERS and size * examples <= limit:
            continue
        where = program.precondition(options.where)
        counts.append(size * len(grid(program, fmt, where)))
        if counts[-1] <= limit:
            drawn = drawn_points(program, fmt, options.seed, examples, where)
            counts[-1] += math.prod(program.shape(ORDER[mode])) * len(drawn)
        if (numbers := max(counts) + (sum(counts) - max(counts)) // _KEPT_SHARE) > limit:
            raise UsageError(
                f"{program.name}: {mode} mode needs {numbers:,} numbers or more, {size:,} for each "
                f"point, which is past the limit of {limit:,}; use shorter arguments, fewer "
                "--examples or a narrower --where"
            )
