"""The recipes of a check. Their number and sizes follow from the example, never from a clock."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations, islice

from gradharness.realsize import surfaces
from gradharness.realsize.dimensions import Dimension, Dimensions, other_sizes
from gradharness.realsize.drawing import Drawer
from gradharness.realsize.numbers import is_floating
from gradharness.realsize.recipe import Recipe, Shapes
from gradharness.realsize.subject import Leaf, Role, Subject
from gradharness.realsize.values import edges_for, resized

# Beyond the first count of numbers in the arguments, most recipes get about the second.
_LARGE, _COMPACT = 1 << 15, 1 << 13
_MOST_ARRAYS = 4  # that get edges, or a layout each
_MOST_RESULTS = 6
_NEAR = ("less", "more", "odd")


class Planner:
    def __init__(
        self,
        subject: Subject,
        drawer: Drawer,
        accepts: Callable[[Recipe], bool],
        fixed: Collection[str],
        is_recorded: bool,
    ) -> None:
        self._subject, self._drawer, self._accepts, self._fixed = subject, drawer, accepts, fixed
        self._arguments = [x for x in subject.leaves.values() if x.role is Role.ARGUMENT]
        self._values = "example" if "values" in fixed else "random"
        free = {
            leaf.name: min(
                leaf.free_axes,
                leaf.example.ndim - surfaces.fixed_axes(drawer.surfaces.get(leaf.name)),
            )
            for leaf in self._arguments
            if "sizes" not in fixed
        }
        self.dimensions = Dimensions(
            subject.leaves, free, self._takes, is_recorded, subject.stated_sizes
        )

    def _takes(self, shapes: Shapes) -> bool:
        return self._accepts(Recipe("sizes", shapes, self._values))

    @cached_property
    def compact(self) -> Shapes:
        """A compiler's work grows with the number of shapes, and not with their size."""
        is_kept = self._subject.is_compiled or not self._subject.can_shrink
        if is_kept or self.dimensions.count({}) <= _LARGE:
            return {}
        return self.dimensions.compact(_COMPACT)

    def smooth(self, shapes: Shapes) -> Iterator[Recipe]:
        """Those that every dtype gets, beside the example."""
        yield Recipe("cotangents", shapes, cotangent="ones")
        if "values" not in self._fixed:
            yield Recipe("values", shapes, "random weights")

    def cotangents(self, result_ranks: list[int]) -> Iterator[Recipe]:
        plain = Recipe("cotangents", self.compact)
        if any(result_ranks):
            yield replace(plain, cotangent="zero rows")
        for place in range(min(len(result_ranks), _MOST_RESULTS)) if result_ranks[1:] else ():
            yield replace(plain, result=place)
        for layout in self._layouts() if any(result_ranks) else ():
            yield replace(plain, varied="layouts", cotangent_layout=layout)

    def _layouts(self) -> Collection[str]:
        return () if "layouts" in self._fixed else self._subject.layouts

    def layouts(self) -> Iterator[Recipe]:
        """For all arrays at once; if the function rejects that, for each alone."""
        for layout in islice(self._layouts(), 1 if self._subject.is_compiled else None):
            leaves = [x for x in self._arguments if x.example.size > 1]
            if layout == "expanded":  # which changes their values
                leaves = [x for x in leaves if x.moves and "values" not in self._fixed]
                leaves = [x for x in leaves if not self._drawer.surfaces.get(x.name)]
            names = tuple(leaf.name for leaf in leaves)
            every = Recipe("layouts", self.compact, layout=layout, targets=names)
            if len(names) == 1 or (names and self._accepts(every)):
                yield every
            else:
                yield from (replace(every, targets=(name,)) for name in names[:_MOST_ARRAYS])

    def integers(self) -> Iterator[Recipe]:
        leaves = [x for x in self._arguments if not is_floating(x.example) and x.example.size > 1]
        if leaves and "integers" not in self._fixed:
            yield Recipe("integers", self.compact, integers="redrawn")
            if any(self._drawer.flow.ignored_labels.get(leaf.name) for leaf in leaves):
                yield Recipe("integers", self.compact, integers="ignored")

    def edges(self, only: Collection[str] | None = None) -> Iterator[Recipe]:
        if "values" in self._fixed:
            return
        plain, drawer = Recipe("values", self.compact), self._drawer
        arguments = [x for x in self._arguments if only is None or x.name in only]
        leaves = [x for x in arguments if x.moves and x.example.size][:_MOST_ARRAYS]
        for leaf in leaves:
            array = resized(leaf.example, self._shape(leaf))
            is_logits = leaf.name in drawer.flow.logits
            for edge in edges_for(array, drawer.surfaces.get(leaf.name), is_logits):
                yield replace(plain, edge=edge, targets=(leaf.name,))
        floating = [x for x in arguments if is_floating(x.example) and x.example.size]
        pairs = (pair for pair in combinations(floating, 2) if self._can_be_equal(*pair))
        for pair in islice(pairs, _MOST_ARRAYS - 1):
            names = tuple(leaf.name for leaf in sorted(pair, key=lambda leaf: not leaf.moves))
            yield replace(plain, edge="equal", targets=names)
            if all(leaf.moves and not drawer.surfaces.get(leaf.name) for leaf in pair):
                yield replace(plain, edge="zeros", targets=names)

    def _shape(self, leaf: Leaf) -> tuple[int, ...]:
        return self.compact.get(leaf.name, leaf.example.shape)

    def _can_be_equal(self, first: Leaf, second: Leaf) -> bool:
        kinds = [
            (self._shape(x), x.example.dtype.kind == "c", self._drawer.surfaces.get(x.name))
            for x in (first, second)
        ]
        is_by_rows = first.example.ndim > surfaces.fixed_axes(kinds[0][2]) or not kinds[0][2]
        return kinds[0] == kinds[1] and (first.moves or second.moves) and is_by_rows

    def sizes(self) -> Iterator[Recipe]:
        seen: list[Shapes] = [{}]
        for shapes in islice(self._shapes(), 1 if self._subject.is_compiled else None):
            if shapes not in seen:
                seen.append(shapes)
                yield Recipe("sizes", shapes, self._values)

    @cached_property
    def _partings(self) -> tuple[list[Dimension], list[Shapes]]:
        """The dimensions that can move, and shapes in which equal sizes have gone apart."""
        dimensions, compact = self.dimensions, self.compact
        free: list[Dimension] = []
        apart: list[Shapes] = []
        for whole in dimensions.all:
            larger = dimensions.size_in(compact, whole) + 1
            parts = dimensions.parts(whole, compact)
            if self._takes(dimensions.resized(compact, whole, larger)):
                free.append(whole)
                apart += [dimensions.resized(compact, part, larger) for part in parts[:3]]
            elif parts:  # the rest is tied to a weight
                free += parts
            elif any(
                self._takes(dimensions.resized(compact, whole, x))
                for x in {2, larger + 1} - {larger - 1}
            ):
                free.append(whole)  # it takes even sizes, or none beyond the example's
        return free, apart

    @property
    def free(self) -> list[Dimension]:
        return self._partings[0]

    def _shapes(self) -> Iterator[Shapes]:
        dimensions, compact, (free, apart) = self.dimensions, self.compact, self._partings
        sizes = {each: other_sizes(each.size, self._subject.can_shrink) for each in free}
        for kind in _NEAR:
            yield from self._near({each: own[kind] for each, own in sizes.items() if kind in own})
        yield from apart
        for kind in ("two", "one"):
            for each in (each for each in free if kind in sizes[each]):
                yield dimensions.resized(compact, each, sizes[each][kind])

    def _near(self, sizes: dict[Dimension, int]) -> Iterator[Shapes]:
        """In one call where that is small enough, since each new shape may have to be compiled."""
        joint: Shapes = {}
        for dimension, size in sizes.items():
            if self.compact:
                yield self.dimensions.resized(self.compact, dimension, size)
            elif self._takes(wider := self.dimensions.resized(joint, dimension, size)):
                joint = wider
        if joint:
            yield joint
