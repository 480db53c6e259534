"""The two truths for whole arrays, and the choice between them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from gradharness.floats import FORMATS, Format
from gradharness.realsize import surfaces
from gradharness.realsize.differences import STEPS, Differences, Slip, directions, moved
from gradharness.realsize.drawing import cast_all, generator
from gradharness.realsize.numbers import Arrays, coarsest, is_finite, wide
from gradharness.realsize.pairing import Reference
from gradharness.realsize.rule import LARGEST_SHARE, are_alike, imprecise_share
from gradharness.realsize.subject import Draw, Replay, Step, Subject

_MOST_BUNCHES = 4
_MOST_SLIPS = 3


class ArrayTruth:
    """What the results and the gradients are, at a draw and around it."""

    name: str
    fmt: Format  # in which it computes
    step: float  # for its differences
    is_resolved = True  # whether differences could have seen a fault

    def __init__(self, subject: Subject, draw: Draw, curved: Mapping[str, str | None]) -> None:
        """A gradient is held only along the surface of a `curved` array."""
        self.subject, self.draw, self._curved = subject, draw, curved

    def at(self, arrays: Arrays) -> Step:
        raise NotImplementedError

    def values_at(self, arrays: Arrays) -> Arrays:
        raise NotImplementedError

    def plain(self) -> Step | None:
        """The same computation in the draw's own dtypes, by the framework's own rules."""
        return None

    @cached_property
    def centre(self) -> Step:
        return self.at(self.draw.arrays)

    @property
    def arrays(self) -> Arrays:
        return cast_all(self.draw.arrays, self.fmt.name)

    def _directions(self, names: list[str], bunches: int, aligned: bool) -> Iterator[Arrays]:
        arrays, random = self.draw.arrays, generator(self.draw.seed, "directions")
        parts = [names[start::bunches] for start in range(min(bunches, len(names)))]
        for each in directions(arrays, self.centre.gradients, parts, random, aligned):
            yield {k: surfaces.along(self._curved.get(k), arrays[k], x) for k, x in each.items()}

    def _is_confirmed(self, slip: Slip, at: Callable[[Arrays], Step]) -> bool:
        """A kink at the point, or one that a step crossed, is gone at points beside it."""
        first, gap = slip.differences, slip.slope.got - slip.slope.expected
        names = [leaf.name for leaf in self.subject.moving]
        for attempt in (1, 2):
            random = generator(self.draw.seed, "beside", attempt)
            (aside,) = directions(first.arrays, {}, [names], random, False)
            aside = {
                k: surfaces.along(self._curved.get(k), first.arrays[k], x) for k, x in aside.items()
            }
            arrays = moved(first.arrays, aside, min(max(4 * self.step, 2**-12), 2**-3))
            try:
                there = replace(first, arrays=arrays, gradients=at(arrays).gradients)
            except Exception:
                return False
            slope = there.slope(slip.direction)
            if not (slope.miss > 0.5 and 0.4 < (slope.got - slope.expected) / gap < 2.5):
                return False
        return True


class Replayed(ArrayTruth):
    name = "float64"
    fmt = FORMATS["float64"]
    step = STEPS[64][-1]

    def __init__(
        self, subject: Subject, draw: Draw, curved: Mapping[str, str | None], replay: Replay
    ) -> None:
        super().__init__(subject, draw, curved)
        self.replay = replay
        self.has_gradients = True  # if the function has none, the replay may have none either
        self._cuts = True

    def at(self, arrays: Arrays) -> Step:
        cotangents = self.draw.cotangents if self.has_gradients else None
        return self.replay.run(arrays, cotangents, cuts=self._cuts)

    def drop_cuts_if_ignored(self, got: Arrays) -> None:
        """A record may see a `detach` that autograd does not. The whole derivative is no fault."""

        def gives(step: Step) -> bool:
            known = step.gradients
            return got.keys() <= known.keys() and are_alike(
                got, {k: known[k] for k in got}, LARGEST_SHARE
            )

        if self.has_gradients and not gives(self.centre):
            with suppress(Exception):
                if gives(
                    uncut := self.replay.run(self.draw.arrays, self.draw.cotangents, cuts=False)
                ):
                    self._cuts, self.centre = False, uncut

    def values_at(self, arrays: Arrays) -> Arrays:
        return self.replay.run(arrays, None).values

    def plain(self) -> Step | None:
        with suppress(Exception):
            cotangents = self.draw.cotangents if self.has_gradients else None
            return self.replay.run(self.draw.arrays, cotangents, wide=False)
        return None

    def has_sound_rules(self) -> bool:
        """A replay uses the framework's rule for each op, so one difference checks those."""
        gradients = self.centre.gradients
        names = [name for name, gradient in gradients.items() if is_finite(gradient)]
        if not names or not self.replay.is_differentiable:
            return True
        (direction,) = self._directions(names, 1, aligned=False)
        cotangents, slack = self.draw.cotangents, imprecise_share(self.fmt) * 64
        held = Differences(
            self.values_at, self.arrays, cotangents, gradients, self.fmt, self.step, slack
        )
        if not held.slope(direction).miss > 1:
            return True

        def uncut(arrays: Arrays) -> Step:
            """Differences know nothing of a `detach`."""
            return self.replay.run(arrays, cotangents, cuts=False)

        try:
            held = replace(held, gradients=uncut(held.arrays).gradients)
        except Exception:
            return True
        slip = Slip(held, direction, held.slope(direction))
        return not (slip.slope.miss > 1 and self._is_confirmed(slip, uncut))


