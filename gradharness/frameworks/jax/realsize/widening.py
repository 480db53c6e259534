"""A jaxpr in float64, with its custom rules left out.

Only what depends on the arguments is widened, so a table or a random mask stays as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core

from gradharness.frameworks.jax.recorder.equations import CALLS, body_of

_CUSTOM = ("custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr", "custom_vmap_call")
_BY_BITS = ("bitcast_convert_type", "nextafter", "random_gamma")
SILENT = ("debug_callback", "debug_print")


def wider(dtype: Any) -> Any:
    if jnp.issubdtype(dtype, jnp.complexfloating):
        return np.dtype(np.complex128)
    return np.dtype(np.float64) if is_inexact(dtype) and dtype.itemsize > 1 else dtype


def is_inexact(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def _as(value: Any, dtype: Any) -> Any:
    return jax.lax.convert_element_type(value, dtype) if is_inexact(dtype) else value


def is_program(thing: Any) -> bool:
    """A jaxpr, which in some releases is of another class once it is closed."""
    return hasattr(thing, "eqns")


def opened(program: Any) -> tuple[Any, Sequence[Any]]:
    return getattr(program, "jaxpr", program), getattr(program, "consts", ())


def inner_body(equation: Any) -> Any | None:
    """Of a call, or of a function with a custom rule, which then stands in its place."""
    name, params = equation.primitive.name, equation.params
    if name in CALLS or name in _CUSTOM:
        return params["call"] if "call" in params else body_of(params)
    return None


@dataclass(frozen=True)
class Widener:
    wide: bool = True  # if not, only the custom rules are left out
    cuts: bool = True  # whether `stop_gradient` does anything

    def _cast(self, value: Any, variable: Any) -> Any:
        dtype = getattr(variable.aval, "dtype", None)
        return value if dtype is None else _as(value, wider(dtype) if self.wide else dtype)

    def evaluate(
        self, program: Any, args: Sequence[Any], varies: Sequence[bool]
    ) -> tuple[list[Any], list[bool]]:
        """Its results, and whether each depends on an argument that varies."""
        jaxpr, consts = opened(program)
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *args], strict=True))
        varied = {x for x, own in zip(jaxpr.invars, varies, strict=True) if own}

        def read(atom: Any) -> Any:
            is_literal = isinstance(atom, core.Literal)
            return np.asarray(atom.val, atom.aval.dtype) if is_literal else known[atom]

        def is_varied(atom: Any) -> bool:
            return not isinstance(atom, core.Literal) and atom in varied

        for equation in jaxpr.eqns:
            if equation.primitive.name not in SILENT:
                atoms = equation.invars
                outputs, flags = self._apply(
                    equation, [*map(read, atoms)], [*map(is_varied, atoms)]
                )
                known.update(zip(equation.outvars, outputs, strict=True))
                varied.update(x for x, own in zip(equation.outvars, flags, strict=True) if own)
        return [*map(read, jaxpr.outvars)], [*map(is_varied, jaxpr.outvars)]

    def _apply(
        self, equation: Any, inputs: list[Any], varies: list[bool]
    ) -> tuple[list[Any], list[bool]]:
        name, params, count = equation.primitive.name, equation.params, len(equation.outvars)
        if not any(varies):
            return _bound(equation, inputs, params), [False] * count
        if (body := inner_body(equation)) is not None:
            # A custom rule is held against all that its function computes.
            inner = Widener(self.wide, self.cuts and name not in _CUSTOM)
            return inner.evaluate(body, inputs, varies)
        if name == "stop_gradient" and not self.cuts:
            return inputs, [True]
        pairs = zip(inputs, equation.invars, strict=True)
        if name in _BY_BITS or "callback" in name:
            outputs = _bound(equation, [_as(x, atom.aval.dtype) for x, atom in pairs], params)
        else:
            changed = {key: self._parameter(name, x) for key, x in params.items()}
            outputs = _bound(equation, [self._cast(*pair) for pair in pairs], changed)
        outputs = [self._cast(*pair) for pair in zip(outputs, equation.outvars, strict=True)]
        # An integer that was computed from the arguments, such as an index, has no precision.
        return outputs, [is_inexact(getattr(x.aval, "dtype", bool)) for x in equation.outvars]

    def _parameter(self, name: str, value: Any) -> Any:
        if is_program(value):
            # The solver's own rule needs the factorisation in it to be a constant.
            closed = (
                self._program(value)
                if name != "custom_linear_solve"
                else Widener(self.wide)._program(value)
            )
            return closed if isinstance(value, type(closed)) else closed.jaxpr
        if isinstance(value, tuple) and any(is_program(x) for x in value):
            parts = [self._parameter(name, part) for part in value]
            return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
        is_dtype = isinstance(value, np.dtype) and self.wide
        return wider(value) if is_dtype else value

    def _program(self, program: Any) -> Any:
        jaxpr, _ = opened(program)
        floating = [is_inexact(getattr(x.aval, "dtype", bool)) for x in jaxpr.invars]

        def run(*args: Any) -> list[Any]:
            outputs, _ = self.evaluate(program, args, floating)
            return [self._cast(*pair) for pair in zip(outputs, jaxpr.outvars, strict=True)]

        shapes = [
            jax.ShapeDtypeStruct(x.aval.shape, wider(x.aval.dtype) if self.wide else x.aval.dtype)
            for x in jaxpr.invars
        ]
        return jax.make_jaxpr(run)(*shapes)


def _bound(equation: Any, inputs: Sequence[Any], params: dict[str, Any]) -> list[Any]:
    primitive = equation.primitive
    outputs = primitive.bind(*inputs, **primitive.get_bind_params(params))
    return list(outputs) if primitive.multiple_results else [outputs]
