"""Standalone JAX scripts that repeat, for one point, what `modes` does for a batch."""

import math

from gradharness.backends import running, scripts
from gradharness.backends.base import Call
from gradharness.frameworks.jax.calls.batching import block_size

_WITHOUT_TF32 = 'jax.config.update("jax_default_matmul_precision", "highest")'


def write_reproducer(call: Call, way: str, output: int, row: int) -> str:
    method, _, form = (way or running.methods_of(call)[0]).partition(" ")
    names = scripts.argument_names(call)
    f, definition = scripts.define_function(call, names)
    if form == "vmap":
        definition.append(f"{f} = jax.vmap({f})")
    elif form == "loop":
        definition += [
            f"point = {f}  # it takes one sample; this makes a batch of it",
            f"{f} = lambda *args: jnp.asarray(",
            f"    point(*(k.squeeze(0) for k in args)), jnp.{call.dtype}",
            ")[None]",
        ]
    size = block_size(call, form or "batch")
    lines = [
        *scripts.header(
            call.implementation.preamble,
            ["import jax", "import jax.numpy as jnp", "import numpy as np"],
        ),
        f'jax.config.update("jax_enable_x64", {call.dtype == "float64"})',
        f'jax.config.update("jax_default_device", jax.devices("{call.device}")[0])',
        *([] if call.device == "cpu" else [_WITHOUT_TF32]),
        *definition,
        f"array = lambda point: jax.device_put(np.array([point] * {size}, jnp.{call.dtype}))",
        *(
            f"{name} = array({scripts.literal(points[0])})"
            for name, points in zip(names, call.args.values(), strict=True)
        ),
        "",
        *_body(call, method, f, names, output, row),
        "print(*(float(k) for out in numbers for k in np.ravel(out)))",
    ]
    return "\n".join(lines) + "\n"


def _unit(call: Call, shape: tuple[int, ...], entry: int | None) -> str:
    """A batch that holds the call's seed at one entry of each point, or at none."""
    if not shape:
        return f"array({0.0 if entry is None else running.seed_size(call)!r})"
    if entry is None:
        return f"array(np.zeros({shape}))"
    reshape = f".reshape{shape}" if len(shape) > 1 else ""
    return f"array({_units(call, shape)}[{entry}]{reshape})"


def _units(call: Call, shape: tuple[int, ...]) -> str:
    if running.seed_size(call) == 1:
        return f"np.eye({math.prod(shape)})"
    return f"np.diag([{running.seed_size(call)!r}] * {math.prod(shape)})"


def _body(call: Call, method: str, f: str, names: list[str], output: int, row: int) -> list[str]:
    shapes = running.point_shapes(call)
    listed = ", ".join(names)
    seed = _unit(call, call.result_shape, output)
    entry = scripts.subscript(call.result_shape, output)

    def define(name: str, extra: str, *lines: str) -> list[str]:
        head = f"def {name}({listed}{extra}):"
        return [*["@jax.jit"] * call.compiled, head, *(f"    {line}" for line in lines), ""]

    def alone(function: str, name: str) -> str:
        return function if len(names) == 1 else f"lambda {name}: {function}({listed})"

    if method == "value":
        function = f"jax.jit({f})" if call.compiled else f
        return [f"numbers = [np.asarray({function}({listed}))[0]]"]
    if method in ("reverse", running.ZERO_COTANGENT):
        seed = seed if method == "reverse" else _unit(call, call.result_shape, None)
        return [
            *define("gradients", ", seed", f"return jax.vjp({f}, {listed})[1](seed)"),
            f"numbers = [np.asarray(k)[0] for k in gradients({listed}, {seed})]",
        ]
    if method == running.ZERO_TANGENTS:
        zeros = ", ".join(_unit(call, shape, None) for shape in shapes)
        count = sum(map(math.prod, shapes))
        return [
            *define("tangent", ", seeds", f"return jax.jvp({f}, ({listed}), seeds)[1]"),
            f"numbers = [np.asarray(tangent({listed}, ({zeros})))[0{entry}]] * {count}",
        ]

    inner, seeds = [], ""
    argument, place = scripts.locate(call, row if call.mode == "second" else 0)
    by = names[argument]
    if method == running.FORWARD_OVER_FORWARD:
        inner = [f"tangent = lambda {listed}: jax.jvp({alone(f, by)}, ({by},), (seed,))[1]"]
        f, seeds, seed = "tangent", ", seed", _unit(call, shapes[argument], place)
    elif call.mode == "second":
        inner = [f"gradient = lambda {listed}: jax.vjp({alone(f, by)}, {by})[1](seed)[0]"]
        f, seeds, entry = "gradient", ", seed", scripts.subscript(shapes[argument], place)
    lines, numbers = [], []
    for name, shape in zip(names, shapes, strict=True):
        start = f"np.asarray(by_{name}({listed}{f', {seed}' if seeds else ''}"
        if method == running.REVERSE_OVER_REVERSE:
            pull = f"return jax.vjp({alone(f, name)}, {name})[1](row)[0]"
            lines += define(f"by_{name}", f"{seeds}, row", *inner, pull)
            numbers.append(f"{start}, {_unit(call, shapes[argument], place)}))[0]")
            continue
        push = f"return jax.jvp({alone(f, name)}, ({name},), (direction,))[1]"
        lines += define(f"by_{name}", f"{seeds}, direction", *inner, push)
        if shape:
            units = _units(call, shape) + (f".reshape{(-1, *shape)}" if shape[1:] else "")
            numbers.append(f"[{start}, array(k)))[0{entry}] for k in {units}]")
        else:
            numbers.append(f"{start}, {_unit(call, shape, 0)}))[0{entry}]")
    return [*lines, "numbers = [", *(f"    {number}," for number in numbers), "]"]
