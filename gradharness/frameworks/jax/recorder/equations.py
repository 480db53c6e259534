"""The parts of an equation that holds other programs, wherever this release of JAX keeps them."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

from gradharness.record.sites import Site, definition_at, is_users

CALLS = (
    *("jit", "pjit", "closed_call", "core_call", "eval_jaxpr", "xla_metadata_call"),
    *("remat", "remat2", "checkpoint"),
)


class Bound(NamedTuple):
    """An op that is one primitive."""

    primitive: Any
    params: dict[str, Any]


class Body(NamedTuple):
    """An op that is a whole program."""

    name: str
    program: Any
    is_custom: bool = False  # whether it has derivatives of its own


def body_of(params: dict[str, Any]) -> Any:
    """Of a call, or of a function with a custom derivative."""
    return next(params[name] for name in ("jaxpr", "call_jaxpr", "fun_jaxpr") if name in params)


def is_inlined(params: dict[str, Any]) -> bool:
    """Whether a `jit` asks JAX to dissolve it. That was a flag, and is now one of several ways."""
    inline = params.get("inline", False)
    return str(inline.value).startswith("jax") if isinstance(inline, Enum) else bool(inline)


def scan_operands(operands: Sequence[Any], params: dict[str, Any]) -> list[list[Any]]:
    """The constants, the carry and the sequences."""
    if "ft_in" in params:
        return [list(group) for group in params["ft_in"].update(operands).unpack()]
    start, end = params["num_consts"], params["num_consts"] + params["num_carry"]
    return [list(operands[:start]), list(operands[start:end]), list(operands[end:])]


def _source_of(function: Any) -> tuple[str, int]:
    """Of a program, or of a function that JAX has wrapped."""
    text = getattr(function, "jaxpr", function).debug_info.func_src_info or ""
    file, _, line = text.partition(" at ")[2].rpartition(":")
    return file, int(line) if line.isdigit() else 0


def is_frameworks(program: Any) -> bool:
    file, _ = _source_of(program)
    return bool(file) and not is_users(file)


def definition_in(function: Any) -> Site:
    """Empty unless it is the user's."""
    file, line = _source_of(function)
    return definition_at(file, line) if file else Site()