class Differenced(ArrayTruth):
    """The function's own gradient in its widest dtype, which differences must bear out."""

    name = "differences"

    def __init__(
        self,
        subject: Subject,
        draw: Draw,
        curved: Mapping[str, str | None],
        reference: Reference | None,
        dtype: str | None,
        steps: dict[str, float],
    ) -> None:
        """Without a dtype, arrays keep their own. `steps` remembers the best for each dtype."""
        super().__init__(subject, draw, curved)
        self._reference, self._dtype, self._steps = reference, dtype, steps
        own = coarsest(draw.arrays[leaf.name] for leaf in subject.moving)
        self.fmt = FORMATS[dtype] if dtype else own

    @property
    def arrays(self) -> Arrays:
        return self._cast(self.draw.arrays)

    def _cast(self, arrays: Arrays) -> Arrays:
        if self._dtype:
            return cast_all(arrays, self._dtype)
        return {
            name: x.astype(self.draw.arrays[name].dtype, copy=False) for name, x in arrays.items()
        }

    def at(self, arrays: Arrays) -> Step:
        step = self.subject.step(replace(self.draw, arrays=self._cast(arrays)))
        return replace(step, values=self.values_at(arrays)) if self._reference else step

    def values_at(self, arrays: Arrays) -> Arrays:
        draw = replace(self.draw, arrays=self._cast(arrays))
        return (self._reference or self.subject).values(draw)

    @property
    def step(self) -> float:  # type: ignore[override]
        if self.fmt.name not in self._steps:
            names = [leaf.name for leaf in self.subject.moving]
            (direction,) = self._directions(names, 1, aligned=False)
            self._steps[self.fmt.name] = self._differences(0.0, 0.0).best_step(direction)
        return self._steps[self.fmt.name]

    def _differences(self, step: float, slack: float) -> Differences:
        gradients, cotangents = self.centre.gradients, self.draw.cotangents
        return Differences(
            self.values_at, self.arrays, cotangents, gradients, self.fmt, step, slack
        )

    def slips(self, names: list[str], slack: float) -> Iterator[Slip]:
        """For each of these arrays whose gradient is wrong, up to a few."""
        gradients, found = self.centre.gradients, set[str]()
        names = [name for name in names if is_finite(wide(gradients.get(name, 0.0)))]
        held = self._differences(self.step, max(slack, imprecise_share(self.fmt)))
        resolved = []
        for direction in self._directions(names, _MOST_BUNCHES, aligned=True):
            if not (direction := {k: x for k, x in direction.items() if k not in found}):
                continue
            slip = Slip(held, direction, held.slope(direction))
            resolved.append(slip.slope.is_resolved or slip.slope.miss > 1)
            if slip.slope.miss > 1 and self._is_confirmed(slip, self.at):
                for own in islice(slip.by_array(), _MOST_SLIPS):
                    found.update(own.direction)
                    yield own
        self.is_resolved = any(resolved) or not names
