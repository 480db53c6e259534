"""Derivatives of a batched function. Reproducers hold a copy of this file."""

import autograd.numpy as np
from autograd import make_jvp, make_vjp


def batched(function):
    return lambda *batches: np.stack([function(*point) for point in zip(*batches, strict=True)])


def flat(batch):
    return np.reshape(batch, (len(batch), -1))


def one_hot(like, index, size):
    """For each point, `size` at one entry and 0 at the others."""
    seed = np.zeros((len(like), like.size // len(like)), like.dtype)
    seed[:, index] = size
    return seed.reshape(like.shape)


def gradient(function, args, position, output, cotangent):
    pull_back, result = make_vjp(function, position)(*args)
    return flat(pull_back(one_hot(result, output, cotangent)))


def reverse(function, args, output, cotangent):
    parts = [gradient(function, args, i, output, cotangent) for i in range(len(args))]
    return np.concatenate(parts, axis=1)


def masked(function, args, output, seed):
    return reverse(function, args, output, cotangent=0)


def forward(function, args, output, tangent):
    columns = [
        flat(make_jvp(function, i)(*args)(one_hot(x, entry, tangent))[1])[:, output]
        for i, x in enumerate(args)
        for entry in range(x[0].size)
    ]
    return np.stack(columns, axis=1)


def second(function, args, output, seed):
    rows = [
        reverse(lambda *moved, i=i: gradient(function, moved, i, output, seed), args, entry, seed)
        for i, x in enumerate(args)
        for entry in range(x[0].size)
    ]
    return np.stack(rows, axis=1)
