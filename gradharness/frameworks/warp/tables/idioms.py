"""What people write by hand in Warp. A lambda here becomes a generic @wp.func.

Warp has no rotation vectors. Its builtins take an axis and an angle, so `idiom.axis_angle` splits
the vector with `normalize` and `length`, or joins the two by a product. That is no native op: its
faults at the identity belong to the composition.
"""

from typing import Any

import warp as wp

from gradharness.backends import traps
from gradharness.backends.table import Idiom
from gradharness.frameworks.warp.calls.source import real


@wp.func
def guarded_sinc(x: Any) -> Any:
    if x == real(0.0):
        return real(1.0)
    t = real(wp.static(wp.pi)) * x
    return wp.sin(t) / t


@wp.func
def axis_times_angle(q: Any) -> Any:
    axis, angle = wp.quat_to_axis_angle(q)
    return axis * angle


@wp.func
def cosine(a: Any, b: Any) -> Any:
    return wp.dot(a, b) / (wp.length(a) * wp.length(b))


@wp.func
def log_sum_exp(v: Any) -> Any:
    return wp.log(wp.exp(v[0]) + wp.exp(v[1]) + wp.exp(v[2]))


@wp.func
def rodrigues(v: Any) -> Any:
    angle = wp.length(v)
    k = wp.skew(v / angle)
    return wp.identity(3, dtype=real) + wp.sin(angle) * k + (real(1.0) - wp.cos(angle)) * (k @ k)


@wp.func
def acos_rotvec(q: Any) -> Any:
    w = wp.abs(q[3])
    factor = real(2.0) * wp.sign(q[3]) * wp.acos(w) / wp.sqrt(real(1.0) - w * w)
    return wp.vector(q[0], q[1], q[2]) * factor


IDIOMS = {
    "acos.clamp": Idiom(
        lambda x: wp.acos(wp.clamp(x, real(-1.0), real(1.0))),
        traps.WARP_CLAMP,
        instead=traps.PAST_THE_END["acos"],
    ),
    "acos_clamped.eps_1e_8": Idiom(
        lambda x, eps: wp.acos(wp.clamp(x, eps - real(1.0), real(1.0) - eps)),
        traps.CLAMP_ROUNDS_TO_ONE,
        params={"eps": 1e-8},
        instead="safe.acos_clamped(x, 1e-8)",
    ),
    "acos_clamped.eps_1e_7": Idiom(
        lambda x, eps: wp.acos(wp.clamp(x, eps - real(1.0), real(1.0) - eps)),
        traps.CLAMP_IN_FLOAT32,
        params={"eps": 1e-7},
    ),
    "sinc.guarded": Idiom(guarded_sinc, traps.SINC_GUARD),
    "norm.sqrt_dot": Idiom(lambda v: wp.sqrt(wp.dot(v, v)), traps.ROOT_OF_SQUARES),
    "hypot.sqrt_squares": Idiom(lambda x, y: wp.sqrt(x * x + y * y), traps.ROOT_OF_SQUARES),
    "entr.where": Idiom(
        lambda x: wp.where(x > real(0.0), -x * wp.log(x), real(0.0)),
        traps.SINGLE_WHERE,
        instead=traps.PAST_THE_END["entr"],
    ),
    "softplus.log_exp": Idiom(
        lambda x, beta: wp.log(real(1.0) + wp.exp(x)), traps.EXP_OVERFLOWS, params={"beta": 1.0}
    ),
    "sigmoid.quotient": Idiom(lambda x: real(1.0) / (real(1.0) + wp.exp(-x)), traps.EXP_OVERFLOWS),
    "log1mexp.log_exp": Idiom(lambda x: wp.log(real(1.0) - wp.exp(x)), traps.ONE_MINUS_EXP),
    "xlogy.product": Idiom(lambda x, y: x * wp.log(y), traps.ZERO_TIMES_LOG),
    "log_cosh.composed": Idiom(lambda x: wp.log(wp.cosh(x)), traps.COSH_OVERFLOWS),
    "logaddexp.log_exp": Idiom(lambda x, y: wp.log(wp.exp(x) + wp.exp(y)), traps.SUM_OF_EXPS),
    "log_sigmoid.composed": Idiom(
        lambda x: wp.log(real(1.0) / (real(1.0) + wp.exp(-x))), traps.SIGMOID_UNDERFLOWS
    ),
    "normalize.divide": Idiom(
        lambda v, eps: v / wp.length(v), traps.DIVIDES_BY_LENGTH, params={"eps": 0.0}
    ),
    "distance.sqrt_dot": Idiom(lambda a, b: wp.sqrt(wp.dot(a - b, a - b)), traps.ROOT_OF_SQUARES),
    "cosine_similarity.divide": Idiom(
        lambda a, b, eps: cosine(a, b), traps.DIVIDES_BY_LENGTH, params={"eps": 0.0}
    ),
    "angle_between.acos_dot": Idiom(lambda a, b: wp.acos(cosine(a, b)), traps.WARP_ACOS_OF_COSINE),
    "logsumexp.log_exp": Idiom(log_sum_exp, traps.UNSHIFTED_EXPS, lengths=(3,)),
    "rotvec_to_quat.divide": Idiom(
        lambda v: wp.quat_from_axis_angle(v / wp.length(v), wp.length(v)), traps.DIVIDES_BY_ANGLE
    ),
    "rotvec_to_quat.axis_angle": Idiom(
        lambda v: wp.quat_from_axis_angle(wp.normalize(v), wp.length(v)), traps.AXIS_AND_ANGLE
    ),
    "rotvec_to_matrix.axis_angle": Idiom(
        lambda v: wp.quat_to_matrix(wp.quat_from_axis_angle(wp.normalize(v), wp.length(v))),
        traps.AXIS_AND_ANGLE,
    ),
    "quat_to_rotvec.axis_angle": Idiom(axis_times_angle, traps.AXIS_AND_ANGLE),
    "rotvec_to_matrix.rodrigues": Idiom(rodrigues, traps.DIVIDES_BY_ANGLE),
    "quat_to_rotvec.acos": Idiom(acos_rotvec, traps.ACOS_OF_W),
}
