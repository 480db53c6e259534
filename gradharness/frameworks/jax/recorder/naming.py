"""What an op of JAX is named, what mathematics it does, and how it is written."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.scipy.special

from gradharness.lowering.elementwise import formula_for
from gradharness.lowering.safe_ops import spec_name
from gradharness.record.model import Formula, Value
from gradharness.record.sites import Frame, is_users

_MODULES = {
    "jnp": jax.numpy,
    "jnp.linalg": jax.numpy.linalg,
    "jax.nn": jax.nn,
    "jax.scipy.special": jax.scipy.special,
    "jax.lax": jax.lax,
}
# JAX's names for the shared formulas, where they differ.
FORMULA_NAMES = {
    **{"div": "divide", "rem": "fmod", "max": "maximum", "min": "minimum", "add_any": "add"},
    **{"logistic": "sigmoid", "erf_inv": "erfinv", "is_finite": "isfinite"},
    **{"igamma": "gammainc", "igammac": "gammaincc", "regularized_incomplete_beta": "betainc"},
    **{"bessel_i0e": "i0e", "bessel_i1e": "i1e", "lt_to": "lt", "le_to": "le", "eq_to": "eq"},
}
_NAMES = {
    **{"multiply": "mul", "subtract": "sub", "negative": "neg", "reduce_sum": "sum"},
    **{"select_n": "where", "integer_pow": "pow", "dot_general": "matmul"},
}
_COPIES = ("convert_element_type", "copy", "copy_p", "stage")


def op_name(name: str) -> str:
    """That of its spec, if it has one."""
    bare = FORMULA_NAMES.get(name.lstrip("_"), name.lstrip("_"))
    return _NAMES.get(bare) or spec_name(bare) or bare


def function_called(frames: Iterable[Frame]) -> str:
    """The function of JAX that the user's innermost line called. Empty for an operator."""
    name = ""
    for code, _ in frames:
        if is_users(code.co_filename):
            break
        if any(hasattr(module, code.co_name) for module in _MODULES.values()):
            name = code.co_name
    return "" if name in ("scan", "cond", "grad", "vjp", "map") else name


def formula_of(name: str, inputs: Sequence[Value], params: dict[str, Any]) -> Formula | None:
    operands: list[Value | float] = [*inputs]
    if name in _COPIES:
        return Formula("copy", operands) if inputs[0].moves else None
    if name == "integer_pow":
        operands.append(params["y"])
    elif name == "select_n" and len(inputs) == 3:
        operands[1:] = inputs[2], inputs[1]
    elif name == "clamp":
        operands[:2] = inputs[1], inputs[0]
    return formula_for(op_name(name), operands)


def spelled(op: str, formula: Formula | None, inputs: Sequence[Value], names: Sequence[str]) -> str:
    """With the defaults of its keywords, so it must be run before it is believed."""
    by_value = dict(zip(inputs, names, strict=True))
    operands = formula.operands if formula else [x for x in inputs if not x.is_literal]
    args = ", ".join(by_value[x] if isinstance(x, Value) else repr(x) for x in operands)
    path = next(path for path, module in _MODULES.items() if hasattr(module, op))
    return f"{path}.{op}({args})"
