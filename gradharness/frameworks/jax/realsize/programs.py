"""A function at one set of shapes and dtypes: as it is, and replayed in float64."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.core import jaxpr_as_fun

from gradharness.backends.base import NotRun
from gradharness.errors import describe
from gradharness.frameworks.jax.realsize.differentiated import Differentiated
from gradharness.frameworks.jax.realsize.reading import Reading
from gradharness.frameworks.jax.realsize.widening import Widener, is_inexact, wider
from gradharness.frameworks.jax.recorder.kernels import to_array
from gradharness.realsize.numbers import Arrays
from gradharness.realsize.subject import Cotangents, Draw, Step
from gradharness.record.model import Record, leading_to

_NO_RULE = re.compile(
    r"Reverse-mode differentiation does not work|callbacks do not support|Differentiation rule"
    r"|cannot be differentiated|Linearization failed|Transpose rule|No VJP defined"
)
_NEEDS_NUMBERS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


@dataclass(frozen=True)
class Flat:
    """A function of one array for each leaf."""

    function: Callable[..., dict[str, Any]]
    names: Sequence[str]
    moving: list[int]
    settings: Callable[[bool], AbstractContextManager[None]]  # from whether float64 is needed


def is_wide(arrays: Arrays) -> bool:
    return any(x.dtype.name in ("float64", "complex128") for x in arrays.values())


class Shaped:
    def __init__(
        self,
        flat: Flat,
        arrays: Arrays,
        compile: Callable[..., Any],
        compile_truth: Callable[..., Any],
    ) -> None:
        """A function that branches on its numbers has no jaxpr, and runs op by op."""
        self.flat, self.compile_truth, self._is_wide = flat, compile_truth, is_wide(arrays)
        self._inputs = [
            jax.ShapeDtypeStruct(x.shape, _as_jax_takes(x.dtype)) for x in arrays.values()
        ]
        self._results: list[str] = []
        self._has_vjp = True
        self.jaxpr = None
        with flat.settings(self._is_wide), suppress(*_NEEDS_NUMBERS):
            self.jaxpr = jax.make_jaxpr(self._function)(*self._inputs)
        if self.jaxpr:
            self._own = Differentiated(jaxpr_as_fun(self.jaxpr), flat.moving, compile)
        else:
            self._own = Differentiated(self._function, flat.moving, lambda function: function)
        self._reading = self.read(self.jaxpr) if self.jaxpr else None

    def _function(self, *arrays: Any) -> list[Any]:
        results = self.flat.function(*arrays)
        self._results = list(results)
        return list(results.values())

    def read(self, jaxpr: Any) -> Reading:
        return Reading(jaxpr, self.flat.names, [self.flat.names[k] for k in self.flat.moving])

    def _arrays(self, draw: Draw) -> list[Any]:
        return [x if self.jaxpr else jnp.asarray(x) for x in draw.arrays.values()]

    def values(self, draw: Draw) -> Arrays:
        if self.jaxpr and self._has_vjp:  # which spares compiling a second program
            return self.step(draw, twice=False).values
        with self.flat.settings(self._is_wide):
            return self.as_step(self._own.forward(self._arrays(draw))).values

    def step(self, draw: Draw, twice: bool) -> Step:
        with self.flat.settings(self._is_wide):
            arrays, reading = self._arrays(draw), self._reading
            results = self.jaxpr.out_avals if self.jaxpr else self._own.forward(arrays)
            try:
                step = self.as_step(*self._own.run(arrays, results, draw.cotangents), reading)
            except Exception as error:
                # This raises in its turn if the fault is in the forward pass.
                step, self._has_vjp = self.as_step(self._own.forward(arrays), [], reading), False
                is_missing = isinstance(error, NotImplementedError) or _NO_RULE.search(str(error))
                step.error = NotRun(describe(error)) if is_missing else error
                return step
            if (
                twice and step.rules
            ):  # a rule may call back into Python, and nothing else can differ
                again = self.as_step(*self._own.run(arrays, results, draw.cotangents), reading)
                pairs = again.gradients.items()
                step.second = {k: x for k, x in pairs if not np.array_equal(x, step.gradients[k])}
            return step

    def as_step(
        self, results: Sequence[Any], gradients: Sequence[Any] = (), reading: Reading | None = None
    ) -> Step:
        values = dict(zip(self._results, map(to_array, results), strict=True))
        pairs = zip(self.flat.moving, gradients, strict=False)
        step = Step(values, {self.flat.names[k]: to_array(x) for k, x in pairs}, range(len(values)))
        if reading:
            reached = frozenset().union(*reading.sources)
            step.gradients = {name: x for name, x in step.gradients.items() if name in reached}
            step.seeded = [place for place, sources in enumerate(reading.sources) if sources]
            step.rules = reading.rules
        return step

    def tangents(self, draw: Draw, tangents: Arrays) -> Arrays:
        given = {k: tangents[name] for k, name in enumerate(self.flat.names) if name in tangents}
        with self.flat.settings(self._is_wide):
            return self.as_step(self._own.push(self._arrays(draw), given)).values

    @cached_property
    def replay(self) -> "JaxReplay":
        return JaxReplay(self, self.jaxpr)

    def replay_of(self, record: Record) -> "JaxReplay":
        """Without a jaxpr: of the ops that it ran this time."""

        def ops(*arrays: Any) -> list[Any]:
            known = record.numbers | dict(zip(record.inputs, arrays, strict=False))
            for op in leading_to(record.ops, record.results):
                kernel: Any = op.kernel
                outputs = kernel.outputs(*(known[value] for value in op.inputs))
                known.update(zip(op.outputs, outputs, strict=True))
            return [known[value] for value in record.results]

        with self.flat.settings(self._is_wide):
            return JaxReplay(self, jax.make_jaxpr(ops)(*self._inputs))


def _as_jax_takes(dtype: Any) -> Any:
    """numpy's integers are wider than JAX's own."""
    return dtype if is_inexact(dtype) else jax.dtypes.canonicalize_dtype(dtype)


class JaxReplay:
    may_leak = False

    def __init__(self, shaped: Shaped, jaxpr: Any) -> None:
        self._shaped, self._jaxpr = shaped, jaxpr
        self._reading = reading = shaped.read(jaxpr)
        self.flow, self.dtypes = reading.flow, reading.dtypes
        self.is_opaque, self.is_differentiable = reading.has_kernel, not reading.has_sampler
        self._variants: dict[Widener, Differentiated] = {}

    def _evaluate(self, widener: Widener, *arrays: Any) -> list[Any]:
        results, _ = widener.evaluate(self._jaxpr, arrays, [is_inexact(x.dtype) for x in arrays])
        return [jnp.asarray(x, wider(x.dtype) if widener.wide else x.dtype) for x in results]

    def run(
        self, arrays: Arrays, cotangents: Cotangents | None, wide: bool = True, cuts: bool = True
    ) -> Step:
        shaped, widener = self._shaped, Widener(wide, cuts)
        if widener not in self._variants:
            function = partial(self._evaluate, widener)
            self._variants[widener] = Differentiated(
                function, shaped.flat.moving, shaped.compile_truth
            )

        def dtype_of(aval: Any) -> Any:
            return wider(aval.dtype) if wide else aval.dtype

        pairs = zip(arrays.values(), self._jaxpr.in_avals, strict=True)
        inputs = [x.astype(dtype_of(aval), copy=False) for x, aval in pairs]
        results = [jax.ShapeDtypeStruct(x.shape, dtype_of(x)) for x in self._jaxpr.out_avals]
        with shaped.flat.settings(True):
            found = self._variants[widener].run(inputs, results, cotangents)
            return shaped.as_step(*found, self._reading if cuts else None)
