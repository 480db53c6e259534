"""What the ops on whole arrays need of a framework, beyond the names that both have from NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

Array = Any


class Arrays(ABC):
    np: Any  # `torch` or `jax.numpy`

    @abstractmethod
    def working(self, *arrays: Any) -> tuple[list[Array], Any]:
        """In float32 or float64, and the dtype of a result."""

    @abstractmethod
    def cast(self, x: Array, dtype: Any) -> Array: ...

    @abstractmethod
    def detach(self, x: Array) -> Array: ...

    def layout(self, x: Array) -> tuple[int, int]:
        """The bits of the mantissa, and the bias of the exponent."""
        return (52, 1023) if self.np.finfo(x.dtype).bits == 64 else (23, 127)

    @abstractmethod
    def exponent_field(self, x: Array) -> Array:
        """With its bias, as it is stored."""

    @abstractmethod
    def power_of_two(self, exponent: Array, like: Array) -> Array:
        """For the exponent of a normal number."""

    @abstractmethod
    def eye(self, like: Array) -> Array:
        """Of the shape of its matrices."""

    @abstractmethod
    def triangle(self, v: Array) -> Array:
        """The square mask of a vector's beginnings."""

    @abstractmethod
    def rows_of(self, a: Array, order: Array) -> Array:
        """Each matrix with its rows in its own order."""

    @abstractmethod
    def lu(self, a: Array) -> tuple[Array, Array, Callable[[], Array]]:
        """The pivots, the sign of the permutation, and a way to the inverse."""

    @abstractmethod
    def solve(self, a: Array, b: Array) -> Array:
        """For a matrix of right sides. It raises nothing."""

    @abstractmethod
    def cholesky(self, a: Array) -> tuple[Array, Array]:
        """The lower factor, and whether the matrix is positive definite."""

    @abstractmethod
    def branch(self, test: Array, quick: Callable[[], Any], general: Callable[[], Any]) -> Any:
        """`general` is right either way, and `quick` only if the test holds."""

    @abstractmethod
    def curvature(self, form: Callable[..., Array], change: Array, *held: Array) -> Array:
        """`form(change, *held)`, a quadratic form of each matrix, put off for a Hessian."""

    @abstractmethod
    def by_blocks(
        self, function: Callable[..., Array], rows: Array, size: int, *held: Array
    ) -> Array:
        """Of so many rows at a time, each block computed again for its gradient."""

    @abstractmethod
    def precisely(self) -> Any:
        """A context in which a matrix product keeps all its digits."""
