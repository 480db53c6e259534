"""Each way to differentiate a batched JAX function. Results have the shapes of `Backend`.

A pass takes its seeds as arguments, so that one compilation serves a whole Jacobian.
"""

from collections.abc import Callable, Iterator, Sequence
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
    function: Function, inner: int, outer: int, args: Sequence[Any], seed: Any, direction: Any
) -> Any:
    return _push(_gradient(function, inner, seed), outer, args, direction)


def _flat(batch: Any) -> Array:
    return np.asarray(batch).reshape(len(batch), -1)


def _stack(parts: Sequence[Array], axis: int) -> Array:
    return np.expand_dims(parts[0], axis) if len(parts) == 1 else np.stack(parts, axis)


def _join(parts: Sequence[Any]) -> Array:
    flat = [_flat(part) for part in parts]
    return flat[0] if len(flat) == 1 else np.concatenate(flat, axis=1)


class Derivatives:
    """The modes of one function. Everything around the passes is numpy, which compiles nothing."""

    def __init__(self, function: Function, result_shape: tuple[int, ...], compiled: bool) -> None:
        self._function = function
        self._result_shape = result_shape
        self._compiled = compiled
        self._passes: dict[tuple[Any, ...], Function] = {}

    def run(self, method: str, arrays: Sequence[Array]) -> Array:
        args = tuple(jax.device_put(array) for array in arrays)
        if any(arg.dtype != array.dtype for arg, array in zip(args, arrays, strict=True)):
            raise TypeError(f"JAX turned {arrays[0].dtype} into {args[0].dtype}")
        return {
            "value": self._value,
            "reverse": self._reverse,
            "forward": self._forward,
            running.ZERO_COTANGENT: self._zero_cotangent,
            running.ZERO_TANGENTS: self._zero_tangents,
            running.REVERSE_OVER_REVERSE: self._reverse_over_reverse,
            running.FORWARD_OVER_REVERSE: self._forward_over_reverse,
        }[method](args)

    def _pass(self, kind: Function, *places: int) -> Function:
        if (kind, places) not in self._passes:

            def bound(*arrays: Any) -> Any:
                return kind(self._function, *places, *arrays)

            self._passes[kind, places] = jax.jit(bound) if self._compiled else bound
        return self._passes[kind, places]

    def _seeds(self, like: Any, shape: tuple[int, ...]) -> Iterator[Any]:
        for unit in np.eye(int(np.prod(shape)), dtype=like.dtype):
            yield jax.device_put(np.tile(unit, len(like)).reshape(len(like), *shape))

    def _cotangents(self, args: Sequence[Any]) -> Iterator[Any]:
        return self._seeds(args[0], self._result_shape)

    def _directions(self, args: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        for place, arg in enumerate(args):
            for seed in self._seeds(arg, arg.shape[1:]):
                yield place, seed

    def _value(self, args: Sequence[Any]) -> Array:
        return _flat(self._pass(_value)(args))

    def _reverse(self, args: Sequence[Any]) -> Array:
        if self._compiled:
            rows = [self._pass(_pull)(args, seed) for seed in self._cotangents(args)]
        else:
            pull = jax.vjp(self._function, *args)[1]
            rows = [pull(seed) for seed in self._cotangents(args)]
        return _stack([_join(row) for row in rows], 1)

    def _forward(self, args: Sequence[Any]) -> Array:
        columns = [self._pass(_push, place)(args, seed) for place, seed in self._directions(args)]
        return _stack([_flat(column) for column in columns], 2)

    def _zero_cotangent(self, args: Sequence[Any]) -> Array:
        zero = np.zeros((len(args[0]), *self._result_shape), args[0].dtype)
        gradient = _join(self._pass(_pull)(args, jax.device_put(zero)))
        return np.repeat(gradient[:, None], zero[0].size, axis=1)

    def _zero_tangents(self, args: Sequence[Any]) -> Array:
        zeros = [np.zeros(arg.shape, arg.dtype) for arg in args]
        tangent = _flat(self._pass(_push_all)(args, tuple(map(jax.device_put, zeros))))
        return np.repeat(tangent[:, :, None], sum(zero[0].size for zero in zeros), axis=2)

    def _reverse_over_reverse(self, args: Sequence[Any]) -> Array:
        def row(seed: Any, inner: int, unit: Any) -> Array:
            passes = (self._pass(_pull_pull, inner, outer) for outer in range(len(args)))
            return _join([one(args, seed, unit) for one in passes])

        hessians = [
            _stack([row(seed, *direction) for direction in self._directions(args)], 1)
            for seed in self._cotangents(args)
        ]
        return _stack(hessians, 1)

    def _forward_over_reverse(self, args: Sequence[Any]) -> Array:
        def column(seed: Any, outer: int, unit: Any) -> Array:
            passes = (self._pass(_push_pull, inner, outer) for inner in range(len(args)))
            return _join([one(args, seed, unit) for one in passes])

        hessians = [
            _stack([column(seed, *direction) for direction in self._directions(args)], 2)
            for seed in self._cotangents(args)
        ]
        return _stack(hessians, 1)
