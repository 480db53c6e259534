"""Typed access to a TOML table, with errors that name the field."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from gradharness.errors import UsageError, choose


class Literal(str):
    """A TOML float as it was written, so that it stays exact."""


def table(value: Any, keys: Iterable[str] | None = None, what: str = "key") -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError("must be a table, such as {x = ...}")
    if keys is not None:
        allowed = list(keys)
        for key in value:
            choose(what, key, allowed)
    return value


def text(value: Any) -> str:
    if type(value) is not str:
        raise UsageError("must be text in quotes")
    return value


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise UsageError("must be true or false")
    return value


def expression(value: Any, depth: int = 0) -> str:
    """A formula in quotes, a bare number, or a list of those."""
    if isinstance(value, list) and depth < 3:
        return "[" + ", ".join(expression(entry, depth + 1) for entry in value) + "]"
    if isinstance(value, str) or (isinstance(value, int) and value.bit_length() <= 64):
        return str(value)
    raise UsageError("must be an expression in quotes")


def several(value: Any) -> list[Any]:
    """A list; one entry may stand without its brackets."""
    return value if isinstance(value, list) else [value]


def label(value: Any, pattern: str = r"[A-Za-z0-9_]+") -> str:
    """A name that is safe in cell ids, baselines and file names."""
    if not re.fullmatch(pattern, text(value)) or len(value) > 64:
        raise UsageError(f"{value[:70]!r} must be up to 64 plain letters, digits or '_'")
    return value


def identifier(value: Any) -> str:
    """A name that an expression can use."""
    name = unicodedata.normalize("NFKC", text(value))
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"{name[:70]!r} cannot be a name in a formula; choose one like x or lambd")
    return name


def real(value: Any) -> float:
    if isinstance(value, Literal) and "nan" not in value:
        return float(value)
    if type(value) is int and value.bit_length() <= 64:
        return float(value)
    raise UsageError("must be a number, without quotes")
