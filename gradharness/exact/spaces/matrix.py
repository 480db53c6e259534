"""Matrices, with what sets them apart from a list of entries: rank and scaling."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gradharness.exact.spaces.rows import VectorRows, ladder, sweep
from gradharness.exact.spaces.space import Coverage, Space
from gradharness.floats import Floats, Format

if TYPE_CHECKING:
    from gradharness.exact.spaces.strategies import Numbers, Rows

MAX_ENTRIES_FOR_HESSIAN = 16


class Matrix(Space):
    @property
    def max_order(self) -> int:
        return 2 if self.size <= MAX_ENTRIES_FOR_HESSIAN else 1

    @property
    def _identity(self) -> Floats:
        return np.eye(self.shape[0], self.shape[1]).ravel()

    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        source = VectorRows(fmt, self.size, coverage.stride, coverage.stream)
        stacks = [*self._simplest(), *self._at_every_size(fmt, source)]
        stacks += [*self._nearly_singular(fmt, source), *self._badly_scaled(fmt, source)]
        # Ties, zeros and masks among the entries are as in a vector.
        stacks.append(VectorRows(fmt, self.size, 8 * coverage.stride).single(has_angles=False))
        rows = np.concatenate([np.reshape(stack, (-1, self.size)) for stack in stacks])
        return self._one_signed_if_huge(fmt, rows)

    def strategy(self, numbers: "Numbers") -> "Rows":
        column, row = (numbers.rows(length, numbers.ordinary) for length in self.shape)
        general = numbers.rows(self.size, numbers.ordinary)
        rank_one = numbers.combined(np.outer, column, row).map(np.ravel)
        singular = numbers.combined(self._with_dependent_row, general, column)
        sizes = numbers.rows(self.shape[0], numbers.anywhere)
        badly_scaled = numbers.combined(lambda a, s: a * s.repeat(self.shape[1]), general, sizes)
        identity = numbers.anywhere.map(lambda x: x * self._identity)
        low_rank = numbers.nudged(rank_one | singular)
        kinds = super().strategy(numbers) | low_rank | numbers.scaled(low_rank)
        return (kinds | badly_scaled | numbers.nudged(identity)).map(
            lambda entries: self._one_signed_if_huge(numbers.fmt, entries)
        )

    def anchor(self, stream: int) -> Floats:
        """Far from singular."""
        return super().anchor(stream) / 4 + (2 + stream) * self._identity

    def _one_signed_if_huge(self, fmt: Format, rows: Floats) -> Floats:
        """Where products of two entries overflow to both signs, every matrix product is NaN."""
        sizes = np.where(np.isfinite(rows), np.abs(rows), 0).max(axis=-1, keepdims=True)
        return np.where(sizes > (fmt.largest / self.size) ** 0.5 / 2, np.abs(rows), rows)

    def _with_dependent_row(self, entries: Floats, weights: Floats) -> Floats:
        matrix = entries.reshape(self.shape).copy()
        matrix[-1] = weights[:-1] @ matrix[:-1]
        return matrix.ravel()

    def _of_low_rank(self) -> list[Floats]:
        """Of rank one, and one short of full. Small whole numbers keep that exact."""
        rows, columns = (np.arange(1.0, length + 1) for length in self.shape)
        regular = np.arange(self.size) % 3 - 1 + 5 * self._identity
        return [np.outer(rows, columns).ravel(), self._with_dependent_row(regular, rows)]

    def _simplest(self) -> Iterator[Floats]:
        identity, counting = (
            self._identity.reshape(self.shape),
            np.arange(1.0, self.size + 1).reshape(self.shape),
        )
        yield from (0 * identity, -0.0 * identity, identity, 0 - identity, identity[::-1])
        yield from (np.ones(self.shape), counting, np.triu(counting), np.triu(counting, 1))
        yield from (identity * counting, identity * (counting - 1))
        yield np.sign(np.subtract(*np.indices(self.shape))).astype(float)  # skew
        yield from self._of_low_rank()
        for zeroed in (np.s_[0, :], np.s_[:, -1]):
            matrix = counting + identity
            matrix[zeroed] = 0
            yield matrix

    def _at_every_size(self, fmt: Format, source: VectorRows) -> Iterator[Floats]:
        sizes = ladder(fmt)
        yield source.general(source.some(np.concatenate([sizes, sweep(-8, 8, 1)])))
        yield source.some(sizes) * self._identity
        powers_of_two = np.ldexp(0.5, np.frexp(sizes[:-1])[1])
        for entries in self._of_low_rank():
            yield source.some(powers_of_two, 2) * entries

    def _nearly_singular(self, fmt: Format, source: VectorRows) -> Iterator[Floats]:
        gaps = np.concatenate([[fmt.eps], sweep(1 - fmt.precision, 0, 8 / fmt.precision)])
        for entries in self._of_low_rank():
            yield entries * (1 + source.general(source.some(gaps)))
        ones = np.ones(self.shape[0])
        for entries in source.general(source.some(np.ones(6))):  # singular but for rounding
            yield self._with_dependent_row(entries, ones)

    def _badly_scaled(self, fmt: Format, source: VectorRows) -> Iterator[Floats]:
        """The first row, the first column, or both against each other; and a diagonal."""
        first_row, first_column = np.indices(self.shape).reshape(2, -1) == 0
        sizes = ladder(fmt)[3:-1]
        for up, down in ((first_row, False), (first_column, False), (first_row, first_column)):
            factors = source.some(sizes, 2)
            scaled = source.general(np.ones_like(factors)) * np.where(up, factors, 1)
            yield scaled / np.where(down, factors, 1)
        yield self._identity * np.where(first_row, source.some(sizes, 2), 1)
