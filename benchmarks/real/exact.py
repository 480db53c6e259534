"""Textbook forms in mpmath, for alarms at inputs where float64 cannot be the judge either."""

import numpy as np
from mpmath import mp

_EPS = 2.0**-52  # torch.distributions keeps a float64 probability this far from 0 and 1


def _length(v: np.ndarray) -> mp.mpf:
    return mp.sqrt((v * v).sum())


def _log_softmax(v: np.ndarray) -> np.ndarray:
    return v - mp.log(sum(map(mp.exp, v)))


def binary_cross_entropy(p: np.ndarray, y: np.ndarray) -> list:
    terms = (b * mp.log(a) + (1 - b) * mp.log(1 - a) for a, b in zip(p, y, strict=True))
    return [-sum(terms) / len(p)]


def poisson_nll_loss(z: np.ndarray, y: np.ndarray) -> list:
    return [(sum(map(mp.exp, z)) - (y * z).sum()) / len(z)]


def soft_margin_loss(z: np.ndarray) -> list:
    return [sum(mp.log1p(mp.exp(-margin)) for margin in z * [1, -1, 1]) / len(z)]


def categorical_kl(a: np.ndarray, b: np.ndarray) -> list:
    pairs = zip(_log_softmax(a), _log_softmax(b), strict=True)
    return [sum(mp.exp(p) * (p - q) for p, q in pairs)]


def bernoulli_kl(p: np.ndarray, q: np.ndarray) -> list:
    a, b = (min(max(x.item(), mp.mpf(_EPS)), 1 - mp.mpf(_EPS)) for x in (p, q))
    return [p.item() * mp.log(a / b) + (1 - p.item()) * mp.log((1 - a) / (1 - b))]


def angle_by_chord(first: np.ndarray, second: np.ndarray) -> list:
    factor = 1 / (2 * np.sqrt(2))  # as a float: at a half turn, its last digit matters
    return [2 * mp.asin(min(_length(second - first) * float(factor), 1))]


def angle_by_trace(first: np.ndarray, second: np.ndarray) -> list:
    return [mp.acos(min(max(((first * second).sum() - 1) / 2, -1), 1))]


def gram_schmidt(matrix: np.ndarray) -> list:
    first = matrix[:, 0] / _length(matrix[:, 0])
    rest = matrix[:, 1] - first * (first * matrix[:, 1]).sum()
    second = rest / _length(rest)
    return list(np.column_stack([first, second, np.cross(first, second)]).flat)


def roll_pitch_yaw(q: np.ndarray) -> list:
    w, x, y, z = q
    return [
        mp.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        mp.asin(2 * (w * y - z * x)),
        mp.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    ]


def se3_exp(twist: np.ndarray) -> list:
    shift, turn = twist[:3], twist[3:]
    angle, once = _length(turn), np.cross(turn, shift)
    moved = shift + once * (1 - mp.cos(angle)) / angle**2
    moved += np.cross(turn, once) * (angle - mp.sin(angle)) / angle**3
    return [mp.cos(angle / 2), *(turn * mp.sin(angle / 2) / angle), *moved]
