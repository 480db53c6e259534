"""One finding as a line: CELL OUTCOME REGION [at INPUTS] [with PARAMS] [if VERSIONS]."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gradharness.errors import UsageError, choose
from gradharness.floats import FORMATS, Format
from gradharness.results.baseline.model import Entry
from gradharness.results.model import CellKey, Input, Witness
from gradharness.results.numbers import bracketed, nested, parse_array
from gradharness.vocabulary import DEVICES, MODES, OUTCOMES, allows

_NO_REGION = "-"
FAULTY_OUTCOMES = tuple(word for word in OUTCOMES if not allows("strict", word))
_KEYWORDS = ("at", "with", "if")
_ASSIGNMENT = re.compile(r"(\w+) ?= ?(\[[^=]*\]|[^ \[\]]+)(?: |$)")
_EXAMPLE = "abs-jax-native-cpu-float32-reverse wrong +tiny at x=1e-30"


def write_entry(entry: Entry) -> str:
    parts = [entry.cell.id, entry.outcome, entry.region or _NO_REGION, *write_witness(entry)]
    return " ".join(parts) + write_ending(entry)


def write_witness(entry: Entry) -> list[str]:
    words = []
    if inputs := entry.witness.inputs:
        words += ["at", *_write_assignments(inputs, FORMATS[entry.cell.dtype])]
    if params := entry.witness.params:
        words += ["with", *_write_assignments(params, FORMATS["float64"])]
    return words


def write_ending(entry: Entry) -> str:
    """What the user added."""
    versions = f" if {entry.cell.backend}{entry.versions}" if entry.versions else ""
    return versions + (f"  # {entry.reason}" if entry.reason else "")


def read_entry(words: list[str], reason: str, comments: tuple[str, ...]) -> Entry:
    if len(words) < 3 or words[2] in _KEYWORDS:
        raise UsageError(f"an entry needs a cell, an outcome and a region, as in {_EXAMPLE!r}")
    cell = _read_cell(words[0])
    outcome = choose("outcome", words[1], FAULTY_OUTCOMES)
    clauses = read_clauses(words[3:], _KEYWORDS)
    witness = read_witness(clauses, cell.dtype)
    versions = read_versions(clauses["if"], cell.backend) if "if" in clauses else ""
    region = "" if words[2] == _NO_REGION else words[2]
    return Entry(cell, outcome, region, witness, versions, reason, comments)


def read_clauses(words: Sequence[str], keywords: Sequence[str]) -> dict[str, str]:
    """The text after each keyword."""
    stray, *pieces = re.split(f" ({'|'.join(keywords)}) ", " " + " ".join(words))
    if stray.strip():
        raise UsageError(f"cannot read {stray.strip()[:40]!r}; a reason starts with ' # '")
    clauses = dict(zip(pieces[::2], pieces[1::2], strict=True))
    if 2 * len(clauses) != len(pieces):
        listed = ", ".join(map(repr, keywords))
        raise UsageError(f"{listed} may each appear once; a reason starts with ' # '")
    return clauses


def read_witness(clauses: Mapping[str, str], dtype: str) -> Witness:
    params = {}
    for name, value in _read_assignments(clauses.get("with", ""), FORMATS["float64"]).items():
        if not isinstance(value, str):
            raise UsageError(f"the parameter {name} takes one number")
        params[name] = value
    return Witness(_read_assignments(clauses.get("at", ""), FORMATS[dtype]), params)


def _read_cell(text: str) -> CellKey:
    parts = text.removesuffix("-compiled").split("-")
    if len(parts) < 6 or not all(parts[:2]):
        raise UsageError(f"{text[:80]!r} is not a cell: write OP-BACKEND-IMPL-DEVICE-DTYPE-MODE")
    op, backend, *impl, device, dtype, mode = parts
    return CellKey(
        op,
        backend,
        "-".join(impl),
        choose("device", device, DEVICES),
        choose("dtype", dtype, FORMATS),
        choose("mode", mode, MODES),
        text.endswith("-compiled"),
    )


def _read_assignments(text: str, number_format: Format) -> dict[str, Input]:
    values: dict[str, Input] = {}
    position = 0
    while position < len(text):
        found = _ASSIGNMENT.match(text, position)
        if not found:
            raise UsageError(
                f"cannot read {text[position:][:40]!r}: write x=0.5, v=[3,4,0] or A=[[1,2],[2,4]], "
                "and start a reason with ' # '"
            )
        name, numbers = found.groups()
        if name in values:
            raise UsageError(f"{name} is given twice")
        if "," in numbers and not numbers.startswith("["):
            raise UsageError(f"{numbers[:40]!r} is not a number: the decimal mark is a point")
        array = parse_array(numbers, number_format)
        if np.isnan(array).any():
            raise UsageError("NaN cannot be a witness, since NaN inputs are not judged")
        values[name] = nested(array.tolist(), repr)
        position = found.end()
    return values


def _write_assignments(values: Mapping[str, Input], number_format: Format) -> list[str]:
    def write(text: str) -> str:
        short = number_format.short(float(text))
        return short if number_format.parse(short) == float(text) else text

    return [f"{name}={bracketed(x, write, '[,]')}" for name, x in values.items()]


def read_versions(text: str, backend: str) -> str:
    specifier = text.replace(" ", "").removeprefix(backend)
    try:
        # `===` compares text and takes any, so a slip in it would match nothing, silently.
        if "===" not in specifier and len(SpecifierSet(specifier)):
            return specifier
    except InvalidSpecifier:
        pass
    raise UsageError(f"cannot read the versions {text[:40]!r}: write 'if {backend}>=1.2,<2'")
