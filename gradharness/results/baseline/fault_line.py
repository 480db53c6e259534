"""A fault as a line: SITE REGIONS [at INPUTS] [with PARAMS] in SIZES [under TERMS] [if VERSIONS].

It is read as an entry for each of its cells and outcomes. The witness belongs to the first.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gradharness.errors import UsageError, choose
from gradharness.floats import FORMATS
from gradharness.results.baseline.footprint_words import PATTERN, read_footprint, write_footprint
from gradharness.results.baseline.line import (
    FAULTY_OUTCOMES,
    read_clauses,
    read_versions,
    read_witness,
    write_ending,
    write_witness,
)
from gradharness.results.baseline.model import NO_WITNESS, Entry
from gradharness.results.baseline.regions import read_regions
from gradharness.results.model import CellKey, grouped
from gradharness.results.worsening import Footprint
from gradharness.vocabulary import DEVICES, MODES

_SIZE = re.compile(rf"([a-z0-9,]+) ([a-z, ]+?) {PATTERN}")
_EXAMPLE = "wrong float32 reverse,forward 90+30/6.5 x=0.1..4; nonfinite float16 value 3+- x=2"
_MOST_SIGN_PAIRS = 12  # in one place, which stands for two to that power


def is_fault_line(words: Sequence[str]) -> bool:
    """A single finding's line starts with a whole cell."""
    return words[0].removesuffix("-compiled").rpartition("-")[2] in DEVICES


def write_fault(entries: Sequence[Entry]) -> str:
    """Of entries that share a line, the one with the witness first."""
    first = entries[0]
    site = "-".join(first.cell[:4]) + ("-compiled" if first.cell.compiled else "")
    parts = [site, first.region, *write_witness(first), "in", "; ".join(_write_sizes(entries))]
    parts += ["under", first.terms] if first.terms else []
    return " ".join(parts) + write_ending(first)


def _write_sizes(entries: Sequence[Entry]) -> Iterator[str]:
    for outcome, alike in grouped(entries, lambda entry: entry.outcome).items():
        equal = grouped(alike, lambda entry: (entry.cell.dtype, _write_size(entry)))
        dtypes: dict[str, list[str]] = {}
        for (dtype, size), own in equal.items():
            modes = ",".join(entry.cell.mode for entry in own)
            dtypes.setdefault(f"{modes} {size}", []).append(dtype)
        yield f"{outcome} " + "; ".join(f"{','.join(own)} {rest}" for rest, own in dtypes.items())


def _write_size(entry: Entry) -> str:
    assert entry.footprint
    return write_footprint(entry.footprint, read_regions(entry.region))


def read_fault(words: Sequence[str], reason: str, comments: tuple[str, ...]) -> list[Entry]:
    keywords = ("at", "with", "in", "under", "if")
    if len(words) < 2 or words[1] in keywords:
        raise UsageError("a fault needs its regions, as in 'abs-jax-native-cpu +-tiny in ...'")
    *names, device = words[0].removesuffix("-compiled").split("-")
    if len(names) < 3 or not all(names[:2]):
        raise UsageError(f"{words[0][:80]!r} is no implementation: write OP-BACKEND-IMPL-DEVICE")
    if any(place.count("+-") > _MOST_SIGN_PAIRS for place in words[1].split("|")):
        raise UsageError(f"a region has more than the limit of {_MOST_SIGN_PAIRS} '+-'")
    (op, backend, *impl), clauses = names, read_clauses(words[2:], keywords)
    site, compiled = (op, backend, "-".join(impl), device), words[0].endswith("-compiled")
    versions = read_versions(clauses["if"], backend) if "if" in clauses else ""
    if " " in (terms := clauses.get("under", "")):
        raise UsageError(f"cannot read {terms[:40]!r}; a reason starts with ' # '")
    first, *others = (
        Entry(CellKey(*site, dtype, mode, compiled), outcome, words[1], NO_WITNESS, footprint=own)
        for outcome, dtype, mode, own in _read_sizes(clauses.get("in", ""), read_regions(words[1]))
    )
    first = replace(first, witness=read_witness(clauses, first.cell.dtype), comments=comments)
    return [replace(e, versions=versions, terms=terms, reason=reason) for e in (first, *others)]


def _read_sizes(text: str, regions: Sequence[str]) -> Iterator[tuple[str, str, str, Footprint]]:
    outcome = ""
    for part in map(str.strip, text.split(";")):
        word, _, rest = part.partition(" ")
        if word and (not outcome or not re.search("[0-9]", word)):
            outcome, part = choose("outcome", word, FAULTY_OUTCOMES), rest
        if not (found := _SIZE.fullmatch(part)):
            raise UsageError(
                f"cannot read {part[:40]!r}: write 'in {_EXAMPLE}', and start a reason with ' # '"
            )
        dtypes, modes, points, depth, where = found.groups()
        footprint = read_footprint(points, depth, where, regions)
        for dtype, mode in itertools.product(dtypes.split(","), modes.split(",")):
            yield (
                outcome,
                choose("dtype", dtype, FORMATS),
                choose("mode", mode.strip(), MODES),
                footprint,
            )
