"""Findings in words, for terminals and test runners."""

import re

from gradharness.floats import FORMATS
from gradharness.results.model import Cell, Finding, Numbers
from gradharness.results.numbers import from_numbers


def shown(numbers: Numbers, dtype: str) -> str:
    texts = [FORMATS[dtype].short(x) for x in from_numbers(numbers)]
    return texts[0] if isinstance(numbers, str) else f"({', '.join(texts)})"


def plain(text: str) -> str:
    """Somebody else's text, with nothing in it that could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def heading(cell: Cell) -> str:
    where = ("" if cell.device == "cpu" else f" {cell.device}") + " compiled" * cell.compiled
    return plain(f"{cell.op}  {cell.backend} {cell.impl}{where}  {cell.dtype} {cell.mode}")


def describe(cell: Cell, finding: Finding) -> str:
    """One line: `nonfinite  at x = 1.467468e-20   got -inf, expected -4.827776e-20`."""
    settings = [f"{name} = {shown(x, cell.dtype)}" for name, x in finding.inputs.items()]
    settings += [f"{name} = {shown(x, 'float64')}" for name, x in finding.params.items()]
    parts = [finding.outcome + (f"  at {', '.join(settings)}" if finding.inputs else "")]
    if finding.got is not None:
        answer = f"got {shown(finding.got, cell.dtype)}"
        if finding.expected is not None:
            answer += f", expected {_expected(finding.expected, cell.dtype)}"
        parts.append(answer + (f" ({finding.entry})" if re.search(r"\d", finding.entry) else ""))
    if finding.message:
        parts.append(finding.message)
    return plain("   ".join(parts))


def _expected(numbers: Numbers, dtype: str) -> str:
    """The truth need not be a number of the dtype, so it gets a fixed count of digits."""
    digits = {"float64": 16, "float32": 7}.get(dtype, 6)
    texts = [f"{x:.{digits}g}" for x in from_numbers(numbers)]
    return texts[0] if isinstance(numbers, str) else f"({', '.join(texts)})"


def explain_command(cell: Cell, finding: Finding) -> str:
    numbers = [re.sub(r"[() ]", "", shown(x, cell.dtype)) for x in finding.inputs.values()]
    options = [f"--param {name}={shown(x, 'float64')}" for name, x in finding.params.items()]
    options += [f"--dtype {cell.dtype}"] * (cell.dtype != "float32")
    options += [f"--mode {cell.mode}"] * (cell.mode not in ("value", "reverse"))
    return " ".join(["gradharness explain", cell.op, *numbers, *options])
