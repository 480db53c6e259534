"""Finite differences of whole arrays, each with an estimate of its own error."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradharness.floats import Format
from gradharness.realsize.numbers import (
    Array,
    Arrays,
    chunks,
    format_of,
    is_positive,
    like,
    signed,
    wide,
)
from gradharness.realsize.subject import Cotangents
from gradharness.realsize.values import is_fraction, scale_of

# By the bits of the dtype, from long to short. Each is a share of an entry's reach.
STEPS = {16: (2**-1, 2**-3), 32: (2**-3, 2**-6, 2**-9), 64: (2**-3, 2**-7, 2**-14, 2**-22)}
MARGIN = 8.0  # times its estimated error, by which a difference must miss
_ALIGNED_SLACK = 5e-4
_UNRESOLVED = 0.25  # of the gradient's size


def reach_of(array: Array) -> Array | float:
    """How far each entry can move and stay like the rest: a positive one stays positive."""
    if not is_positive(array):
        return scale_of(array)
    numbers = wide(array)
    room = np.minimum(numbers, 1 - numbers) if is_fraction(array) else numbers
    return np.minimum(room, scale_of(array))


def random_direction(array: Array, random: np.random.Generator) -> Array:
    return np.asarray(signed(random, array) * reach_of(array))


def moved(arrays: Arrays, direction: Arrays, step: float) -> Arrays:
    return arrays | {
        name: like(wide(arrays[name]) + step * wide(own), arrays[name])
        for name, own in direction.items()
    }


class Slope(NamedTuple):
    """The derivative of the seeded results along one direction."""

    got: float  # by the gradient
    expected: float  # by differences
    error: float  # that the differences may have
    size: float  # of the gradient's terms
    slack: float  # the share of that size which is left to rounding

    @property
    def miss(self) -> float:
        """Beyond 1, the gradient is wrong."""
        # Rounding adds up as a random walk does, so it leaves little to a sum of aligned terms.
        rounding = self.slack * self.size + min(self.slack, _ALIGNED_SLACK) * abs(self.got)
        allowed = MARGIN * self.error + rounding
        gap = abs(self.got - self.expected)
        return gap / allowed if allowed > 0 else (np.inf if gap > 0 else 0.0)

    @property
    def is_resolved(self) -> bool:
        size = max(self.size, abs(self.got))
        return np.isfinite(self.expected) and (not size or MARGIN * self.error < _UNRESOLVED * size)


class _Quotient(NamedTuple):
    terms: list[Array]  # for each seeded result
    got: float  # along the step that the dtype really made
    size: float
    rounding: float

    @property
    def residual(self) -> float:
        return sum(float(term.sum()) for term in self.terms) - self.got


@dataclass
class Differences:
    """Holds a gradient against the function's values around one point."""

    values_at: Callable[[Arrays], Arrays]
    arrays: Arrays
    cotangents: Cotangents
    gradients: Arrays
    fmt: Format
    step: float
    slack: float

    def slope(self, direction: Arrays, step: float | None = None, in_full: bool = False) -> Slope:
        step = step or self.step
        for _ in range(3):  # a step may leave the domain
            if (long := self._quotient(direction, step)) and np.isfinite(long.residual):
                if abs(long.residual) <= self.slack * long.size / 8 and not in_full:
                    return Slope(long.got, long.got + long.residual, 0.0, long.size, self.slack)
                if short := self._quotient(direction, step / 2):
                    return self._extrapolated(long, short)
            step /= 16
        return Slope(0.0, np.nan, np.inf, 0.0, self.slack)

    def _extrapolated(self, long: _Quotient, short: _Quotient) -> Slope:
        """The changes of the terms are added as squares too, since their sum may cancel."""
        pairs = zip(long.terms, short.terms, strict=True)
        scatter = np.sqrt(sum(float(np.square(x - y).sum()) for x, y in pairs))
        error = scatter + abs(long.residual - short.residual) + short.rounding
        residual = (4 * short.residual - long.residual) / 3
        return Slope(short.got, short.got + residual, float(error), short.size, self.slack)

    def _quotient(self, direction: Arrays, step: float) -> _Quotient | None:
        got = squares = 0.0
        ends = []
        for sign in (1, -1):
            point = moved(self.arrays, direction, sign * step)
            for name in direction.keys() & self.gradients.keys():
                for slope, end, start in chunks(
                    self.gradients[name], point[name], self.arrays[name]
                ):
                    is_moved = end != start
                    terms = (np.conj(slope) * (end - start)).real[is_moved] / step
                    got, squares = got + sign * terms.sum() / 2, squares + terms @ terms / 2
            try:
                ends.append(list(self.values_at(point).values()))
            except Exception:
                return None
            del point
        if [x.shape for x in ends[0]] != [x.shape for x in ends[1]]:
            return None
        quotients, changed, greatest = [], 0.0, 0.0
        eps = max([self.fmt.eps, *(format_of(result).eps for result in ends[0])])
        for place, (upper, lower) in enumerate(zip(*ends, strict=True)):
            if (cotangent := self.cotangents(place, upper)) is None:
                continue
            for seed, high, low in chunks(cotangent, upper, lower):
                differs, sizes = high != low, np.nan_to_num(np.abs(seed * high), posinf=0)
                quotients.append(
                    np.where(differs, (np.conj(seed) * (high - low)).real, 0) / step / 2
                )
                changed += float(sizes[differs] @ sizes[differs])
                greatest = max(greatest, float(sizes.max()))
        rounding = eps * (np.sqrt(changed) + greatest) / step / 2
        return _Quotient(quotients, float(got), float(np.sqrt(squares)), float(rounding))

    def best_step(self, direction: Arrays) -> float:
        """A shorter one is trusted only if it agrees with the longer: a kernel may round inside."""
        best, step = None, STEPS[self.fmt.bits][0]
        for shorter in STEPS[self.fmt.bits]:
            slope = self.slope(direction, shorter, in_full=True)
            if best and np.isfinite(best.error):
                is_alike = abs(slope.expected - best.expected) <= MARGIN * (
                    best.error + slope.error
                )
                if not (is_alike and slope.error < best.error):
                    break
            best, step = slope, shorter
        return step


