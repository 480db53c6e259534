"""Hypothesis strategies that hunt a spec's edges, for use in your own `@given`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hypothesis import strategies as st

from gradharness.errors import UsageError
from gradharness.floats import format_named
from gradharness.samples.drawing import BYTES_PER_NUMBER, Decoder
from gradharness.spec.catalogue import resolve_spec
from gradharness.spec.variants import one_problem

__all__ = ["batches", "points"]

_MAX_BYTES = 6144  # Hypothesis abandons an example of more than 8 kB


def batches(
    spec: str | Path,
    dtype: str = "float32",
    *,
    size: int = 32,
    params: Mapping[str, float] | None = None,
    length: int | None = None,
) -> st.SearchStrategy[dict[str, Any]]:
    """For each argument by name, an array of shape (size,) or (size, length) and of the dtype.

    `spec` is an op's name or a spec file. Points are finite, and may lie outside the domain.
    """
    fmt, problem = format_named(dtype), one_problem(resolve_spec(spec), params or {}, length)
    decoder, per_point = Decoder(problem, fmt), problem.n * BYTES_PER_NUMBER
    if not 1 <= size <= _MAX_BYTES // per_point:
        raise UsageError(f"size must be from 1 to {_MAX_BYTES // per_point} for this spec")
    data = st.binary(min_size=size * per_point, max_size=size * per_point)
    return data.map(lambda drawn: problem.split(fmt.cast(decoder.points(drawn))))


def points(
    spec: str | Path,
    dtype: str = "float32",
    *,
    params: Mapping[str, float] | None = None,
    length: int | None = None,
) -> st.SearchStrategy[dict[str, Any]]:
    """One point: for each argument by name, a numpy scalar or a vector of the dtype."""
    single = batches(spec, dtype, size=1, params=params, length=length)
    return single.map(lambda batch: {name: values[0] for name, values in batch.items()})
