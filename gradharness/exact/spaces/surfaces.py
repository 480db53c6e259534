"""Arguments that are confined to a surface. Each holds on the last axes of a batch."""

from itertools import permutations, product

import numpy as np

from gradharness.exact.spaces.matrix import Matrix
from gradharness.exact.spaces.rows import VectorRows, on_unit_sphere, sweep
from gradharness.exact.spaces.space import Coverage, Space
from gradharness.floats import Floats, Format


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

    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        """Repeated and nearly repeated eigenvalues, on the axes and off them, then any matrix."""
        size = self.shape[-1]
        source = VectorRows(fmt, self.size, coverage.stride, coverage.stream)
        steps, turn = (
            np.arange(1.0, size + 1),
            np.linalg.qr(source.general(np.ones((1, 1))).reshape(self.shape))[0],
        )
        gaps = source.some(sweep(1 - fmt.precision, 0, 6 / fmt.precision))
        spectra = [np.minimum(steps, 2), np.maximum(steps, 2), *(1 + gaps * steps)]
        special = [
            axes * spectrum @ axes.T for spectrum in spectra for axes in (np.eye(size), turn)
        ]
        special.append(np.eye(size) + 1)
        return np.concatenate(
            [np.reshape(special, (-1, self.size)), Matrix(self.shape).grid(fmt, coverage)]
        )

    def anchor(self, stream: int) -> Floats:
        return self.project(Matrix(self.shape).anchor(stream))

    def nearest(self, elements: Floats) -> Floats:
        return elements / 2 + elements.swapaxes(-1, -2) / 2

    def tangent(self, elements: Floats, directions: Floats) -> Floats:
        return Symmetric.nearest(self, directions)


class PositiveDefinite(Symmetric):
    """With a condition of at most 1,000, so that rounding leaves it so."""

    def nearest(self, elements: Floats) -> Floats:
        symmetric = super().nearest(elements)
        sizes = np.abs(symmetric).max(axis=(-1, -2), keepdims=True)
        unit = np.ldexp(0.5, np.frexp(np.where(sizes > 0, sizes, 1))[1])
        values, vectors = np.linalg.eigh(symmetric / unit)
        largest = np.abs(values).max(axis=-1, keepdims=True)
        floor = np.where(largest > 0, largest / 1000, 1)
        raised = np.maximum(np.abs(values), floor)[..., None, :]
        mended = super().nearest((vectors * raised) @ vectors.swapaxes(-1, -2))
        mended *= np.minimum(unit, np.finfo(float).max / 16)
        return np.where(np.expand_dims((values >= floor).all(axis=-1), (-1, -2)), symmetric, mended)


class RotationMatrix(Surface):
    axes = 2

    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        """Those of the grid of unit quaternions, and the exact ones that permute the axes."""
        x, y, z, w = on_unit_sphere(VectorRows(fmt, 4, 2, coverage.stream).unit()).T
        cross = np.stack([0 * x, -z, y, z, 0 * x, -x, -y, x, 0 * x], -1).reshape(-1, 3, 3)
        turns = np.eye(3) + 2 * w[:, None, None] * cross + 2 * cross @ cross
        orders, signs = permutations(range(3)), [*product((1.0, -1.0), repeat=3)]
        exact = [np.eye(3)[[*order]] * sign + 0.0 for order in orders for sign in signs]
        return np.concatenate([[x for x in exact if np.linalg.det(x) > 0], turns]).reshape(-1, 9)

    def nearest(self, elements: Floats) -> Floats:
        u, _, vt = np.linalg.svd(elements)
        u[..., -1] *= np.sign(np.linalg.det(u @ vt))[..., None]
        rotations = u @ vt
        # One that is already a rotation keeps its tiny entries.
        is_near = np.abs(rotations - elements).max(axis=(-1, -2), keepdims=True) < 4e-15
        return np.where(is_near, elements, np.where(np.abs(rotations) < 1e-15, 0.0, rotations))

    def tangent(self, elements: Floats, directions: Floats) -> Floats:
        return (directions - elements @ directions.swapaxes(-1, -2) @ elements) / 2


SURFACES: dict[str, type[Surface]] = {
    "unit": Sphere,
    "simplex": Simplex,
    "symmetric": Symmetric,
    "positive_definite": PositiveDefinite,
    "rotation": RotationMatrix,
}
