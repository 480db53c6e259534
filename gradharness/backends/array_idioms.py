"""What people write by hand, where it is the same in torch and in JAX.

It is written in numpy. Each backend reads this text in its own `spelling`, so that reproducers and
the report quote the code that its users write.
"""

import numpy as np

from gradharness.backends import traps
from gradharness.backends.table import Idiom


def guarded_sinc(x: np.ndarray) -> np.ndarray:
    t = np.pi * np.where(x == 0, 1.0, x)
    return np.where(x == 0, 1.0, np.sin(t) / t)


def length(v: np.ndarray) -> np.ndarray:
    return np.linalg.norm(v, axis=-1)


def cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(-1) / (length(a) * length(b))


def half_angle_quaternion(v: np.ndarray) -> np.ndarray:
    angle = length(v)[..., None]
    return np.concatenate([v / angle * np.sin(angle / 2), np.cos(angle / 2)], -1)


def acos_rotvec(q: np.ndarray) -> np.ndarray:
    q = np.where(q[..., 3:] < 0, -q, q)
    w = q[..., 3:]
    return 2 * np.acos(w) * q[..., :3] / np.sqrt(1 - w * w)


IDIOMS = {
    "acos.clamp": Idiom(
        lambda x: np.acos(np.clip(x, -1, 1)), traps.CLAMP_TO_ONE, instead=traps.PAST_THE_END["acos"]
    ),
    "acos_clamped.eps_1e_8": Idiom(
        lambda x, eps: np.acos(np.clip(x, -1 + eps, 1 - eps)),
        traps.CLAMP_ROUNDS_TO_ONE,
        params={"eps": 1e-8},
        instead="safe.acos_clamped(x, 1e-8)",
    ),
    "acos_clamped.eps_1e_7": Idiom(
        lambda x, eps: np.acos(np.clip(x, -1 + eps, 1 - eps)),
        traps.CLAMP_IN_FLOAT32,
        params={"eps": 1e-7},
    ),
    "sinc.guarded": Idiom(guarded_sinc, traps.SINC_GUARD),
    "hypot.sqrt_squares": Idiom(lambda x, y: np.sqrt(x * x + y * y), traps.ROOT_OF_SQUARES),
    "entr.where": Idiom(
        lambda x: np.where(x > 0, -x * np.log(x), 0.0),
        traps.SINGLE_WHERE,
        instead=traps.PAST_THE_END["entr"],
    ),
    "softplus.log_exp": Idiom(
        lambda x, beta: np.log(1 + np.exp(x)), traps.EXP_OVERFLOWS, params={"beta": 1.0}
    ),
    "sigmoid.quotient": Idiom(lambda x: 1 / (1 + np.exp(-x)), traps.EXP_OVERFLOWS),
    "log1mexp.log_exp": Idiom(lambda x: np.log(1 - np.exp(x)), traps.ONE_MINUS_EXP),
    "xlogy.product": Idiom(lambda x, y: x * np.log(y), traps.ZERO_TIMES_LOG),
    "log_cosh.composed": Idiom(lambda x: np.log(np.cosh(x)), traps.COSH_OVERFLOWS),
    "logaddexp.log_exp": Idiom(lambda x, y: np.log(np.exp(x) + np.exp(y)), traps.SUM_OF_EXPS),
    "normalize.divide": Idiom(
        lambda v, eps: v / length(v)[..., None], traps.DIVIDES_BY_LENGTH, params={"eps": 0.0}
    ),
    "distance.sqrt_dot": Idiom(lambda a, b: np.sqrt(((a - b) ** 2).sum(-1)), traps.ROOT_OF_SQUARES),
    "cosine_similarity.divide": Idiom(
        lambda a, b, eps: cosine(a, b), traps.DIVIDES_BY_LENGTH, params={"eps": 0.0}
    ),
    "angle_between.acos_dot": Idiom(lambda a, b: np.acos(cosine(a, b)), traps.ACOS_OF_COSINE),
    "angle_between.atan2_cross": Idiom(
        lambda a, b: np.atan2(length(np.linalg.cross(a, b)), (a * b).sum(-1)),
        traps.ROOT_OF_CROSS,
        lengths=(3,),
    ),
    "logsumexp.log_exp": Idiom(lambda v: np.log(np.exp(v).sum(-1)), traps.UNSHIFTED_EXPS),
    "softmax.quotient": Idiom(
        lambda v: np.exp(v) / np.exp(v).sum(-1)[..., None], traps.UNSHIFTED_EXPS
    ),
    "std.sqrt_var": Idiom(
        lambda v, correction: np.sqrt(v.var(-1, ddof=0)),
        traps.ROOT_OF_VARIANCE,
        params={"correction": 0.0},
    ),
    "rotvec_to_quat.divide": Idiom(half_angle_quaternion, traps.DIVIDES_BY_ANGLE),
    "quat_to_rotvec.acos": Idiom(acos_rotvec, traps.ACOS_OF_W),
}
