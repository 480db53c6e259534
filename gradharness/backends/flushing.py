"""Probes for flushing subnormals to zero, which may differ by mode, and when compiled by op."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradharness.backends import gpu_guard, running
from gradharness.backends.base import Backend, Call, Implementation, NotRun
from gradharness.backends.running import Array
from gradharness.floats import FORMATS

_PRODUCT = Implementation("product", lambda x, y: x * y, "probe", source="lambda x, y: x * y")
# The passes that a mode is made of, beside the value.
PASSES = {"reverse": ("reverse",), "forward": ("forward",), "second": ("reverse", "forward")}


def flushes_a_product(backend: Backend, mode: str, dtype: str, device: str, compiled: bool) -> bool:
    """Multiply a subnormal up, and a normal number down. A mere transfer escapes the flush.

    A gradient by y is x, which adjoints that are added atomically flush on a GPU.
    """
    form = FORMATS[dtype]
    x = form.cast([form.smallest_normal / 2, form.smallest_normal])
    args = {"x": x, "y": form.cast([2.0, 0.5])}
    try:
        ways = backend.evaluate(Call(_PRODUCT, mode, dtype, args, {}, (), device, compiled))
    except NotRun:
        return False
    return any((numbers.view(f"int{form.bits}") == 0).any() for numbers in ways.values())


def flushes_when_compiled(backend: Backend, call: Call) -> bool:
    """Whether the compiled op takes a subnormal for zero where the eager one tells them apart.

    A compiler picks an instruction that flushes for one op, and one that does not for the next.
    """
    try:
        compiled, eager = (
            _blind_to_subnormals(backend, replace(call, compiled=c)) for c in (True, False)
        )
    except Exception:  # its own cell says what is wrong with it
        return False
    return bool((compiled & ~eager).any())


def _blind_to_subnormals(backend: Backend, call: Call) -> Array:
    """For each probe, whether its answer is that of the point with zeros in their place."""
    form, probes = FORMATS[call.dtype], np.array(list(_probes(call)))
    points = np.concatenate([probes, form.flush(probes)])
    args = {
        name: form.cast(np.multiply.outer(column, np.ones(arg.shape[1:])))
        for (name, arg), column in zip(call.args.items(), points.T, strict=True)
    }
    numbers, *_ = gpu_guard.evaluate(
        backend, replace(call, args=args, ways=None, cotangent=1.0, tangent=1.0)
    ).values()
    at_subnormals, at_zeros = np.split(numbers.astype(np.float64).reshape(len(points), -1), 2)
    return np.asarray(np.isclose(at_subnormals, at_zeros, 0, 0, equal_nan=True).all(axis=1))


def _probes(call: Call) -> Iterator[list[float]]:
    """A number for each argument: all subnormal, then each alone beside ones."""
    count, small = len(running.point_shapes(call)), FORMATS[call.dtype].smallest_normal / 2
    for sign, alone in itertools.product((1, -1), (None, *range(count))):
        yield [sign * small if alone in (None, place) else 1.0 for place in range(count)]
