"""A safe op in a traced function. Its truth is its spec's, so that none of its own code counts."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.library import Array, array
from gradharness.exact.expr.lower import Scope
from gradharness.exact.expr.syntax import parse
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.model import Spec
from gradharness.lowering import entries
from gradharness.lowering.path import Path

_catalogue = cache(Catalogue)


@cache
def _spec_names() -> dict[str, str]:
    specs = map(_catalogue().get, _catalogue().names())
    return {alias: spec.name for spec in specs for alias in (spec.name, *spec.aliases)}


def spec_name(op: str) -> str | None:
    return _spec_names().get(op)


def input_names(op: str, count: int) -> list[str]:
    """Those of its spec, if it has one."""
    known = ("condition", "x", "y") if op == "where" else "xyz"
    names = _catalogue().get(op).arg_names if spec_name(op) else known
    return [*names[:count], *(f"x{k}" for k in range(len(names), count))]


def apply_safe_op(path: Path, op: Any, inputs: Sequence[Array]) -> list[Array]:
    """For the inputs and outputs of a safe op's program, as torch and JAX lay them out."""
    spec, rest = _catalogue().get(op.name), list(inputs)
    args = []
    for arg in spec.args:
        shape = () if arg.axes == (None,) and not op.size else tuple(k or op.size for k in arg.axes)
        parts, rest = np.broadcast_arrays(*rest[: math.prod(shape)]), rest[math.prod(shape) :]
        args.append(np.stack(parts, -1).reshape(parts[0].shape + shape))
    any_length = any(None in arg.axes for arg in spec.args) and not op.size
    params = [
        (rest.pop(0)[..., 0] if any_length and rest[0].ndim else rest.pop(0))
        if isinstance(value, str)
        else np.array(entries.literal(value, path.fmt))
        for value in op.params
    ]
    batch = np.broadcast_shapes(
        *(x.shape[: x.ndim - len(arg.axes)] for x, arg in zip(args, spec.args, strict=True)),
        *(x.shape for x in params),
    )
    cores = [x.shape[x.ndim - len(arg.axes) :] for x, arg in zip(args, spec.args, strict=True)]
    cores += [()] * len(params)
    whole = [np.broadcast_to(x, batch + core) for x, core in zip(args + params, cores, strict=True)]
    rows = [value_of(spec, [x[index] for x in whole]).ravel() for index in np.ndindex(batch)]
    result = np.array(rows, object).reshape(*batch, -1)
    return [result] if any_length else [result[..., k] for k in range(result.shape[-1])]


def value_of(spec: Spec | str, values: Sequence[Any]) -> Array:
    """At one point: the arguments, then the parameters."""
    spec = _catalogue().get(spec) if isinstance(spec, str) else spec
    names = [*spec.arg_names, *spec.params[0]]
    scope = Scope({name: array(x) for name, x in zip(names, values, strict=True)})
    for name, formula in spec.define.items():
        scope.names[name] = scope.lower(parse(formula))
    value = scope.numbers(spec.value)
    choose: Any = np.frompyfunc(g.select, 3, 1)
    # An edge's own value also holds where the argument stays on it, as a clamp's result may.
    for edge in reversed([e for e in spec.edges if e.value and e.kind != "at_infinity"]):
        value = array(choose(scope.condition(edge.at), scope.numbers(str(edge.value)), value))
    return array(choose(scope.condition(spec.domain or "true"), value, entries.NAN))
