"""A recipe says how one call differs from the example. With a seed, it gives the same arrays."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from gradharness.realsize.values import EDGES

Shape = tuple[int, ...]
Shapes = Mapping[str, Shape]

_COTANGENTS = {"dense": "", "ones": "of ones", "zero rows": "with rows of zeros"}


@dataclass(frozen=True)
class Recipe:
    varied: str = "example"  # or `cotangents`, or one of the names that `fixed` takes
    shapes: Shapes = field(default_factory=dict)  # of the leaves that have another
    values: str = "example"  # or `random`, or `random weights` for those too
    edge: str = ""  # a key of `EDGES`, or `equal` for equal rows in two arrays
    integers: str = "example"  # or `redrawn`, or `ignored`
    layout: str = ""
    targets: tuple[str, ...] = ()  # the leaves that have the edge or the layout
    cotangent: str = "dense"
    cotangent_layout: str = "contiguous"
    result: int | None = None  # the only one that has a cotangent

    @property
    def is_example(self) -> bool:
        """Or its first rows."""
        return self.varied == "example"

    @property
    def is_smooth(self) -> bool:
        """Whether it plants no kink."""
        return self.edge in ("", "gap", "range") and self.layout != "expanded"

    @property
    def keeps_numbers(self) -> bool:
        """Whether its arrays and cotangents are the example's at its shapes, in whatever layout."""
        plain = replace(
            self, varied="example", layout="", targets=(), cotangent_layout="contiguous"
        )
        is_expanded = "expanded" in (self.layout, self.cotangent_layout)
        return plain == Recipe(shapes=self.shapes) and not is_expanded

    def stored(self) -> dict[str, Any]:
        """Without the defaults."""
        usual = asdict(Recipe())
        fields = {name: x for name, x in asdict(self).items() if x != usual[name]}
        shapes = {name: list(shape) for name, shape in self.shapes.items()}
        lists = {"shapes": shapes, "targets": list(self.targets)}
        return {"varied": self.varied} | fields | {k: x for k, x in lists.items() if x}

    def in_words(self, shapes: Shapes, results: list[str]) -> str:
        """Such as `with x of shape (2, 3), with x transposed`. `shapes` are those to be named."""
        sizes = ", ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
        targets = " and ".join(self.targets)
        parts = [f"with {sizes}" if sizes else ""]
        if self.varied in ("example", "cotangents") and not self.shapes:
            parts.insert(0, "at the example")
        if self.edge:
            parts.append(f"with {EDGES.get(self.edge, 'equal rows')} in {targets}")
        elif self.varied == "values" and self.values != "example":
            parts.append("at random values")
        if self.integers != "example":
            parts.append(
                "with some labels ignored"
                if self.integers == "ignored"
                else "with repeated indices"
            )
        if self.layout:
            parts.append(f"with {targets} {self.layout}")
        if self.cotangent != "dense":
            parts.append(f"under a cotangent {_COTANGENTS[self.cotangent]}")
        if self.cotangent_layout != "contiguous":
            parts.append(f"under a cotangent that is {self.cotangent_layout}")
        if self.result is not None:
            parts.append(f"under a cotangent for {results[self.result]} alone")
        return ", ".join(filter(None, parts))
