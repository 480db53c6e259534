"""Arrays that lie on a surface, such as unit rows. Other inputs like them must stay on it."""

import numpy as np

from gradharness.realsize.numbers import Array, format_of, like, normal, wide, workable

_SQUARE = ("symmetric", "positive_definite", "rotation")


def surface_of(array: Array) -> str | None:
    """The one that the example lies on, which can hardly be chance."""
    if not array.ndim or array.shape[-1] < 2 or array.dtype.kind == "c":
        return None
    rows = wide(array[(0,) * (array.ndim - 2)] if array.ndim > 1 else array[None])
    is_square = rows.shape[0] == rows.shape[1]
    slack = 4 * format_of(array).eps ** 0.75 + 1e-6
    if np.ptp(rows) == 0 or not np.isfinite(rows).all() or np.isin(rows, (0, 1)).all():
        return None
    if is_square and np.allclose(rows, rows.T, rtol=slack, atol=0):
        return "symmetric"
    if np.allclose(np.square(rows[:64]).sum(-1), 1, rtol=slack, atol=0):
        is_orthogonal = is_square and abs(rows[0] @ rows[1]) < slack
        return "rotation" if is_orthogonal else "unit"
    if rows.min() >= 0 and np.allclose(rows[:64].sum(-1), 1, rtol=slack, atol=0):
        return "simplex"
    return None


def fixed_axes(surface: str | None) -> int:
    """How many of the last axes cannot take another size."""
    return 2 if surface in _SQUARE else 0


def moved_on(surface: str, array: Array, random: np.random.Generator) -> Array:
    """Another point of it."""
    numbers = workable(array)
    if surface == "rotation":
        return like(numbers @ numbers, array)
    if surface in _SQUARE:  # this keeps it definite, if it is
        scales = np.exp(0.2 * normal(random, array[..., :1]))
        return like(numbers * (scales * scales.swapaxes(-1, -2)), array)
    return like(onto(surface, numbers * np.exp(0.3 * normal(random, array))), array)


def onto(surface: str | None, array: Array) -> Array:
    """For rows that were cut or changed."""
    numbers = workable(array)
    if surface == "simplex":
        return like(numbers / numbers.sum(-1, keepdims=True), array)
    if surface == "unit":
        return like(numbers / np.linalg.norm(numbers, axis=-1, keepdims=True), array)
    return array


def along(surface: str | None, point: Array, vector: Array) -> Array:
    """The part of a direction or a gradient that is tangent to the surface."""
    if surface is None:
        return vector
    point, vector = wide(point), wide(vector)
    if surface == "simplex":
        return vector - vector.mean(-1, keepdims=True)
    if surface == "unit":
        return vector - point * (vector * point).sum(-1, keepdims=True)
    if surface == "rotation":
        return (vector - point @ vector.swapaxes(-1, -2) @ point) / 2
    return (vector + vector.swapaxes(-1, -2)) / 2
