"""Other numbers for one array: like the example's, of another size, or with an edge planted."""

from collections.abc import Collection

import numpy as np

from gradharness.realsize.numbers import (
    MASKING,
    Array,
    is_positive,
    like,
    normal,
    spread_of,
    typical,
    workable,
)

# What each kind of edge is called in a finding.
EDGES = {
    "zero": "a 0",
    "zeros": "a row of zeros",
    "ties": "a row of equal numbers",
    "ones": "entries of size 1",
    "gap": "a wide gap",
    "range": "sizes from 0.001 to 50",
    "mask": "entries masked by -inf",
    "twins": "two equal rows",
}
_LEAST_FOR_A_RANGE = 4
_GAP = 100.0  # its exponential overflows float32


def scale_of(array: Array) -> float:
    """The distance over which its entries vary, or would."""
    return spread_of(array) or min(typical(array), 1.0) or 1.0


def is_fraction(array: Array) -> bool:
    """From 0 to 1, as probabilities are."""
    return is_positive(array) and bool(array.min() < array.max() <= 1)


def similar(array: Array, example: Array, random: np.random.Generator, is_weight: bool) -> Array:
    """It keeps the example's signs and range if it has such, its masks, and its exact zeros."""
    numbers, noise = workable(array), normal(random, array)
    if is_positive(example):
        moved = numbers * np.exp(noise * min(0.3, scale_of(example) / typical(example)))
        if is_fraction(example):
            moved = np.where(like(moved, array) < 1, moved, numbers * numbers)
    elif not example.any():  # a weight that starts at 0 hides every term that it multiplies
        fan_in = array[0].size if is_weight and array.ndim > 1 else 4
        moved = noise / np.sqrt(np.float32(fan_in))
    else:
        moved = numbers + noise * (scale_of(example) / 2)
        is_kept = (numbers == 0) | (numbers.real <= MASKING)
        if example.dtype.kind != "c" and example.max() <= 0:
            moved = -np.abs(moved)
        if is_kept.any():
            moved = np.where(is_kept, numbers, moved)
    return like(moved, array)


def resized(array: Array, shape: tuple[int, ...]) -> Array:
    """Cut short, or filled up with its last entries, so that what was sorted stays so."""
    cut = array[(*(slice(size) for size in shape), ...)]
    missing = [(0, wanted - size) for wanted, size in zip(shape, cut.shape, strict=True)]
    return cut if cut.shape == shape else np.pad(cut, missing, "edge")


def within_sizes(indices: Array, example: Array, sizes: Collection[tuple[int, int]]) -> Array:
    """Integers that may count along a dimension, after some went from one size to another."""
    top = int(example.max(initial=0))
    for old, new in sizes if indices.dtype.kind in "iu" else ():
        if top == old:  # lengths or offsets
            indices = np.where(indices == old, new, np.minimum(indices, new))
        elif new <= top < old:
            indices = np.minimum(indices, new - 1)
    return like(indices, example)


def redrawn(array: Array, random: np.random.Generator, also: Collection[int] = ()) -> Array:
    """Its own entries in other places, some of them twice. Offsets stay in order."""
    flat = array.ravel()
    drawn = random.choice(flat, flat.size)
    drawn[-1] = drawn[0]
    if array.ndim == 1 and array.dtype != bool and flat.size > 2 and (flat[:-1] <= flat[1:]).all():
        drawn = np.sort([flat[0], *drawn[2:], flat[-1]])
    for label in also:
        drawn[random.permutation(flat.size)[: flat.size // 4 + 1]] = label
    return like(drawn.reshape(array.shape), array)


def edges_for(array: Array, surface: str | None, is_logits: bool) -> list[str]:
    """Those that it can hold, and still be like the example."""
    has_rows, has_twins = array.ndim and array.shape[-1] > 1, array.ndim > 1 and len(array) > 1
    kinds = {"twins": has_twins and (array.ndim > 2 or surface in (None, "unit", "simplex"))}
    if surface in (None, "simplex", "unit"):
        kinds |= {"zero": True, "ties": has_rows}
    if surface is None:
        kinds |= {"zeros": array.size > 1, "ones": True, "gap": not is_fraction(array)}
        kinds["range"] = array.size >= _LEAST_FOR_A_RANGE
        kinds["mask"] = is_logits and has_rows and not is_positive(array)
    return [kind for kind in EDGES if kinds.get(kind)]


def planted(kind: str, array: Array, random: np.random.Generator) -> tuple[Array, Array | None]:
    """In its last row. For a tie, also a direction in which the tied entries stay tied."""
    new, together = np.array(array, order="C"), np.zeros(array.shape, np.float32)
    row = (-1, ...) if array.ndim > 1 else (...,)
    entries, is_signed = new[row].reshape(-1), not is_positive(array)
    if kind in ("zero", "zeros"):
        entries[random.integers(entries.size) if kind == "zero" else slice(None)] = 0
    elif kind == "ties":  # at a power of two, whose sums are exact
        size = 2.0 ** np.floor(np.log2(typical(array) or 0.5))
        entries[:], together[row] = min(size, 0.5) if is_fraction(array) else size, 1
    elif kind in ("ones", "gap"):
        size = 1.0 if kind == "ones" else _GAP + typical(array)
        entries[-1] = -size if is_signed else entries[-1]
        entries[0] = size
    elif kind == "range":
        count = min(new.size // 2, 64)
        sizes = np.geomspace(1e-3, 0.9 if is_fraction(array) else 50, count)
        new.reshape(-1)[-count:] = sizes * (-1) ** (np.arange(count) * is_signed)
    elif kind == "mask":
        entries[array.shape[-1] - 1 :: array.shape[-1]] = -np.inf
    else:
        new[-1] = new[0]
        together[-1] = together[0] = normal(random, array[0]).real
    return new, together if together.any() else None
