"""Hypothesis strategies that hunt a spec's edges, for use in your own `@given`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gradharness.errors import UsageError
from gradharness.exact.spaces.strategies import SEEDS, with_neighbours
from gradharness.exact.spec.catalogue import resolve_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import Floats, format_named
from gradharness.inputs.drawing import anywhere, on_spaces

__all__ = ["batches", "points"]

_MOST_NUMBERS = 512
_MOST_DRAWN_NUMBERS = 16  # more would fail Hypothesis's own check for slow strategies


def batches(
    spec: str | Path,
    dtype: str = "float32",
    *,
    size: int = 32,
    params: Mapping[str, float] | None = None,
    length: int | None = None,
) -> st.SearchStrategy[dict[str, Any]]:
    """For each argument by name, an array of the dtype, with `size` on its first axis.

    `spec` is an op's name or a spec file. Points are finite, and may lie outside the domain.
    """
    fmt, program = format_named(dtype), one_program(resolve_spec(spec), params or {}, length)
    if not 1 <= size <= _MOST_NUMBERS // program.n:
        raise UsageError(f"size must be from 1 to {_MOST_NUMBERS // program.n} for this spec")
    count = min(size, max(_MOST_DRAWN_NUMBERS // program.n, 1))

    def batch(drawn: tuple[Floats, ...], seed: int) -> dict[str, Any]:
        rows = on_spaces(program.args, fmt, with_neighbours(fmt, np.array(drawn), size, seed))
        return program.args.split(fmt.cast(rows))

    drawn = st.tuples(*[anywhere(program, fmt)] * count)
    return st.builds(batch, drawn, SEEDS if size > count else st.just(0))


def points(
    spec: str | Path,
    dtype: str = "float32",
    *,
    params: Mapping[str, float] | None = None,
    length: int | None = None,
) -> st.SearchStrategy[dict[str, Any]]:
    """One point: for each argument by name, a numpy scalar, vector or matrix of the dtype."""
    single = batches(spec, dtype, size=1, params=params, length=length)
    return single.map(lambda batch: {name: values[0] for name, values in batch.items()})
