"""`jax.scipy.spatial.transform`, with a `Rotation` that is smooth at the identity."""

from typing import Any, Self

import jax
import jax.scipy.spatial.transform as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax._call import drop_in as _drop_in
from gradharness.dropin.jax._twins import rotations as _rotations


def _method(name: str) -> Any:
    path = f"{_native.__name__}.Rotation.{name}"
    return _drop_in(getattr(_native.Rotation, name), getattr(_rotations, name), path)


_from_rotvec = _method("from_rotvec")
_from_matrix = _method("from_matrix")
_as_rotvec = _method("as_rotvec")
_magnitude = _method("magnitude")


class Rotation(_native.Rotation):
    """JAX's `Rotation`, whose conversions and magnitude have the safe gradients."""

    __slots__ = ()

    @classmethod
    def from_rotvec(cls, rotvec: jax.Array, degrees: bool = False) -> Self:
        return cls(_from_rotvec(rotvec, degrees).quat)

    @classmethod
    def from_matrix(cls, matrix: jax.Array) -> Self:
        return cls(_from_matrix(matrix).quat)

    def as_rotvec(self, degrees: bool = False) -> jax.Array:
        return _as_rotvec(self, degrees)

    def magnitude(self) -> jax.Array:
        return _magnitude(self)

    # JAX's versions of these return its own class, which would lose the safe gradients.

    def __getitem__(self, indexer: Any) -> Self:
        return type(self)(super().__getitem__(indexer).quat)

    def __mul__(self, other: _native.Rotation) -> Self:
        return type(self)(super().__mul__(other).quat)

    def __rmul__(self, other: Any) -> Any:
        if not isinstance(other, _native.Rotation):
            return NotImplemented
        return type(self)(other.quat) * self

    def inv(self) -> Self:
        return type(self)(super().inv().quat)

    def mean(self, weights: jax.Array | None = None) -> Self:
        return type(self)(super().mean(weights).quat)


__all__ = ["Rotation"]
__getattr__, __dir__ = _mirror.forward(__name__, _native)
