"""The names under which an op or a trap is found. assets/search.js holds a query against them."""

import re
from collections.abc import Iterable, Iterator

from gradharness import plugins
from gradharness.dropin.table import paths_of
from gradharness.results.model import ImplementationNote, OpNote

_ALIAS = re.compile(r"^import ([\w.]+) as (\w+)$", re.MULTILINE)
_DOTTED_NAME = re.compile(r"\b[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")
_CALL = re.compile(r"\.([A-Za-z_]\w*)\(")
_FEWEST_INITIALS = 3


def search_words(op: str, note: OpNote | None, notes: list[ImplementationNote]) -> dict[str, str]:
    """Its `names` in full, their last parts as `keys`, what its code `calls`, and its `prose`."""
    names = [op, *(note.aliases if note else [])]
    prose = [note.summary] if note else []
    if note is None or note.value:  # a function that was checked without a spec is only itself
        names += [path for framework in plugins.names() for path in paths_of(op, framework)]
    traps = [each for each in notes if each.kind == "idiom"]
    for each in notes:
        if each.kind == "native":
            names += _names_in_code(each)
        elif each.kind == "user":
            names.append(each.impl)
    prose += [word for trap in traps for word in (trap.impl, trap.why, "trap")]
    last_parts = [name.rpartition(".")[2] for name in names]
    keys = [*last_parts, *(short for name in last_parts for short in _abbreviations(name))]
    return {
        "names": _listed([*names, *keys, note.family if note else ""]),
        "keys": _listed(keys),
        "calls": _listed(name for each in notes if _is_by_hand(each) for name in calls_in(each)),
        "prose": words_in(" ".join(prose)),
    }


def _is_by_hand(note: ImplementationNote) -> bool:
    """A trap, or a native op that a helper of its table calls."""
    return note.kind == "idiom" or (note.kind == "native" and note.source.isidentifier())


def calls_in(note: ImplementationNote) -> list[str]:
    """The framework's functions and methods, by the last part of their names."""
    return [squashed(name) for name in _CALL.findall(f"{note.preamble}\n{note.source}")]


def words_in(text: str) -> str:
    return " ".join(dict.fromkeys(re.findall(r"\w+", text.lower())))


def squashed(name: str) -> str:
    """So that a function, its class and its spelling in prose are one name."""
    return re.sub(r"[_-]", "", name.lower())


def _listed(names: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(squashed(name) for name in names if name))


def _abbreviations(name: str) -> Iterator[str]:
    """A long name is often written with its first words, or all, as initials."""
    words = [word for word in name.split("_") if word]
    for count in range(_FEWEST_INITIALS, len(words) + 1):
        yield "".join([*(word[0] for word in words[:count]), *words[count:]])


def _names_in_code(note: ImplementationNote) -> list[str]:
    """As they are written, after an alias of their module, and in full."""
    modules = {alias: module for module, alias in _ALIAS.findall(note.preamble)}
    written = _DOTTED_NAME.findall(note.source)
    parts = (name.partition(".") for name in written)
    return written + [f"{modules[head]}.{rest}" for head, _, rest in parts if head in modules]
