"""The smallest sizes that still show a fault."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gradharness.realsize.flaws import Examined, Flaw
from gradharness.realsize.plan import Planner
from gradharness.realsize.recipe import Recipe

_MOST_TRIES = 10


@dataclass
class Sighting:
    """The flaws that one recipe was the first to show."""

    recipe: Recipe
    examined: Examined
    flaws: list[Flaw]


def shrunk(
    sighting: Sighting,
    faults: list[Flaw],
    planner: Planner,
    examine: Callable[[Recipe], tuple[Recipe, Examined]],
) -> Sighting:
    """Each dimension in turn, as far as all of the faults stay."""
    dimensions, keys, tries = planner.dimensions, {flaw.key for flaw in faults}, _MOST_TRIES
    least = 2 if sighting.recipe.edge else 1  # one entry is an edge of its own
    for dimension in planner.free:
        size = dimensions.size_in(sighting.recipe.shapes, dimension)
        sizes = {least, 2, 3, size // 4 | 1, size // 2 | 1}
        for smaller in sorted(x for x in sizes if least <= x < size)[:tries]:
            tries -= 1
            shapes = dimensions.resized(sighting.recipe.shapes, dimension, smaller)
            recipe, examined = examine(replace(sighting.recipe, shapes=shapes))
            if keys <= {flaw.key for flaw in examined.flaws}:
                sighting = Sighting(recipe, examined, [x for x in examined.flaws if x.key in keys])
                break
    return sighting
