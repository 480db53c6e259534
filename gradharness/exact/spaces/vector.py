"""Vectors, free or on the unit sphere."""

import math

import numpy as np

from gradharness.exact.spaces.rows import VectorRows, ladder, on_unit_sphere, sweep
from gradharness.exact.spaces.space import Coverage, Space
from gradharness.floats import Floats, Format

# Longer vectors are there to test reductions.
MAX_LENGTH_FOR_HESSIAN = 8


class Vector(Space):
    @property
    def max_order(self) -> int:
        return 2 if self.size <= MAX_LENGTH_FOR_HESSIAN else 1

    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        stride = min(coverage.stride, 2) if coverage.has_angles else coverage.stride
        return VectorRows(fmt, self.size, stride, coverage.stream).single(coverage.has_angles)


class UnitVector(Vector):
    curved = True

    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        return VectorRows(fmt, self.size, min(coverage.stride, 2), coverage.stream).unit()

    def project(self, rows: Floats) -> Floats:
        return on_unit_sphere(rows)

    def why_outside(self, row: Floats, fmt: Format) -> str | None:
        length = math.hypot(*row)
        return f"must have length 1, not {length:g}" if abs(length - 1) > fmt.eps**0.5 else None

    def along_tangents(
        self, rows: Floats, derivatives: Floats, columns: slice, gradients: Floats | None
    ) -> Floats:
        along = derivatives.copy()
        radius = np.linalg.norm(rows, axis=1)
        normal = rows / radius[:, None]
        tangent = np.eye(self.size) - normal[:, :, None] * normal[:, None, :]
        if gradients is not None:  # the sphere's own curvature is part of a Hessian along it
            outward = np.einsum("pmi,pi->pm", gradients[..., columns], normal) / radius[:, None]
            along[..., columns, columns] -= outward[..., None, None] * tangent[:, None]
            along[..., columns, :] = tangent[:, None] @ along[..., columns, :]
        along[..., columns] = np.einsum("p...i,pij->p...j", along[..., columns], tangent)
        return along


class Complex(Vector):
    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        """Those of a vector; both sides of each axis, where cuts lie; and the unit circle."""
        source = VectorRows(fmt, 2, coverage.stride, coverage.stream)
        sizes = source.some(np.append(ladder(fmt), 1), 2)
        offsets = np.concatenate([[[0]], source.some(ladder(fmt)[:12], 2)])
        pairs = [np.hstack([sizes, 0 * sizes]), np.hstack([2 + 0 * offsets, offsets])]
        pairs.append(np.array([[0, 0], [1, 0], [np.inf, 0], [np.inf, 1]]))
        first = np.concatenate(pairs)
        signs = ([1, 1], [-1, 1], [1, -1], [-1, -1])
        mirrored = [rows * sign for rows in (first, first[:, ::-1]) for sign in signs]
        angles = source.some(sweep(-fmt.precision // 2, 2, 1))
        circle = np.hstack([np.cos(angles), np.sin(angles)])
        return np.concatenate([source.single(has_angles=False), *mirrored, circle])

    def pairs(self, fmt: Format, coverage: Coverage) -> Floats:
        """Also 0 and both sides of the cut, each with the small numbers that an exponent may be."""
        firsts = [(0, 0), (-2, 0.0), (-2, -0.0), (1, 0)]
        seconds = [(0, 0), (0.5, 0), (1, 0), (2, 0), (3, 1), (-1, 0), (0, 1)]
        special = [(*a, *b) for a in firsts for b in seconds]
        return np.concatenate([super().pairs(fmt, coverage), special])
