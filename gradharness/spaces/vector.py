"""Vectors, free or on the unit sphere."""

import math

import numpy as np

from gradharness.floats import Floats, Format
from gradharness.spaces.rows import VectorRows, on_unit_sphere
from gradharness.spaces.space import Coverage, Space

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