@dataclass
class Slip:
    """A direction along which a gradient is wrong."""

    differences: Differences
    direction: Arrays
    slope: Slope

    def by_array(self) -> Iterator["Slip"]:
        """The arrays that show it alone. If none does, the one with the largest share."""
        found = False
        for slip in self._by_halves():
            found = True
            yield slip
        if not found:
            parts = (self._along({name: own}) for name, own in self.direction.items())
            yield max(parts, key=lambda x: np.nan_to_num(abs(x.slope.got - x.slope.expected)))

    def _by_halves(self) -> Iterator["Slip"]:
        if len(names := list(self.direction)) == 1:
            yield self
            return
        for half in (names[: len(names) // 2], names[len(names) // 2 :]):
            if (part := self._along({name: self.direction[name] for name in half})).slope.miss > 1:
                yield from part._by_halves()

    def _along(self, direction: Arrays) -> "Slip":
        return Slip(self.differences, direction, self.differences.slope(direction))

    @cached_property
    def entry(self) -> tuple[int | None, complex, complex]:
        """The flat index, the gradient there and the right one; or else the slopes as a whole."""
        ((name, whole),) = self.direction.items()
        indices, slope = np.flatnonzero(whole), self.slope
        while len(indices) > 1:
            halves = (indices[: len(indices) // 2], indices[len(indices) // 2 :])
            tried = [(half, self._along({name: _only(whole, half)}).slope) for half in halves]
            if not (tried := [pair for pair in tried if pair[1].miss > 1]):
                return None, self.slope.got, self.slope.expected
            indices, slope = max(tried, key=lambda pair: abs(pair[1].got - pair[1].expected))
        gradient, length = self.differences.gradients.get(name), whole.flat[indices[0]]
        got = 0.0 if gradient is None else wide(gradient.flat[indices[0]]).item()
        return int(indices[0]), got, got + (slope.expected - slope.got) * length / abs(length) ** 2


def _only(array: Array, indices: Array) -> Array:
    part = np.zeros(array.shape, array.dtype)
    part.flat[indices] = array.flat[indices]
    return part


def directions(
    arrays: Arrays,
    gradients: Mapping[str, Array],
    bunches: Sequence[Sequence[str]],
    random: np.random.Generator,
    are_aligned_too: bool,
) -> Iterator[Arrays]:
    """For each bunch of arrays a random one, and perhaps one along which all terms add up.

    That one stands out from the rounding of a single loss, where random terms cancel.
    """
    for names in bunches:
        direction = {name: random_direction(arrays[name], random) for name in names}
        yield direction
        if are_aligned_too:
            signs = {name: np.sign(wide(gradients.get(name, 0.0))) for name in names}
            yield {
                name: np.where(signs[name] == 0, own, np.abs(own) * signs[name])
                for name, own in direction.items()
            }


def tangents_by_differences(
    values_at: Callable[[Arrays], Arrays], arrays: Arrays, tangents: Arrays, step: float, eps: float
) -> list[tuple[Array, Array]]:
    """For each result, its derivative along the tangents, and an error that covers a kink."""
    steps = (0, step, -step, step / 2, -step / 2)
    found = []
    for results in zip(
        *(values_at(moved(arrays, tangents, x)).values() for x in steps), strict=True
    ):
        slopes, errors = [], []
        for centre, up, down, near_up, near_down in chunks(*results):
            long, short = (up - down) / step / 2, (near_up - near_down) / step
            bend = 4 * (near_up + near_down - 2 * centre) - (up + down - 2 * centre)
            slopes.append((4 * short - long) / 3)
            errors.append(np.abs(long - short) + (np.abs(bend) / 4 + eps * np.abs(centre)) / step)
        shape = results[0].shape
        found.append((np.concatenate(slopes).reshape(shape), np.concatenate(errors).reshape(shape)))
    return found
