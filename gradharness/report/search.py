"""The words by which the front page's search finds an op."""

import re

from gradharness.results.findings import is_fault
from gradharness.results.model import Cell, ImplementationNote, OpNote
from gradharness.vocabulary import OUTCOMES

_ALIAS = re.compile(r"^import ([\w.]+) as (\w+)$", re.MULTILINE)
_DOTTED_NAME = re.compile(r"\b[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")


def search_words(op: str, note: OpNote | None, notes: list[ImplementationNote]) -> dict[str, str]:
    """Any part of a name matches, and in prose the start of a word."""
    names = [op, *([note.family, *note.aliases] if note else [])]
    prose = [note.summary] if note else []
    for each in notes:
        if each.kind == "idiom":
            prose += [each.impl, each.why, "trap"]
        elif each.kind != "safe":
            names += _names_in_code(each)
    words = re.findall(r"\w+", " ".join(prose).lower())
    return {
        "names": " ".join(dict.fromkeys(name.lower() for name in names)),
        "prose": " ".join(dict.fromkeys(words)),
    }


def _names_in_code(note: ImplementationNote) -> list[str]:
    """As they are written, such as `jnp.sinc`, and in full, such as `jax.numpy.sinc`."""
    modules = {alias: module for module, alias in _ALIAS.findall(note.preamble)}
    written = _DOTTED_NAME.findall(note.source)
    parts = (name.partition(".") for name in written)
    return written + [f"{modules[head]}.{rest}" for head, _, rest in parts if head in modules]


def outcome_words(cells: list[Cell]) -> str:
    """The outcomes that occur, and `nan` or `inf` if a fault's witness got one."""
    words = [word for word in OUTCOMES if any(cell.counts.get(word) for cell in cells)]
    answers = " ".join(str(f.got) for cell in cells for f in cell.findings if is_fault(f.outcome))
    return " ".join([*words, *(word for word in ("nan", "inf") if word in answers)])
