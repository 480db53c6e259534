"""Numbers, points and cells of a results file, as people read them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from gradharness.floats import FORMATS
from gradharness.results.model import Cell, Input, Numbers, Results

_LONGEST_VECTOR = 12


@lru_cache(maxsize=1 << 16)
def _number(text: str, dtype: str) -> str:
    try:
        fmt, x = FORMATS[dtype], float(text)
    except (KeyError, ValueError):
        return text
    # The truth need not be a number of the dtype.
    shown = fmt.short(x) if fmt.round(x) == x else f"{x:.{7 if fmt.bits == 32 else 5}g}"
    return tidy(shown)


def tidy(text: str) -> str:
    """With long whole numbers as powers of ten, and no padding in exponents."""

    def scientific(whole: re.Match[str]) -> str:
        digits = whole[0].rstrip("0")
        return f"{digits[0]}.{digits[1:]}".rstrip(".") + f"e{len(whole[0]) - 1}"

    text = re.sub(r"(?<![\w.])[1-9]\d{7,}(?![\w.])", scientific, text)
    return re.sub(r"(?<=\d)e\+?(-?)0*(?=\d)", r"e\1", text)


def numbers(values: Numbers | Input | None, dtype: str) -> str:
    """A number or an array, in the fewest digits that the dtype tells apart."""
    if values is None:
        return ""
    entries = [values] if isinstance(values, str) else values
    shown = [
        _number(x, dtype) if isinstance(x, str) else numbers(x, dtype)
        for x in entries[:_LONGEST_VECTOR]
    ]
    if len(entries) > _LONGEST_VECTOR:
        shown.append(f"… {len(entries) - _LONGEST_VECTOR} more")
    return shown[0] if len(shown) == 1 else f"({', '.join(shown)})"


def unsigned_zeros(values: Numbers) -> list[str]:
    """The sign of a zero derivative means nothing."""
    entries = [values] if isinstance(values, str) else values
    return ["0.0" if entry == "-0.0" else entry for entry in entries]


def point(inputs: Mapping[str, Input], params: Mapping[str, str], dtype: str) -> str:
    """Such as `y = 0, x = -0; eps = 1e-7`."""
    arguments = ", ".join(f"{name} = {numbers(x, dtype)}" for name, x in inputs.items())
    parameters = ", ".join(f"{name} = {numbers(x, 'float64')}" for name, x in params.items())
    return "; ".join(filter(None, (arguments, parameters)))


def setting(cell: Cell) -> str:
    """Such as `float32 reverse`, with whatever else sets the cell apart."""
    words = [cell.dtype, cell.mode]
    words += [cell.device] if cell.device != "cpu" else []
    words += ["compiled"] if cell.compiled else []
    words += ["sweep"] if cell.sweep is not None else []
    return " ".join(words)


def table(value: Any) -> dict[str, Any]:
    """A free-form part of a results file as a table, whatever it really holds."""
    return value if isinstance(value, dict) else {}


def backend_facts(results: Results, backend: str) -> dict[str, Any]:
    return table(table(results.environment.get("backends")).get(backend))


def version_of(results: Results, cell: Cell) -> str:
    """The framework version that a cell ran on. A sweep or a GPU job may have had its own."""
    facts = backend_facts(results, cell.backend)
    others = table(facts.get("versions"))
    swept = others.get("sweep") if cell.sweep is not None else None
    return str(swept or others.get(cell.device) or facts.get("version", ""))


def allowances(results: Results) -> str:
    """The options that narrowed or loosened the judging, as they were typed."""
    options = results.options
    words = [f"--where {options['where']!r}"] if options.get("where") else []
    for name in ("rtol", "atol"):
        if options.get(name) not in (None, 0, "0", "0.0"):
            words.append(f"--{name} {options[name]}")
    words += [f"--param {name}={x}" for name, x in sorted(table(options.get("params")).items())]
    return " ".join(words)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
