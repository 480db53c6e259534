"""Results in words: for terminals and test runners, then for the diff and the report."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from gradharness.floats import FORMATS
from gradharness.paths import published
from gradharness.results.growth import deepest_of
from gradharness.results.model import Cell, Finding, Input, Numbers, Results, table
from gradharness.results.numbers import bracketed

# Neither XML 1.0 nor HTML can hold these, even as character references.
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_VECTOR = 12


def shown(numbers: Numbers | Input, dtype: str, marks: str = "(, )") -> str:
    return bracketed(numbers, lambda text: FORMATS[dtype].short(float(text)), marks)


def plain(text: str) -> str:
    """Somebody else's text, with nothing in it that could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def heading(cell: Cell, with_impl: bool = True) -> str:
    words = [cell.backend, cell.impl if with_impl else ""]
    words += [cell.device if cell.device != "cpu" else "", "compiled" if cell.compiled else ""]
    return plain(f"{cell.op}  {' '.join(filter(None, words))}  {cell.dtype} {cell.mode}")


def describe(cell: Cell, finding: Finding) -> str:
    """One line: `nonfinite  at x = 1.467468e-20   got -inf, expected -4.827776e-20`."""
    if finding.recipe:
        return plain(_in_whole_arrays(finding))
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


def _in_whole_arrays(finding: Finding) -> str:
    """`wrong  in the gradient of w[17], with x of shape (1, 2): got 3.91, expected 1.42`."""
    place = ", ".join(filter(None, [finding.entry and f"in {finding.entry}", finding.way]))
    pairs = [("got", finding.got), ("expected", finding.expected)]
    numbers = [np.array(x, float) for _, x in pairs if x is not None]
    # As many digits as tell the two apart.
    digits = next(
        (k for k in range(3, 17) if len({_digits(x, k) for x in numbers}) == len(numbers)), 17
    )
    words = [f"{word} {_digits(np.array(x, float), digits)}" for word, x in pairs if x is not None]
    return f"{finding.outcome}  {place}: {', '.join(filter(None, [*words, finding.message]))}"


def _digits(number: Any, count: int) -> str:
    return f"{complex(*number) if number.ndim else float(number):.{count}g}"


def blamed(finding: Finding, dtype: str) -> list[str]:
    """A line such as `acos at train.py:41, where x = 1: its slope is not finite there`, or none."""
    if (culprit := finding.culprit) is None:
        return []
    place = f" at {published(culprit.file)}:{culprit.line}" if culprit.file else ""
    cause = f", where {point(culprit.inputs, {}, dtype)}: {culprit.edge}" if culprit.edge else ""
    return [plain(culprit.title + place + cause.replace(", where :", ":"))]


def undecided(cell: Cell) -> str:
    """How many of a cell's points are `unspecified`, where they lie, and what to do."""
    findings = [finding for finding in cell.findings if finding.outcome == "unspecified"]
    share = (
        f"{cell.counts['unspecified']:,} of {sum(cell.counts.values()):,} points are unspecified"
    )
    if not findings:
        return share
    places = "; ".join(finding.affects or finding.way for finding in findings[:2])
    more = "; and more" if len(findings) > 2 else ""
    return plain(f"{share} ({places}{more}); {findings[0].message}")


def _shaped(numbers: Numbers, finding: Finding) -> Any:
    """A derivative by one matrix has its shape."""
    shapes = [np.shape(x) for x in finding.inputs.values()]
    fits = len(shapes) == 1 and len(shapes[0]) == 2 and np.prod(shapes) == np.size(numbers)
    if fits and "value" not in finding.entry:
        return np.reshape(numbers, shapes[0]).tolist()
    return numbers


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


def with_worst_point(how: str, findings: list[Finding], dtype: str) -> str:
    """A fault's witness need not be where it grew deeper."""
    worst = deepest_of(findings) if findings else None
    if not how.startswith("deeper") or not worst or not worst.deepest_at:
        return how
    return f"{how}; it is worst at {point(worst.deepest_at, worst.params, dtype)}"


def setting(cell: Cell) -> str:
    """Such as `float32 reverse`, with whatever else sets the cell apart."""
    words = [cell.dtype, cell.mode]
    words += [cell.device] if cell.device != "cpu" else []
    words += ["compiled"] if cell.compiled else []
    words += ["sweep"] if cell.sweep is not None else []
    return " ".join(words)


def backend_facts(results: Results, backend: str) -> dict[str, Any]:
    return table(table(results.environment.get("backends")).get(backend))


def version_of(results: Results, cell: Cell) -> str:
    """The framework version that a cell ran on. A sweep or a GPU job may have had its own."""
    facts = backend_facts(results, cell.backend)
    others = table(facts.get("versions"))
    swept = others.get("sweep") if cell.sweep is not None else None
    return str(swept or others.get(cell.device) or facts.get("version", ""))


def allowances(results: Results, sort: bool = True) -> str:
    """The options that narrowed or loosened the judging, as they were typed."""
    options = results.options
    words = [f"--where {options['where']!r}"] if options.get("where") else []
    words += ["--sizes ordinary"] if options.get("sizes") == "ordinary" else []
    for name in ("rtol", "atol"):
        if options.get(name) not in (None, 0, "0", "0.0"):
            words.append(f"--{name} {options[name]}")
    params = table(options.get("params")).items()
    words += [f"--param {name}={x}" for name, x in (sorted(params) if sort else params)]
    return " ".join(words)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
