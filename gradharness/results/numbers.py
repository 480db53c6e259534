"""Floats as results files write them: strings that `float()` reads back exactly."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from gradharness.errors import UsageError
from gradharness.floats import Floats, Format
from gradharness.results.model import Input, Numbers

_MOST_AXES = 16


def to_numbers(values: Floats) -> Numbers:
    """One number stands alone; several make a flat list."""
    texts: list[str] = [repr(x) for x in np.ravel(values).tolist()]
    return texts[0] if len(texts) == 1 else texts


def from_numbers(numbers: Numbers | Input) -> list[float]:
    """Flattened."""
    if isinstance(numbers, str):
        return [float(numbers)]
    if not all(isinstance(x, str) for x in np.array(numbers, object).flat):
        raise ValueError("numbers must be written as strings, in rows of one length")
    return list(to_array(numbers).ravel().tolist())


def to_array(numbers: Numbers | Input) -> Floats:
    return np.array(numbers, np.float64)


def to_inputs(args: Mapping[str, Floats]) -> dict[str, Input]:
    return {name: nested(value.tolist(), repr) for name, value in args.items()}


def nested(numbers: Any, convert: Callable[[Any], Any]) -> Any:
    """A number, or lists of them to any depth, with each converted."""
    return [nested(x, convert) for x in numbers] if isinstance(numbers, list) else convert(numbers)


def bracketed(numbers: Any, show: Callable[[Any], str], marks: str = "(, )") -> str:
    """The same as text. `marks` holds the opening bracket, the separator and the closing one."""
    if not isinstance(numbers, list):
        return show(numbers)
    return marks[0] + marks[1:-1].join(bracketed(x, show, marks) for x in numbers) + marks[-1]


def parse_array(text: str, fmt: Format) -> Floats:
    """As people type it: `-1`, `3,4,0` or `[[1,2],[2,4]]`, with round or square brackets."""
    inner = re.sub(r"^\[(.*?),?\s*\]$", r"\1", text.replace("(", "[").replace(")", "]").strip())
    if re.match(r"\s*\[\s*\[", inner):
        return _parse_blocks(inner, fmt)
    is_matrix = inner.lstrip().startswith("[") or ";" in inner
    rows = re.split(r"\]\s*,?\s*\[|;", inner.strip().removeprefix("[").removesuffix("]"))
    entries = [[fmt.parse(entry) for entry in row.split(",")] for row in rows]
    if len(lengths := sorted({len(row) for row in entries})) > 1:
        raise UsageError(f"{text[:60]!r} has rows of {lengths[0]} and of {lengths[-1]} numbers")
    if is_matrix:
        return np.array(entries)
    return np.array(entries[0] if "," in text or inner != text.strip() else entries[0][0])


def _parse_blocks(inner: str, fmt: Format) -> Floats:
    """The inside of an array of three or more axes."""
    depths = np.cumsum([(mark == "[") - (mark == "]") for mark in inner])
    ends = [k + 1 for k, mark in enumerate(inner) if mark == "]" and not depths[k]]
    if depths.max() > _MOST_AXES or not ends or inner[ends[-1] :].strip():
        raise UsageError(
            f"cannot read {inner[:60]!r}: its brackets do not match, or nest too deeply"
        )
    blocks = [parse_array(inner[a:b].lstrip(", "), fmt) for a, b in pairwise([0, *ends])]
    if len(shapes := sorted({block.shape for block in blocks})) > 1:
        raise UsageError(f"{inner[:60]!r} has parts of shapes {shapes[0]} and {shapes[-1]}")
    return np.array(blocks)


def to_params(params: Mapping[str, float | Fraction]) -> dict[str, str]:
    return {name: repr(float(value)) for name, value in params.items()}
