"""Each way to differentiate a batched JAX function. Results have the shapes of `Backend`.

A pass takes its seeds as arguments, so that one compilation serves a whole Jacobian.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np

from gradharness.backends import running
from gradharness.backends.running import Array

Function = Callable[..., Any]


def _alone(function: Function, args: Sequence[Any], place: int) -> Function:
    """As a function of one argument, with the others constant."""
    return lambda moved: function(*args[:place], moved, *args[place + 1 :])


def _gradient(function: Function, place: int, seed: Any) -> Function:
    return lambda *args: jax.vjp(_alone(function, args, place), args[place])[1](seed)[0]


def _value(function: Function, args: Sequence[Any]) -> Any:
    return function(*args)


def _pull(function: Function, args: Sequence[Any], seed: Any) -> Any:
    return jax.vjp(function, *args)[1](seed)


def _push(function: Function, place: int, args: Sequence[Any], direction: Any) -> Any:
    return jax.jvp(_alone(function, args, place), (args[place],), (direction,))[1]


def _push_all(function: Function, args: Sequence[Any], *directions: Any) -> Any:
    return jax.jvp(function, args, directions)[1]


def _pull_pull(
    function: Function, inner: int, outer: int, args: Sequence[Any], seed: Any, row: Any
) -> Any:
    return _gradient(_gradient(function, inner, seed), outer, row)(*args)


def _push_pull(
    function: Function, outer: int, inner: int, args: Sequence[Any], seed: Any, direction: Any
) -> Any:
    return _push(_gradient(function, inner, seed), outer, args, direction)


def _push_push(
    function: Function, inner: int, outer: int, args: Sequence[Any], first: Any, second: Any
) -> Any:
    return _push(lambda *moved: _push(function, inner, moved, first), outer, args, second)


def _units(shape: tuple[int, ...], dtype: Any, size: float) -> Array:
    """For each entry of a point, the array that is `size` there and 0 elsewhere."""
    return np.diag(np.full(math.prod(shape), size)).astype(dtype).reshape(-1, *shape)


def _pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """Each of the first with each of the second."""
    return np.repeat(first, len(second), axis=0), np.concatenate([second] * len(first))


def _join(parts: Sequence[Array], axis: int) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


@dataclass
class _Points:
    args: tuple[Array, ...]
    block: int
    size: float

    def units(self, shape: tuple[int, ...]) -> Array:
        return _units(shape, self.args[0].dtype, self.size)

    def zero(self, shape: tuple[int, ...]) -> Array:
        return np.zeros((1, *shape), self.args[0].dtype)

    def directions(self) -> list[tuple[int, Array]]:
        return [(place, self.units(arg.shape[1:])) for place, arg in enumerate(self.args)]

    def under(self, one_pass: Function, *seeds: Array) -> Array:
        """By point, by row of the seeds, and by number.

        Tracing a pass costs far more than running it, so one block holds several seeds.
        """
        count, rows = len(self.args[0]), len(seeds[0]) if seeds else 1
        blocks = []
        for start in range(0, count * rows, self.block):
            if rows == 1:  # a sweep's millions of points are not worth indexing
                args = [running.pad(x[start : start + self.block], self.block) for x in self.args]
                chosen = [np.full((self.block, *x.shape[1:]), x[0]) for x in seeds]
            else:
                places = np.arange(start, start + self.block).clip(max=count * rows - 1)
                args = [x[places // rows] for x in self.args]
                chosen = [x[places % rows] for x in seeds]
            blocks.append(one_pass(tuple(args), *chosen))
        return _join(blocks, 0)[: count * rows].reshape(count, rows, -1)


@dataclass
class Derivatives:
    """The modes of one function. Everything around the passes is numpy, which compiles nothing."""

    function: Function
    result_shape: tuple[int, ...]
    compiled: bool
    one_sample: bool  # blocks hold one point, which the function gets without the batch's axis
    _passes: dict[tuple[Any, ...], Function] = field(default_factory=dict)

    def run(self, method: str, args: Sequence[Array], block: int, size: float) -> Array:
        """The passes get blocks of exactly so many points, and seeds of this size."""
        points = _Points(tuple(args), block, size)
        methods: dict[str, Function] = {
            "value": self._value,
            "reverse": self._reverse,
            "forward": self._forward,
            running.ZERO_COTANGENT: self._zero_cotangent,
            running.ZERO_TANGENTS: self._zero_tangents,
            running.REVERSE_OVER_REVERSE: self._reverse_twice,
            running.FORWARD_OVER_REVERSE: self._forward_over_reverse,
            running.FORWARD_OVER_FORWARD: self._forward_twice,
        }
        return methods[method](points)

    def _put(self, batch: Array) -> Any:
        array = jax.device_put(batch[0] if self.one_sample else batch)
        if array.dtype != batch.dtype:
            raise TypeError(f"JAX turned {batch.dtype} into {array.dtype}")
        return array

    def _get(self, arrays: Any) -> Array:
        """One array or several, side by side, with a row for each point."""
        parts = [np.asarray(array) for array in jax.tree.leaves(arrays)]
        return _join([x.reshape(1 if self.one_sample else len(x), -1) for x in parts], 1)

    def _pass(self, kind: Function, *places: int) -> Function:
        """A pass from numpy to numpy."""
        if (kind, places) not in self._passes:
            bound = partial(kind, self.function, *places)
            self._passes[kind, places] = jax.jit(bound) if self.compiled else bound
        run = self._passes[kind, places]
        return lambda *arrays: self._get(run(*jax.tree.map(self._put, arrays)))

    def _value(self, points: _Points) -> Array:
        return points.under(self._pass(_value))[:, 0]

    def _reverse(self, points: _Points) -> Array:
        return points.under(self._pass(_pull), points.units(self.result_shape))

    def _forward(self, points: _Points) -> Array:
        parts = [points.under(self._pass(_push, i), units) for i, units in points.directions()]
        return _join(parts, 1).swapaxes(1, 2)

    def _zero_cotangent(self, points: _Points) -> Array:
        gradient = points.under(self._pass(_pull), points.zero(self.result_shape))
        return np.repeat(gradient, math.prod(self.result_shape), axis=1)

    def _zero_tangents(self, points: _Points) -> Array:
        zeros = [points.zero(arg.shape[1:]) for arg in points.args]
        tangent = points.under(self._pass(_push_all), *zeros).swapaxes(1, 2)
        return np.repeat(tangent, sum(zero.size for zero in zeros), axis=2)

    def _forward_twice(self, points: _Points) -> Array:
        def part(inner: int, first: Array, outer: int, second: Array) -> Array:
            numbers = points.under(self._pass(_push_push, inner, outer), *_pairs(first, second))
            return numbers.reshape(len(numbers), len(first), len(second), -1).transpose(0, 3, 1, 2)

        each = points.directions()
        return _join([_join([part(*row, *column) for column in each], 3) for row in each], 2)

    def _reverse_twice(self, points: _Points) -> Array:
        return self._over_reverse(_pull_pull, points)

    def _forward_over_reverse(self, points: _Points) -> Array:
        return self._over_reverse(_push_pull, points).swapaxes(2, 3)

    def _over_reverse(self, kind: Function, points: _Points) -> Array:
        """By result, by direction, and by the entry that a pass gives."""
        seeds = points.units(self.result_shape)

        def part(place: int, units: Array, other: int) -> Array:
            numbers = points.under(self._pass(kind, place, other), *_pairs(seeds, units))
            return numbers.reshape(len(numbers), len(seeds), len(units), -1)

        others = range(len(points.args))
        return _join([_join([part(*x, i) for i in others], 3) for x in points.directions()], 2)
