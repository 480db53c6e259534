"""JSON for a page's script, with each repeated value stored once. `unpack` in ui.js undoes it."""

import json
from typing import Any

from markupsafe import Markup


def pack(value: Any) -> Markup:
    """A table whose last entry is the value.

    An entry is a plain value, or a list of earlier entries' places. A list that starts with a
    negative number -1 - k is an object, with the keys of entry k.
    """
    places: dict[Any, int] = {}
    entries: list[Any] = []

    def place(item: Any) -> int:
        if isinstance(item, dict):
            item = (-1 - place(list(item)), *map(place, item.values()))
        elif isinstance(item, list | tuple):
            item = tuple(map(place, item))
        # The type keeps True apart from 1.
        found = places.setdefault((type(item), item), len(entries))
        if found == len(entries):
            entries.append(item)
        return found

    place(value)
    text = json.dumps(entries, separators=(",", ":"), allow_nan=False)
    # Inside a script element, only `<` can begin markup.
    return Markup(text.replace("<", "\\u003c"))
