"""Findings in words, for terminals and test runners."""

import re
from typing import Any

import numpy as np

from gradharness.floats import FORMATS
from gradharness.results.model import Cell, Finding, Input, Numbers
from gradharness.results.numbers import bracketed


def shown(numbers: Numbers | Input, dtype: str, marks: str = "(, )") -> str:
    return bracketed(numbers, lambda text: FORMATS[dtype].short(float(text)), marks)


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
        answer = f"got {shown(_shaped(finding.got, finding), cell.dtype)}"
        if finding.expected is not None:
            answer += f", expected {_expected(_shaped(finding.expected, finding), cell.dtype)}"
        parts.append(answer + (f" ({finding.entry})" if re.search(r"\d", finding.entry) else ""))
    if finding.message:
        parts.append(finding.message)
    return plain("   ".join(parts))


def _shaped(numbers: Numbers, finding: Finding) -> Any:
    """A derivative by one matrix has its shape."""
    shapes = [np.shape(x) for x in finding.inputs.values()]
    fits = len(shapes) == 1 and len(shapes[0]) == 2 and np.prod(shapes) == np.size(numbers)
    return (
        np.reshape(numbers, shapes[0]).tolist()
        if fits and "value" not in finding.entry
        else numbers
    )


def _expected(numbers: Numbers, dtype: str) -> str:
    """The truth need not be a number of the dtype, so it gets a fixed count of digits."""
    digits = {"float64": 16, "float32": 7}.get(dtype, 6)
    return bracketed(numbers, lambda text: f"{float(text):.{digits}g}")


def explain_command(cell: Cell, finding: Finding) -> str:
    typed = (shown(x, cell.dtype, "[,]") for x in finding.inputs.values())
    numbers = [f'"{text}"' if text.startswith("[[") else text.strip("[]") for text in typed]
    options = [f"--param {name}={shown(x, 'float64')}" for name, x in finding.params.items()]
    options += [f"--dtype {cell.dtype}"] * (cell.dtype != "float32")
    options += [f"--mode {cell.mode}"] * (cell.mode not in ("value", "reverse"))
    return " ".join(["gradharness explain", cell.op, *numbers, *options])
