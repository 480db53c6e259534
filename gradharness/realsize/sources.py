"""Choosing the strongest truth that a function allows, and checking it before it is used."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from gradharness.backends.base import NotRun
from gradharness.errors import UsageError, describe
from gradharness.floats import FORMATS
from gradharness.realsize import rule
from gradharness.realsize.differences import directions, moved
from gradharness.realsize.drawing import Drawer, generator
from gradharness.realsize.numbers import Arrays, coarsest, is_finite
from gradharness.realsize.pairing import Reference
from gradharness.realsize.recipe import Recipe, Shapes
from gradharness.realsize.subject import Draw, Replay, Role, Step, Subject
from gradharness.realsize.truths import ArrayTruth, Differenced, Replayed

_LEAK_STEP = 2**-4


class Sources:
    def __init__(
        self,
        subject: Subject,
        reference: Reference | None,
        drawer: Drawer,
        dtype: str,
        replays: bool,
    ) -> None:
        """`dtype` is one in which the function runs."""
        self._subject, self._reference, self._drawer = subject, reference, drawer
        self._source = reference or subject
        self._dtype, self._steps = dtype, dict[str, float]()
        self._refusals: dict[str, str | None] = {dtype: None}
        self.compact: Shapes = {}  # at which further dtypes are tried
        values = subject.values(example := drawer.draw(Recipe(), dtype))
        if not values:
            raise UsageError("the function returns no floating array")
        fmt = max(coarsest(values.values()), FORMATS[dtype], key=lambda fmt: fmt.eps)
        self._share = rule.imprecise_share(fmt)
        reseeded = subject.values(replace(example, seed=example.seed + 1))
        self.is_random = not rule.are_alike(reseeded, values, self._share)
        if self.is_random and not rule.are_alike(subject.values(example), values, self._share):
            raise UsageError(
                "its result differs from call to call under one seed: it keeps state, or draws "
                "from a generator of its own; pass the noise in"
            )
        self.is_recorded = self.is_replayed = replays and self._can_replay(example, values)

    def _plain(self, draw: Draw) -> Draw:
        """Contiguous, unless the layout decides which entries a random mask drops."""
        arguments = (x.name for x in self._subject.leaves.values() if x.role is Role.ARGUMENT)
        layouts = draw.layouts if self.is_random else dict.fromkeys(arguments, "contiguous")
        return replace(draw, layouts=layouts, cotangent_layout="contiguous")

    def _can_replay(self, example: Draw, values: Arrays) -> bool:
        if not (replay := self._source.replay(draw := self._plain(example))):
            return False
        self._drawer.flow = replay.flow
        try:
            if self.is_random and not self._reference:  # a compiler draws in its own way
                replayed = replay.run(draw.arrays, None, wide=False).values
                if not rule.are_alike(replayed, values, self._share):
                    return False
            return not replay.may_leak or self._follows(replay, draw)
        except Exception:
            return False

    def _follows(self, replay: Replay, draw: Draw) -> bool:
        """Whether what left the framework stays out of the result, as a number in a log does."""
        names = [leaf.name for leaf in self._subject.moving]
        (aside,) = directions(draw.arrays, {}, [names], generator(draw.seed, "leak"), False)
        other = replace(draw, arrays=moved(draw.arrays, aside, _LEAK_STEP))
        real, replayed = self._source.values(other), replay.run(other.arrays, None, False).values
        return rule.are_alike(replayed, real, 4 * coarsest(real.values()).eps)

    def refusal(self, dtype: str) -> str | None:
        """Why the function does not offer a further dtype, if it does not."""
        if dtype not in self._refusals:
            self._refusals[dtype] = self._try(dtype)
        return self._refusals[dtype]

    def _try(self, dtype: str) -> str | None:
        if not self._subject.can_cast:
            return f"its arrays are of {self._dtype}"
        recipe = Recipe(shapes=self.compact)
        draw, own = (self._drawer.draw(recipe, x) for x in (dtype, self._dtype))
        try:
            step = self._subject.step(draw)
            if step.error and not self._subject.step(own).error:
                raise step.error
            if self._reference and not self.is_recorded:
                self._reference.values(draw)
        except NotRun as reason:
            return str(reason)
        except Exception as error:
            return f"the function does not take {dtype}: {describe(error)}"
        if self.is_recorded and not self._reference:
            return None
        share = max(4 * self._share, rule.imprecise_share(FORMATS[dtype]), rule.LARGEST_SHARE)
        values = self._subject.values(own)
        if rule.are_alike(step.values, values, share) or not all(map(is_finite, values.values())):
            return None
        return f"the function gives other values in {dtype}, so it cannot be meant for that"

    def widest(self, dtype: str) -> str | None:
        """A wider dtype that the function takes."""
        wider = (x for x in ("float64", "float32") if FORMATS[x].bits > FORMATS[dtype].bits)
        return next((x for x in wider if not self.refusal(x)), None)

    def truth(self, draw: Draw, dtype: str, got: Step, is_smooth: bool) -> ArrayTruth:
        curved: Mapping[str, str | None] = self._drawer.declared
        plain = self._plain(draw)
        if not self._reference and not got.error:  # the spec has no say in what is differentiable
            seeds, seeded = draw.cotangents, got.seeded
            plain = replace(plain, cotangents=lambda k, x: seeds(k, x) if k in seeded else None)
        if self.is_replayed and (replay := self._source.replay(plain)):
            # The frameworks' factorisations read one triangle, and give a gradient for both.
            symmetric = {k: x for k, x in self._drawer.surfaces.items() if x == "symmetric"}
            truth = Replayed(self._subject, plain, {**symmetric, **curved}, replay)
            truth.has_gradients = not got.error
            with suppress(Exception):  # an op may lack float64, or a derivative
                if not (self._reference or got.rules or self._subject.is_compiled):
                    truth.drop_cuts_if_ignored(got.gradients)
                is_trusted = not (is_smooth or got.rules)
                if truth.centre and (is_trusted or truth.has_sound_rules()):
                    return truth
                # A custom rule may wrap a search, whose steps have other slopes than its end.
                self.is_replayed = not got.rules
        widest = self.widest(dtype)
        return Differenced(self._subject, plain, curved, self._reference, widest, self._steps)
