"""What a vector changes: errors have a common scale, and constraints remove some freedom."""

import itertools

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format
from gradharness.oracle.claims import Claim
from gradharness.oracle.hull import COARSE, INSIDE, WINDOW, is_periodic
from gradharness.oracle.table import Truth
from gradharness.spec.problem import Problem


def scales(problem: Problem, truth: Truth, numbers: Floats, order: int) -> Floats | None:
    """For each number, the size to measure its error against; NaN where that is its own."""
    if problem.m == 1 and (order == 0 or not problem.has_vectors):
        return None
    largest = np.finfo(np.float64).max
    sizes = np.where(truth.claims <= Claim.SET, np.abs(numbers), 0)
    # A float64 that overflowed is still a finite truth; only an infinite input has an infinite one.
    sizes = np.nan_to_num(sizes, posinf=largest)
    result = np.full(numbers.shape, np.nan)
    names = list(problem.shapes)
    for block in itertools.product(names, repeat=order):
        if problem.m > 1 or any(problem.shapes[name] for name in block):
            index = (slice(None), slice(None), *(problem.columns[name] for name in block))
            scale = sizes[index].reshape(len(numbers), -1).max(axis=1)
            if block:
                with np.errstate(all="ignore"):
                    stated = truth.scales[:, [names.index(name) for name in block]].prod(axis=1)
                scale = np.minimum(np.fmax(scale, stated), largest)
            result[index] = scale.reshape(-1, *(1,) * (order + 1))
    return result


def unmeasured(scale: Floats, got: Floats, numbers: Floats) -> NDArray[np.bool_]:
    """Finite numbers beside one that overflows float64. Any error may be small next to that."""
    return (scale == np.finfo(np.float64).max) & np.isfinite(got) & np.isfinite(numbers)


def swamped(scale: Floats, got: Floats, low: Floats, high: Floats) -> NDArray[np.bool_]:
    """The finite entries of Hessians that a move of 2 ULP changes by more than their whole size.

    That happens beside the tip of a cone, where no sampled hull bounds them.
    """
    with np.errstate(all="ignore"):
        wide = np.isfinite(high - low) & (high - low > scale) & (scale > 0)
    return wide.any(axis=(1, 2, 3), keepdims=True) & np.isfinite(got)


def cancelled_curvature(problem: Problem, values: Floats, gradients: Floats) -> Floats:
    """A scale for a Hessian that is exactly zero, as that of |x - y| is: slope² / value.

    A formula that is curved at other lengths reaches that zero by cancelling terms of this size.
    """
    slopes = np.zeros((len(values), 1, problem.n))
    for columns in problem.columns.values():
        slopes[..., columns] = np.abs(gradients[..., columns]).max(axis=(1, 2), keepdims=True)
    size = np.abs(values).max(axis=1).reshape(-1, 1, 1, 1)
    with np.errstate(all="ignore"):
        scale = slopes[..., None] / size * slopes[..., None, :]
    return np.where(size > 0, np.nan_to_num(scale), 0)


def with_peaks(
    problem: Problem, fmt: Format, points: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Where a ULP spans much of a turn, a hull is only sampled, and falls short of the peaks."""
    if low[0].size == 1 or not problem.has_vectors or not is_periodic(problem):
        return low, high
    missed = (1 - np.cos(WINDOW / (INSIDE - 1))) * (fmt.ulp(points).max(axis=1) >= COARSE)
    with np.errstate(all="ignore"):
        margin = np.nan_to_num((high - low) * missed.reshape(-1, *(1,) * (low.ndim - 1)), posinf=0)
        return low - margin, high + margin


def on_sphere(
    problem: Problem, points: Floats, numbers: Floats, gradients: Floats | None = None
) -> Floats:
    """Derivatives along the unit spheres. A Hessian needs its gradients, as the spheres curve."""
    for name in problem.spec.unit:
        columns = problem.columns[name]
        with np.errstate(all="ignore"):
            radius = np.linalg.norm(points[:, columns], axis=1)
            normal = points[:, columns] / radius[:, None]
            tangent = np.eye(normal.shape[1]) - normal[:, :, None] * normal[:, None, :]
            numbers = numbers.copy()
            if gradients is not None:
                outward = np.einsum("pmi,pi->pm", gradients[..., columns], normal) / radius[:, None]
                numbers[..., columns, columns] -= outward[..., None, None] * tangent[:, None]
                numbers[..., columns, :] = tangent[:, None] @ numbers[..., columns, :]
            numbers[..., columns] = np.einsum("p...i,pij->p...j", numbers[..., columns], tangent)
    return numbers


def result_signs(values: Truth, got_values: Floats) -> Floats:
    """-1 where a result may have either sign and the implementation chose the other one."""
    with np.errstate(all="ignore"):
        opposed = (values.numbers * got_values).sum(axis=1) < 0
    return np.where(values.either_sign & opposed, -1.0, 1.0)
