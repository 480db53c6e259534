"""From a recipe and a seed to arrays."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gradharness.realsize import surfaces, values
from gradharness.realsize.flow import Flow
from gradharness.realsize.numbers import Array, Arrays, cast, coarsest, is_floating, like, signed
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.subject import Cotangents, Draw, Leaf, Role, Subject


@dataclass(frozen=True)
class Planted(Draw):
    """A draw with an edge in it."""

    before: Arrays = field(default_factory=dict)  # what the changed arrays were without it
    together: Arrays = field(default_factory=dict)  # a direction in which its ties stay tied


def generator(seed: int, *words: object) -> np.random.Generator:
    return np.random.default_rng([seed % 2**64, zlib.crc32(repr(words).encode())])


def own_dtype(subject: Subject) -> str:
    return coarsest(leaf.example for leaf in subject.moving).name


def cast_all(arrays: Arrays, dtype: str) -> Arrays:
    return {name: cast(x, dtype) if is_floating(x) else x for name, x in arrays.items()}


def cotangents_for(recipe: Recipe, seed: int) -> Cotangents:
    """They depend on a result's place and shape alone, so the truth gets the same ones."""

    def cotangent(place: int, result: Array) -> Array | None:
        if recipe.result not in (None, place):
            return None
        if recipe.cotangent == "ones":
            return np.ones(result.shape, result.dtype)
        dense = signed(generator(seed, "cotangent", place), result)
        dense *= 2
        if result.size == 1:  # so that a lost sign or factor cannot go unseen
            dense = np.full_like(dense, -3 if place % 2 == 0 else 1.5)
        if recipe.cotangent == "zero rows" and result.ndim:
            dense[::2] = 0
        if recipe.cotangent_layout == "expanded" and result.ndim:
            dense[1:] = dense[:1]
        return like(dense, result)

    return cotangent


class Drawer:
    def __init__(self, subject: Subject, seed: int, spaces: Mapping[str, str]) -> None:
        self._leaves, self.seed, self.own_dtype = subject.leaves, seed, own_dtype(subject)
        self.declared = dict(spaces)
        self.surfaces = {
            leaf.name: spaces.get(leaf.name) or surfaces.surface_of(leaf.example)
            for leaf in subject.leaves.values()
            if is_floating(leaf.example) and leaf.role is Role.ARGUMENT and leaf.example.size
        }
        self.flow = Flow({})  # that of the example, once it is known

    def draw(self, recipe: Recipe, dtype: str) -> Draw:
        arrays = {name: self._array(leaf, recipe) for name, leaf in self._leaves.items()}
        if dtype != self.own_dtype:
            arrays = cast_all(arrays, dtype)
        layouts = dict.fromkeys(recipe.targets if recipe.layout else (), recipe.layout)
        is_example = recipe.varied not in ("layouts", "integers") and not recipe.shapes
        cotangents = cotangents_for(recipe, self.seed)
        rest = cotangents, self.seed, layouts, recipe.cotangent_layout, is_example
        if not recipe.edge:
            return Draw(arrays, *rest)
        changed, together = self._plant(recipe, arrays)
        return Planted(arrays | changed, *rest, {name: arrays[name] for name in changed}, together)

    def _array(self, leaf: Leaf, recipe: Recipe) -> Array:
        example, surface = leaf.example, self.surfaces.get(leaf.name)
        array = values.resized(example, recipe.shapes.get(leaf.name, example.shape))
        if not array.size or leaf.role is Role.STATE:
            return array
        random = generator(self.seed, leaf.name)
        if not is_floating(array):
            return self._integers(leaf, array, recipe, random)
        if array.shape != example.shape:
            array = surfaces.onto(surface, array)
        is_weight = leaf.role is Role.WEIGHT
        if leaf.moves and recipe.values.startswith("random weights" if is_weight else "random"):
            if surface:
                array = surfaces.moved_on(surface, array, random)
            else:
                array = values.similar(array, example, random, is_weight)
        if recipe.layout == "expanded" and leaf.name in recipe.targets:
            array = np.broadcast_to(array[:1], array.shape)
        return array

    def _integers(
        self, leaf: Leaf, array: Array, recipe: Recipe, random: np.random.Generator
    ) -> Array:
        sizes = {
            pair
            for name, shape in recipe.shapes.items()
            for pair in zip(self._leaves[name].example.shape, shape, strict=True)
            if pair[0] != pair[1] and is_floating(self._leaves[name].example)
        }
        array = values.within_sizes(array, leaf.example, sorted(sizes))
        if recipe.integers == "example" or not array.ndim:
            return array
        is_ignoring = recipe.integers == "ignored" and array.dtype.kind == "i"
        labels = self.flow.ignored_labels.get(leaf.name, ()) if is_ignoring else ()
        return values.redrawn(array, random, sorted(labels))

    def _plant(self, recipe: Recipe, arrays: Arrays) -> tuple[Arrays, Arrays]:
        random = generator(self.seed, recipe.edge)
        if recipe.edge == "equal":
            first, second = recipe.targets
            row = (-1, ...) if arrays[first].ndim > 1 else (...,)
            new, together = np.array(arrays[first]), np.zeros(arrays[first].shape, np.float32)
            new[row], together[row] = arrays[second][row], signed(random, new[row]).real
            return {first: new}, {first: together, second: together}
        changed, ties = Arrays(), Arrays()
        for name in recipe.targets:
            new, tie = values.planted(recipe.edge, arrays[name], random)
            changed[name] = surfaces.onto(self.surfaces.get(name), new)
            ties |= {} if tie is None else {name: tie}
        return changed, ties
