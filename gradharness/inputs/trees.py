"""Finding and replacing the arrays in nested arguments and results, by the user's names."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

_DEEPEST = 24  # objects may refer to each other in a circle


class Opened(NamedTuple):
    children: Mapping[str, Any]  # by what follows the parent's name: `[0]`, `['w']` or `.loc`
    rebuild: Callable[[list[Any]], Any]
    is_rigid: bool = False  # it may keep its arrays' shapes elsewhere too, as a distribution does


class Place(NamedTuple):
    name: str
    is_rigid: bool = False
    parents: tuple[Any, ...] = ()


def open_plain(thing: Any) -> Opened | None:
    """Python's own containers, dataclasses, and any other object by its attributes."""
    if isinstance(thing, tuple) and hasattr(thing, "_fields"):
        fields = {f".{name}": x for name, x in zip(thing._fields, thing, strict=True)}
        return Opened(fields, lambda parts: type(thing)(*parts))
    if isinstance(thing, tuple | list):
        return Opened({f"[{k}]": x for k, x in enumerate(thing)}, type(thing))
    if isinstance(thing, dict):
        return Opened({f"[{k!r}]": x for k, x in thing.items()}, lambda x: _with_items(thing, x))
    if isinstance(thing, type | ModuleType):
        return None
    if is_dataclass := dataclasses.is_dataclass(thing):
        names = [field.name for field in dataclasses.fields(thing) if hasattr(thing, field.name)]
    elif hasattr(thing, "__dict__") and not callable(thing):
        names = list(vars(thing))
    else:
        return None
    return Opened(
        {f".{name}": getattr(thing, name) for name in names},
        lambda parts: _with_attributes(thing, dict(zip(names, parts, strict=True))),
        is_rigid=not is_dataclass,
    )


def _with_items(thing: dict[Any, Any], values: list[Any]) -> Any:
    new = copy.copy(thing)
    for key, value in zip(thing, values, strict=True):
        new[key] = value
    return new


def _with_attributes(thing: Any, values: dict[str, Any]) -> Any:
    new = copy.copy(thing)
    for name, value in values.items():
        object.__setattr__(new, name, value)  # it may be frozen
    return new


@dataclasses.dataclass(frozen=True)
class Trees:
    is_array: Callable[[Any], bool]
    open: Callable[[Any], Opened | None] = open_plain
    copies: Callable[[Any], bool] = lambda thing: False  # whether a call may change it

    def mapped(self, thing: Any, place: Place, change: Callable[[Place, Any], Any]) -> Any:
        """What holds no changed array is not copied."""
        if self.is_array(thing):
            return change(place, thing)
        if len(place.parents) > _DEEPEST or any(thing is parent for parent in place.parents):
            return thing
        if not (opened := self.open(thing)):
            return thing
        is_rigid, parents = place.is_rigid or opened.is_rigid, (*place.parents, thing)
        parts = [
            self.mapped(child, Place(place.name + key, is_rigid, parents), change)
            for key, child in opened.children.items()
        ]
        is_same = all(x is y for x, y in zip(parts, opened.children.values(), strict=True))
        return thing if is_same and not self.copies(thing) else opened.rebuild(parts)

    def arrays(self, thing: Any, name: str) -> list[tuple[Place, Any]]:
        found = []

        def note(place: Place, array: Any) -> Any:
            found.append((place, array))
            return array

        dataclasses.replace(self, copies=lambda thing: False).mapped(thing, Place(name), note)
        return found

    def filled(self, thing: Any, name: str, arrays: Mapping[str, Any]) -> Any:
        return self.mapped(thing, Place(name), lambda place, old: arrays.get(place.name, old))
