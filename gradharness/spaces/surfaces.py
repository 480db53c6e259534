"""Arguments that a user may confine to a surface. Each holds on the last axes of a batch."""

import numpy as np

from gradharness.floats import Floats, Format
from gradharness.spaces.rows import on_unit_sphere
from gradharness.spaces.space import Space


class Surface(Space):
    curved = True
    axes = 1  # of one element; 2 for a square matrix

    @property
    def max_order(self) -> int:
        return 1

    def nearest(self, elements: Floats) -> Floats:
        raise NotImplementedError

    def tangent(self, elements: Floats, directions: Floats) -> Floats:
        """The part of each direction that lies along the surface."""
        raise NotImplementedError

    def project(self, rows: Floats) -> Floats:
        finite = np.nan_to_num(rows).reshape(*rows.shape[:-1], *self.shape)
        return self.nearest(finite).reshape(rows.shape)

    def why_outside(self, row: Floats, fmt: Format) -> str | None:
        is_near = np.abs(self.project(row) - row).max() <= fmt.eps**0.5 * np.abs(row).max()
        return None if is_near else "does not lie in that space"

    def along_tangents(
        self, rows: Floats, derivatives: Floats, columns: slice, gradients: Floats | None
    ) -> Floats:
        along, own = derivatives.copy(), derivatives[..., columns]
        elements = rows.reshape(len(rows), 1, *self.shape)
        directions = own.reshape(*own.shape[:2], *self.shape)
        along[..., columns] = self.tangent(elements, directions).reshape(own.shape)
        return along


class Sphere(Surface):
    def nearest(self, elements: Floats) -> Floats:
        return on_unit_sphere(elements)

    def tangent(self, elements: Floats, directions: Floats) -> Floats:
        return directions - elements * (elements * directions).sum(axis=-1, keepdims=True)


class Simplex(Surface):
    def nearest(self, elements: Floats) -> Floats:
        sizes = on_unit_sphere(np.abs(elements))
        return sizes / sizes.sum(axis=-1, keepdims=True)

    def tangent(self, elements: Floats, directions: Floats) -> Floats:
        return directions - directions.mean(axis=-1, keepdims=True)


class Symmetric(Surface):
    axes = 2

    def nearest(self, elements: Floats) -> Floats:
        return elements / 2 + elements.swapaxes(-1, -2) / 2

    def tangent(self, elements: Floats, directions: Floats) -> Floats:
        return Symmetric.nearest(self, directions)


class PositiveDefinite(Symmetric):
    """With a condition of at most 1,000, so that rounding leaves it so."""

    def nearest(self, elements: Floats) -> Floats:
        symmetric = super().nearest(elements)
        values, vectors = np.linalg.eigh(symmetric)
        largest = np.abs(values).max(axis=-1, keepdims=True)
        floor = np.where(largest > 0, largest / 1000, 1)
        raised = np.maximum(np.abs(values), floor)[..., None, :]
        mended = super().nearest((vectors * raised) @ vectors.swapaxes(-1, -2))
        return np.where(np.expand_dims((values >= floor).all(axis=-1), (-1, -2)), symmetric, mended)


class Rotation(Surface):
    axes = 2

    def nearest(self, elements: Floats) -> Floats:
        u, _, vt = np.linalg.svd(elements)
        u[..., -1] *= np.sign(np.linalg.det(u @ vt))[..., None]
        rotations = u @ vt
        return np.where(np.abs(rotations) < 1e-15, 0.0, rotations)

    def tangent(self, elements: Floats, directions: Floats) -> Floats:
        return (directions - elements @ directions.swapaxes(-1, -2) @ elements) / 2


SURFACES: dict[str, type[Surface]] = {
    "unit": Sphere,
    "simplex": Simplex,
    "symmetric": Symmetric,
    "positive_definite": PositiveDefinite,
    "rotation": Rotation,
}
