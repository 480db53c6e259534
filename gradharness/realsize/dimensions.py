"""Which axes of the example share a size, and which other sizes the function takes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations, islice
from math import prod
from typing import NamedTuple

from gradharness.realsize.recipe import Shape, Shapes
from gradharness.realsize.subject import Leaf, Role

_MOST_DIMENSIONS = 6
_MOST_PARTINGS = 14  # the subsets of one dimension's axes that are tried
_LEAST_COMPACT = 4


class Axis(NamedTuple):
    leaf: str
    number: int


class Dimension(NamedTuple):
    """Axes that move together."""

    size: int
    axes: tuple[Axis, ...]


class Dimensions:
    def __init__(
        self,
        leaves: Mapping[str, Leaf],
        free_axes: Mapping[str, int],
        accepts: Callable[[Shapes], bool],
        is_recorded: bool,
        stated_sizes: Collection[int],
    ) -> None:
        """A kernel that is not recorded checks no bounds.

        So its equal sizes are never parted, and one that a weight has or an argument states stays.
        """
        owned = (leaf for leaf in leaves.values() if leaf.role is not Role.ARGUMENT)
        self._owned_sizes = {size for leaf in owned for size in leaf.example.shape}
        self._pinned = set() if is_recorded else {*self._owned_sizes, *stated_sizes}
        self._leaves, self._accepts, self._is_recorded = leaves, accepts, is_recorded
        self._free = [Axis(name, k) for name, count in free_axes.items() for k in range(count)]
        ranks = {axis.leaf: leaves[axis.leaf].example.ndim for axis in self._free}
        self._main = max(ranks, key=ranks.__getitem__, default="")  # the first of the highest rank
        self.all = list(islice(self._by_size(), _MOST_DIMENSIONS))

    def _size(self, axis: Axis) -> int:
        return int(self._leaves[axis.leaf].example.shape[axis.number])

    def _by_size(self) -> Iterator[Dimension]:
        main, seen = self._main, set()
        for axis in sorted(self._free, key=lambda axis: (axis.leaf != main, axis.number)):
            size = self._size(axis)
            alike = tuple(other for other in self._free if self._size(other) == size)
            if size == 1:
                # Only the main array's is a dimension. Another's is there to be broadcast.
                if axis.leaf == main and axis.number < self._leaves[main].example.ndim - 1:
                    yield Dimension(1, tuple(x for x in alike if x.number == axis.number))
            elif size and size not in seen and size not in self._pinned:
                yield Dimension(size, alike)
            seen.add(size)

    def resized(self, shapes: Shapes, dimension: Dimension, size: int) -> dict[str, Shape]:
        changed = dict(shapes)
        for name, index in dimension.axes:
            shape = list(changed.get(name, self._leaves[name].example.shape))
            shape[index] = size
            changed[name] = tuple(shape)
        return {name: x for name, x in changed.items() if x != self._leaves[name].example.shape}

    def of_main_array(self, shapes: Shapes) -> Shapes:
        """Without the changes that the main array has no part in, or that leave a weight behind."""
        if self._main not in shapes:
            return {}
        own = set(zip(self._leaves[self._main].example.shape, shapes[self._main], strict=True))
        own = {(old, new) for old, new in own if old not in self._owned_sizes}
        kept = {}
        for name, shape in shapes.items():
            pairs = zip(self._leaves[name].example.shape, shape, strict=True)
            kept[name] = tuple(new if (old, new) in own else old for old, new in pairs)
        return {name: x for name, x in kept.items() if x != self._leaves[name].example.shape}

    def size_in(self, shapes: Shapes, dimension: Dimension) -> int:
        name, index = dimension.axes[0]
        return shapes[name][index] if name in shapes else dimension.size

    def count(self, shapes: Shapes) -> int:
        """Of the numbers in the arrays that can be resized."""
        names = {axis.leaf for axis in self._free}
        return sum(prod(shapes.get(name, self._leaves[name].example.shape)) for name in names)

    def compact(self, most: int) -> Shapes:
        """With the leading dimensions halved until there are few enough numbers, if they can be."""
        shapes: Shapes = {}
        for dimension in self.all:
            size = dimension.size
            while size >= 2 * _LEAST_COMPACT and (
                self.count(self.resized(shapes, dimension, size)) > most
            ):
                size //= 2
            if size < dimension.size and self._accepts(
                smaller := self.resized(shapes, dimension, size)
            ):
                shapes = smaller
        return shapes

    def parts(self, dimension: Dimension, shapes: Shapes) -> list[Dimension]:
        """The sets of its axes that the function lets move without the rest.

        They are tried one larger, never at 1, where an array would be broadcast against the rest.
        """
        axes, found = dimension.axes, []
        subsets: Iterator[Sequence[Axis]] = (
            subset for count in range(1, len(axes)) for subset in combinations(axes, count)
        )
        if dimension.size == 1:
            subsets = iter([axes[:1]] if len(axes) > 1 else [])
        used: set[Axis] = set()
        size = self.size_in(shapes, dimension) + 1
        for subset in islice(subsets, _MOST_PARTINGS if self._is_recorded else 0):
            part = Dimension(dimension.size, tuple(subset))
            if used.isdisjoint(subset) and self._accepts(self.resized(shapes, part, size)):
                found.append(part)
                used.update(subset)
        return found


def other_sizes(size: int, can_shrink: bool) -> dict[str, int]:
    """By kind. The odd one is no neighbour of a multiple of a block, as the others often are."""
    odd = (size * 5 // 8 if can_shrink and size > 8 else size + 2) | 1
    sizes = {"less": size - 1, "more": size + 1, "odd": odd, "two": 2, "one": 1}
    found: dict[int, str] = {}
    for kind, other in sizes.items():
        is_degenerate = other < 3 and kind in ("less", "more")
        if other > (0 if can_shrink else size) and other != size and not is_degenerate:
            found.setdefault(other, kind)
    return {kind: other for other, kind in found.items()}
