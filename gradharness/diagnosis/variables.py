"""The names that the user's running code has for its arrays."""

import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from types import FrameType
from typing import Any

from gradharness.record.sites import is_installed, is_users

_MOST_MEMBERS = 64
_BATCHES = ("batch", "inputs")  # what a trainer calls the only variable of its own that matters


def variable_names(is_array: Callable[[Any], bool]) -> dict[int, str]:
    """By their ids, such as `x` or `batch['labels']`. The innermost frame's name wins."""
    found: dict[int, str] = {}
    frame: FrameType | None = sys._getframe()
    while frame:
        if is_users(file := frame.f_code.co_filename):
            is_library = is_installed(file)
            scope = {**({} if is_library else frame.f_globals), **frame.f_locals}
            for name, thing in scope.items():
                if name in _BATCHES if is_library else not name.startswith("_"):
                    for text, part in _parts(name, thing):
                        if is_array(part) and (id(part) not in found or text == name != "self"):
                            found[id(part)] = min(found.get(id(part), text), text, key=_is_a_member)
        frame = frame.f_back
    return found


def _is_a_member(text: str) -> bool:
    return not text.isidentifier()


def _parts(name: str, thing: Any) -> Iterator[tuple[str, Any]]:
    yield name, thing
    kind = type(thing)  # `isinstance` would wake a lazy proxy
    if issubclass(kind, dict) or (name in _BATCHES and issubclass(kind, Mapping)):
        yield from ((f"{name}[{k!r}]", x) for k, x in islice(thing.items(), _MOST_MEMBERS))
    elif kind in (list, tuple):
        yield from ((f"{name}[{k}]", x) for k, x in enumerate(thing[:_MOST_MEMBERS]))
    elif name == "self":
        yield from ((f"self.{k}", x) for k, x in getattr(thing, "__dict__", {}).items())
