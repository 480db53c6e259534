"""Each way to differentiate a batched JAX function. Results have the shapes of `Backend`.

A pass takes its seeds as arguments, so that one compilation serves a whole Jacobian.
"""

import math
from collections.abc import Callable, Iterator, Sequence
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


def _push_all(function: Function, args: Sequence[Any], directions: Sequence[Any]) -> Any:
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


def _flat(batch: Array) -> Array:
    return batch.reshape(len(batch), -1)


def _seeds(like: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """For each entry of a point, the batch that is 1 there and 0 elsewhere."""
    for unit in np.eye(math.prod(shape), dtype=like.dtype):
        yield np.full((len(like), *shape), unit.reshape(shape))


def _directions(args: Sequence[Array]) -> Iterator[tuple[int, Array]]:
    for place, arg in enumerate(args):
        for seed in _seeds(arg, arg.shape[1:]):
            yield place, seed


def _stack(parts: Sequence[Array], axis: int) -> Array:
    return np.expand_dims(parts[0], axis) if len(parts) == 1 else np.stack(parts, axis)


def _join(parts: Sequence[Array]) -> Array:
    flat = [_flat(part) for part in parts]
    return flat[0] if len(flat) == 1 else np.concatenate(flat, axis=1)


@dataclass
class Derivatives:
    """The modes of one function. Everything around the passes is numpy, which compiles nothing."""

    function: Function
    result_shape: tuple[int, ...]
    compiled: bool
    one_sample: bool  # batches hold one point, which the function gets without the batch's axis
    _passes: dict[tuple[Any, ...], Function] = field(default_factory=dict)

    def run(self, method: str, args: Sequence[Array], cotangent: float = 1.0) -> Array:
        methods: dict[str, Function] = {
            "value": self._value,
            "reverse": partial(self._reverse, cotangent),
            "forward": self._forward,
            running.ZERO_COTANGENT: self._zero_cotangent,
            running.ZERO_TANGENTS: self._zero_tangents,
            running.REVERSE_OVER_REVERSE: partial(self._second, _pull_pull, 1),
            running.FORWARD_OVER_REVERSE: partial(self._second, _push_pull, 2),
            running.FORWARD_OVER_FORWARD: self._forward_twice,
        }
        return methods[method](tuple(args))

    def _put(self, batch: Array) -> Any:
        array = jax.device_put(batch[0] if self.one_sample else batch)
        if array.dtype != batch.dtype:
            raise TypeError(f"JAX turned {batch.dtype} into {array.dtype}")
        return array

    def _get(self, array: Any) -> Array:
        return np.asarray(array)[None] if self.one_sample else np.asarray(array)

    def _pass(self, kind: Function, *places: int) -> Function:
        """A pass from numpy to numpy."""
        if (kind, places) not in self._passes:
            bound = partial(kind, self.function, *places)
            self._passes[kind, places] = jax.jit(bound) if self.compiled else bound
        run = self._passes[kind, places]
        return lambda *arrays: jax.tree.map(self._get, run(*jax.tree.map(self._put, arrays)))

    def _cotangents(self, args: Sequence[Array]) -> Iterator[Array]:
        return _seeds(args[0], self.result_shape)

    def _value(self, args: Sequence[Array]) -> Array:
        return _flat(self._pass(_value)(args))

    def _reverse(self, cotangent: float, args: Sequence[Array]) -> Array:
        seeds = (unit * unit.dtype.type(cotangent) for unit in self._cotangents(args))
        if self.compiled:
            rows = [self._pass(_pull)(args, seed) for seed in seeds]
        else:
            pull = jax.vjp(self.function, *map(self._put, args))[1]
            rows = [tuple(map(self._get, pull(self._put(seed)))) for seed in seeds]
        return _stack([_join(row) for row in rows], 1)

    def _forward(self, args: Sequence[Array]) -> Array:
        columns = [self._pass(_push, place)(args, seed) for place, seed in _directions(args)]
        return _stack([_flat(column) for column in columns], 2)

    def _zero_cotangent(self, args: Sequence[Array]) -> Array:
        zero = np.zeros((len(args[0]), *self.result_shape), args[0].dtype)
        gradient = _join(self._pass(_pull)(args, zero))
        return np.repeat(gradient[:, None], zero[0].size, axis=1)

    def _zero_tangents(self, args: Sequence[Array]) -> Array:
        zeros = [np.zeros(arg.shape, arg.dtype) for arg in args]
        tangent = _flat(self._pass(_push_all)(args, tuple(zeros)))
        return np.repeat(tangent[:, :, None], sum(zero[0].size for zero in zeros), axis=2)

    def _forward_twice(self, args: Sequence[Array]) -> Array:
        def row(inner: int, first: Array) -> Array:
            passes = ((self._pass(_push_push, inner, i), unit) for i, unit in _directions(args))
            return _stack([_flat(one(args, first, unit)) for one, unit in passes], 2)

        return _stack([row(*direction) for direction in _directions(args)], 2)

    def _second(self, kind: Function, axis: int, args: Sequence[Array]) -> Array:
        """Each direction gives a row of a Hessian (axis 1) or a column (axis 2)."""

        def line(seed: Array, place: int, unit: Array) -> Array:
            passes = (self._pass(kind, place, other) for other in range(len(args)))
            return _join([one(args, seed, unit) for one in passes])

        hessians = [
            _stack([line(seed, *direction) for direction in _directions(args)], axis)
            for seed in self._cotangents(args)
        ]
        return _stack(hessians, 1)
