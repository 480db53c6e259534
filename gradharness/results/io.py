"""Results to and from strict JSON."""

import json
import math
from pathlib import Path
from typing import Any

from gradharness.errors import UsageError
from gradharness.files import read_text, write_atomically
from gradharness.floats import FORMATS
from gradharness.results.migrate import migrate_results
from gradharness.results.model import FORMAT, Answer, Cell, Finding, Results
from gradharness.results.numbers import from_numbers
from gradharness.vocabulary import LEVELS, MODES, OUTCOMES

MAX_BYTES = 1 << 30


def dumps(results: Results) -> str:
    """A line for each cell, so that the file suits grep and version control."""

    def encode(value: Any) -> str:
        return json.dumps(value, default=vars, allow_nan=False, separators=(",", ":"))

    entries = [f'"format":{FORMAT}']
    for name, value in vars(results).items():
        if isinstance(value, list) and value:
            entries.append(f'"{name}":[\n' + ",\n".join(map(encode, value)) + "\n]")
        else:
            entries.append(f'"{name}":{encode(value)}')
    return "{" + ",\n".join(entries) + "}\n"


def write_results(results: Results, path: Path) -> None:
    write_atomically(path, dumps(results))


def read_results(path: Path) -> Results:
    try:
        import msgspec  # late, since a run that only writes results does without
    except ImportError:
        raise UsageError(
            f"reading {path} needs msgspec: see docs/gpu.md to bring it along"
        ) from None

    text = read_text(path, MAX_BYTES)
    try:
        # msgspec's own parser refuses a lone surrogate, which a file's name may have left.
        document = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: truncated or not JSON: {error}") from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise UsageError(f"{path}: not a gradharness results file: it has no format number")
    if version > FORMAT:
        raise UsageError(
            f"{path}: format {version} is newer than this gradharness reads ({FORMAT}); upgrade it"
        )
    migrate_results(document)
    try:
        results = msgspec.convert(document, Results)
        msgspec.convert(results.environment.get("backends", {}), dict[str, dict[str, Any]])
        for cell in results.cells:
            _check(cell)
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"{path}: damaged results: {str(error)[:200]}") from None
    return results


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} must be written as a string")


def _check(cell: Cell) -> None:
    parts: list[Finding | Answer] = [*cell.findings, *cell.answers]
    words: list[tuple[Any, Any]] = [(cell.dtype, FORMATS), (cell.mode, MODES)]
    words += [(cell.level, (*LEVELS, None))]
    words += [(word, OUTCOMES) for word in [*cell.counts, *(part.outcome for part in parts)]]
    for word, known in words:
        if word not in known:
            raise ValueError(f"cell {cell.key.id!r}: unknown word {word!r}")
    for part in parts:
        for numbers in (*part.inputs.values(), *part.params.values(), part.got, part.expected):
            if numbers is not None:
                from_numbers(numbers)
    for finding in cell.findings:
        depths = (float(text or 0) for text in (finding.depth, finding.deepest))
        if not all(map(math.isfinite, depths)) or not 0 <= (finding.width or 0) < 2**63:
            raise ValueError(f"cell {cell.key.id!r}: a width or a depth is out of range")
        for numbers in (*(finding.deepest_at or {}).values(), *(finding.quantiles or {}).values()):
            from_numbers(numbers)
        if not finding.extent.keys() <= finding.inputs.keys():
            raise ValueError(f"cell {cell.key.id!r}: an extent names no input")
        for ends in (*finding.extent.values(), *finding.runs):
            if len(from_numbers(ends)) != 2:
                raise ValueError(f"cell {cell.key.id!r}: a range needs two ends")
    for culprit in filter(None, (finding.culprit for finding in cell.findings)):
        for numbers in culprit.inputs.values():
            from_numbers(numbers)
