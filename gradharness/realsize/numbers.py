"""Whole arrays of any floating dtype, real or complex."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from gradharness.floats import FORMATS, Format

Array = Any
Arrays = dict[str, Array]

_PARTS = {"complex64": "float32", "complex128": "float64"}
_CHUNK = 1 << 16
_SAMPLE = 4096
_POOL = 65_521  # a prime, so that no row of an array repeats another
MASKING = -1e4  # a number this low is meant as a mask


def is_floating(array: Array) -> bool:
    return array.dtype.name in FORMATS or array.dtype.name in _PARTS


def format_of(array: Array) -> Format:
    return FORMATS[_PARTS.get(array.dtype.name, array.dtype.name)]


def coarsest(arrays: Iterable[Array]) -> Format:
    return max(map(format_of, arrays), key=lambda fmt: fmt.eps)


def cast(array: Array, dtype: str) -> Array:
    """A complex array stays complex."""
    if array.dtype.kind == "c":
        return array.astype(np.complex128 if dtype == "float64" else np.complex64, copy=False)
    return array.astype(FORMATS[dtype].numpy, copy=False)


def wide(array: Array) -> Array:
    return cast(np.asarray(array), "float64")


def workable(array: Array) -> Array:
    """numpy computes slowly in half precision, or not at all."""
    return cast(array, "float32") if array.itemsize == 2 else array


def like(array: Array, old: Array) -> Array:
    return np.asarray(array).astype(old.dtype, copy=False)


def chunks(*arrays: Array) -> Iterator[list[Array]]:
    """Flat and in float64, a part at a time, which spares both memory and time."""
    flat = [np.ravel(array) for array in arrays]
    for start in range(0, flat[0].size, _CHUNK):
        yield [wide(array[start : start + _CHUNK]) for array in flat]


def dot(first: Array, second: Array) -> float:
    return sum(float(np.vdot(x, y).real) for x, y in chunks(first, second))


def sample_of(array: Array) -> Array:
    """Some finite entries, from all over it."""
    some = wide(array.flat[:: array.size // _SAMPLE | 1])
    return some[np.isfinite(some)]


def typical(array: Array) -> float:
    """The median size of the entries that are not 0."""
    sizes = np.abs(sample_of(array))
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


def largest(array: Array) -> float:
    """Among its finite entries."""
    sizes = (np.abs(part) for (part,) in chunks(array))
    return max((float(x.max(where=np.isfinite(x), initial=0)) for x in sizes), default=0.0)


def is_finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())


def spread_of(array: Array) -> float:
    """How far its entries lie apart, masks aside; 0 if they are all the same."""
    some = sample_of(array)
    some = some[some.real > MASKING] if (some.real > MASKING).any() else some
    return float(some.std()) if some.size else 0.0


def is_positive(array: Array) -> bool:
    """Or 0 in some entries."""
    return array.dtype.kind != "c" and bool(array.size and array.min() >= 0 and array.max() > 0)


@cache
def _pool() -> Array:
    return np.random.default_rng(0).standard_normal(_POOL, np.float32)


def normal(random: np.random.Generator, array: Array) -> Array:
    """Noise in its shape. A large one repeats itself, since to draw costs more than most ops."""
    count = array.size * (2 if array.dtype.kind == "c" else 1)
    if count < _POOL:
        noise = random.standard_normal(count, np.float32)
    else:
        noise = np.resize(random.permutation(_pool()), count)
    return (noise.view(np.complex64) if array.dtype.kind == "c" else noise).reshape(array.shape)


def signed(random: np.random.Generator, array: Array) -> Array:
    """Sizes from 1/2 to 3/2 with either sign, in 64ths, so that each dtype holds them exactly."""
    count = array.size * (2 if array.dtype.kind == "c" else 1)
    steps = random.integers(-64, 64, min(count, _POOL)) / np.float32(64)
    noise = np.resize((steps + np.copysign(0.5, steps)).astype(np.float32), count)
    return (noise.view(np.complex64) if array.dtype.kind == "c" else noise).reshape(array.shape)
