"""Results to and from strict JSON."""

import dataclasses
import json
import types
import typing
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from gradharness.errors import UsageError
from gradharness.files import read_text, write_atomically
from gradharness.floats import FORMATS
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
    text = read_text(path, MAX_BYTES)
    try:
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
    try:
        results: Results = _converter(Results)(document)
        for cell, written in zip(results.cells, document["cells"], strict=True):
            _check(cell)
            if "kind" not in written and cell.impl == "safe":
                cell.kind = "safe"
        _converter(dict[str, dict[str, Any]])(results.environment.get("backends", {}))
    except ValueError as error:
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


@cache
def _converter(hint: Any) -> Callable[[Any], Any]:
    """Checks parsed JSON against a type of the model, and builds it."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return lambda value: value
    if origin in (types.UnionType, typing.Union):
        by_type = {typing.get_origin(arg) or arg: _converter(arg) for arg in args}
        return lambda value: by_type.get(type(value), _converter(args[0]))(value)
    if origin is list:
        entry = _converter(args[0])
        return lambda value: [entry(item) for item in _typed(value, list)]
    if origin is dict:
        entry = _converter(args[1])
        return lambda value: {key: entry(item) for key, item in _typed(value, dict).items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _record_converter(hint)
    return lambda value: _typed(value, hint)


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _record_converter(record: type) -> Callable[[Any], Any]:
    converters = {name: _converter(hint) for name, hint in typing.get_type_hints(record).items()}
    required = [
        field.name
        for field in dataclasses.fields(record)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    ]

    def convert(value: Any) -> Any:
        values = {}
        for name, item in _typed(value, dict).items():
            try:
                if name in converters:
                    values[name] = converters[name](item)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        for name in required:
            if name not in values:
                raise ValueError(f"{name} is missing")
        return record(**values)

    return convert
