"""What can be learnt around one draw. Each part costs calls, so it is found only when asked for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from gradharness.floats import FORMATS, Format
from gradharness.realsize.drawing import Planted, cast_all, generator
from gradharness.realsize.numbers import Array, Arrays, is_finite, largest, like, signed, wide
from gradharness.realsize.rule import is_close, rounding_of
from gradharness.realsize.subject import Draw, Step
from gradharness.realsize.truths import ArrayTruth
from gradharness.realsize.values import scale_of

_PAIRS = 2
_STEEPER = 1.1


class ArrayEvidence:
    def __init__(
        self, draw: Draw, truth: ArrayTruth, fmt: Format, widest: Callable[[], str | None]
    ) -> None:
        """`fmt` is the coarsest in the computation. `widest` finds a wider dtype that it takes."""
        self.draw, self.truth, self.fmt, self.widest = draw, truth, fmt, widest
        self._samples: list[Step | None] = []

    def _moved(self, share: float, count: int, moves_zeros: bool) -> Iterator[Arrays]:
        """In opposite pairs, so that both sides of each kink are met."""
        arrays, random = self.truth.arrays, generator(self.draw.seed, "rounding")
        names = [*self.truth.centre.gradients] or [x.name for x in self.truth.subject.moving]
        for _ in range(count):
            seed = random.integers(2**32)
            for sign in (share, -share):
                noise = np.random.default_rng(seed)
                yield arrays | {x: _shaken(arrays[x], sign, noise, moves_zeros) for x in names}

    def _at(self, arrays: Arrays) -> Step | None:
        with suppress(Exception):
            step, shapes = (
                self.truth.at(arrays),
                [x.shape for x in self.truth.centre.values.values()],
            )
            if not step.error and [x.shape for x in step.values.values()] == shapes:
                return step
        return None

    def _is_continuous(self, step: Step | None, share: float) -> bool:
        pairs = (
            zip(step.values.values(), self.truth.centre.values.values(), strict=True)
            if step
            else ()
        )
        return bool(step) and all(
            is_close(x, y, share) or largest(wide(x) - wide(y)) <= share * is_finite(x)
            for x, y in pairs
        )

    def _aside(self, factor: float) -> Step | None:
        share = max(2 * self.truth.fmt.eps, min(self.fmt.eps, FORMATS["float32"].eps) * 2**-21)
        return self._at(next(self._moved(factor * share, 1, moves_zeros=True)))

    @cached_property
    def further(self) -> Step | None:
        """In the direction of `beside`."""
        return self._aside(256)

    @cached_property
    def beside(self) -> Step | None:
        """So near that only a kink makes a difference. None if the value jumps on the way."""
        step = self._aside(1)
        limit = rounding_of(max(self.truth.fmt, FORMATS["float32"], key=lambda fmt: fmt.eps))
        return step if self._is_continuous(step, limit) else None

    def has_slope(self, slopes_of: Callable[[Step], Array]) -> bool:
        """Unless the value jumps there, or the slope grows on the way there."""
        if not (self.beside and self.further):
            return False
        return largest(slopes_of(self.beside)) <= _STEEPER * largest(slopes_of(self.further))

    @cached_property
    def _sampling(self) -> Iterator[Step | None]:
        """Zeros are moved too, unless that changes what the function does, as in a mask."""
        share = max(rounding_of(self.fmt), 2 * self.truth.fmt.eps)
        return map(self._at, self._moved(share, _PAIRS, moves_zeros=self.beside is not None))

    def samples(self, pairs: int = _PAIRS) -> list[Step]:
        """The truth at inputs that rounding might have given."""
        self._samples += islice(self._sampling, max(2 * pairs - len(self._samples), 0))
        return [*filter(None, self._samples[: 2 * pairs])] or [self.truth.centre]

    @cached_property
    def normwise(self) -> Step | None:
        """Each entry moved by the rounding of its array's largest, as a factorisation does."""
        arrays, random = self.truth.arrays, generator(self.draw.seed, "normwise")
        changed = {}
        for name in self.truth.centre.gradients:
            noise = 4 * self.fmt.eps * largest(arrays[name]) * signed(random, arrays[name])
            changed[name] = like(wide(arrays[name]) + noise, arrays[name])
        return self._at(arrays | changed)

    @cached_property
    def plain(self) -> Step | None:
        return self.truth.plain()

    @cached_property
    def wider(self) -> Step | None:
        """The function itself, in more precision."""
        if widest := self.widest():
            with suppress(Exception):
                arrays = cast_all(self.draw.arrays, widest)
                return self.truth.subject.step(replace(self.draw, arrays=arrays))
        return None

    @cached_property
    def limit(self) -> Step | None:
        """On the way to a planted edge, if the values settle there and so have no pole."""
        if not isinstance(self.draw, Planted):
            return None
        arrays, before, near = self.truth.arrays, self.draw.before, self.truth.fmt.eps**0.25
        steps = [self._at(towards(arrays, before, x)) for x in (near**0.5, near, near**1.5)]
        if not all(steps):
            return None
        for far, middle, close in zip(
            *(step.values.values() for step in steps if step), strict=True
        ):
            first, second = largest(wide(middle) - wide(far)), largest(wide(close) - wide(middle))
            if not is_finite(close) or second > first / 2 + near**2 * largest(close):
                return None
        return steps[-1]

    @property
    def has_one_limit(self) -> bool:
        """Whether another way there gives the same, as it does not for 0/0."""
        if not (isinstance(self.draw, Planted) and self.limit):
            return False
        random, near = generator(self.draw.seed, "another way"), self.truth.fmt.eps**0.25
        before = {}
        for name, old in self.draw.before.items():
            # Entries that were at the edge already leave it too, or (1, 0, 0) would have one way.
            edge, noise = wide(self.draw.arrays[name]), np.abs(signed(random, old))
            aside = edge + scale_of(old) * noise * (edge == 0)
            before[name] = np.where(edge == old, aside, wide(old) * noise)
        other = self._at(towards(self.truth.arrays, before, near**1.5))
        pairs = zip(other.values.values(), self.limit.values.values(), strict=True) if other else ()
        return bool(other) and all(is_close(x, y, near**0.5) for x, y in pairs)


def _shaken(array: Array, share: float, random: np.random.Generator, moves_zeros: bool) -> Array:
    numbers = wide(array)
    sizes = np.where(np.isfinite(numbers), np.abs(numbers), 0)
    if moves_zeros:
        sizes = np.where(sizes == 0, scale_of(array), sizes)
    return like(numbers + share * sizes * signed(random, array), array)


def towards(arrays: Arrays, before: Mapping[str, Array], share: float) -> Arrays:
    """This share of the way back from the edge. A mask becomes a low number."""
    changed = {}
    for name, old in before.items():
        edge = wide(arrays[name])
        between = np.where(edge == wide(old), edge, edge + share * (wide(old) - edge))
        changed[name] = like(np.where(np.isinf(edge), -1 / share, between), arrays[name])
    return arrays | changed
