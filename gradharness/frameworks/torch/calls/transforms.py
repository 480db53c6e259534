"""Hessians through `torch.func`, which has rules of its own and alone can nest forward mode."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from gradharness.backends import running
from gradharness.frameworks.torch.calls.modes import (
    Arguments,
    Function,
    Method,
    flat,
    join,
    seeds,
    stack,
)

FORWARD_OVER_REVERSE = f"func-{running.FORWARD_OVER_REVERSE}"
REVERSE_OVER_REVERSE = f"func-{running.REVERSE_OVER_REVERSE}"


def _alone(function: Function, args: Sequence[Tensor], place: int) -> Function:
    """As a function of one argument, with the others constant."""
    return lambda moved: function(*args[:place], moved, *args[place + 1 :])


def _tangent(function: Function, place: int, direction: Tensor) -> Function:
    return lambda *args: torch.func.jvp(
        _alone(function, args, place), (args[place],), (direction,)
    )[1]


def _gradient(function: Function, seed: Tensor) -> Function:
    """By all arguments, side by side."""
    return lambda *args: join(torch.func.vjp(function, *args)[1](seed))


def _directions(arguments: Arguments, size: float) -> Iterator[tuple[int, Tensor]]:
    return ((place, seed) for place, arg in enumerate(arguments()) for seed in seeds(arg, size))


def _jacobian_by_forward(function: Function, arguments: Arguments, size: float) -> Tensor:
    columns = [_tangent(function, *each)(*arguments()) for each in _directions(arguments, size)]
    return stack([flat(column) for column in columns], 2)


def _jacobian_by_reverse(function: Function, arguments: Arguments, size: float) -> Tensor:
    result, pull = torch.func.vjp(function, *arguments())[:2]
    return stack([join(pull(seed)) for seed in seeds(result, size)], 1)


def forward_over_forward(function: Function, arguments: Arguments, size: float) -> Tensor:
    def block(inner: int, outer: int) -> Tensor:
        """In one pass, on a copy of the batch for each pair of entries."""
        args = arguments()
        count, rows, columns = len(args[0]), args[inner][0].numel(), args[outer][0].numel()
        pairs = list(itertools.product(seeds(args[inner], size), seeds(args[outer], size)))
        first, second = (torch.cat(directions) for directions in zip(*pairs, strict=True))
        twice = _tangent(_tangent(function, inner, first), outer, second)
        numbers = twice(*(torch.cat([arg] * len(pairs)) for arg in args))
        return numbers.reshape(rows, columns, count, -1).permute(2, 3, 0, 1)

    places = range(len(arguments()))
    return torch.cat([torch.cat([block(i, j) for j in places], 3) for i in places], 2)


def forward_over_reverse(function: Function, arguments: Arguments, size: float) -> Tensor:
    gradients = (_gradient(function, seed) for seed in seeds(function(*arguments()), size))
    return stack([_jacobian_by_forward(gradient, arguments, size) for gradient in gradients], 1)


def reverse_over_reverse(function: Function, arguments: Arguments, size: float) -> Tensor:
    """One argument's gradient at a time, lest a zero cotangent meet another's infinity."""

    def rows(seed: Tensor, place: int) -> Tensor:
        def gradient(*args: Tensor) -> Tensor:
            return torch.func.vjp(function, *args)[1](seed)[place]

        return _jacobian_by_reverse(gradient, arguments, size)

    places, cotangents = range(len(arguments())), seeds(function(*arguments()), size)
    return stack([torch.cat([rows(seed, i) for i in places], 1) for seed in cotangents], 1)


METHODS: dict[str, Method] = {
    running.FORWARD_OVER_FORWARD: forward_over_forward,
    FORWARD_OVER_REVERSE: forward_over_reverse,
    REVERSE_OVER_REVERSE: reverse_over_reverse,
}
