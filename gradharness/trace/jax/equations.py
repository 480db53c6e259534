"""The parts of an equation that holds other programs, wherever this release of JAX keeps them."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import jax

CALLS = (
    *("jit", "pjit", "closed_call", "core_call", "eval_jaxpr", "xla_metadata_call"),
    *("remat", "remat2", "checkpoint"),
)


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


def expansion_of(equation: Any) -> Any:
    """A high-level primitive as a program of plain ones."""

    def expanded(*operands: Any) -> Any:
        return equation.primitive.to_lojax(*operands, **equation.params)

    return jax.make_jaxpr(expanded)(*(atom.aval for atom in equation.invars))
