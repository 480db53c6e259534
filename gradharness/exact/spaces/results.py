"""The spaces that only a result can have, and the plain space of a shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gradharness.exact.expr.graph import Node
from gradharness.exact.spaces.matrix import Matrix
from gradharness.exact.spaces.number import Number
from gradharness.exact.spaces.space import Shape, Space
from gradharness.exact.spaces.vector import Vector


def space_of(shape: Shape) -> Space:
    return (Number, Vector, Matrix, Space)[min(len(shape), 3)](shape)


@dataclass(frozen=True)
class Tuple(Space):
    """Several results, flattened one after another."""

    parts: tuple[Space, ...]

    @classmethod
    def of(cls, shapes: Sequence[Shape]) -> "Tuple":
        parts = tuple(map(space_of, shapes))
        return cls((sum(part.size for part in parts),), parts)

    @property
    def members(self) -> tuple[Space, ...]:
        return self.parts


@dataclass(frozen=True)
class UpToSign(Space):
    """A result that means the same as its negative, as a quaternion does."""

    where: Node = field(repr=False)

    @property
    def either_sign(self) -> Node:
        return self.where
