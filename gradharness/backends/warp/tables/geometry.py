"""Warp's vector and quaternion builtins, and the geometry that people write by hand.

Warp has no rotation vectors. Its builtins take an axis and an angle, so `idiom.axis_angle` splits
the vector with `normalize` and `length`, or joins the two by a product. That is no native op: its
faults at the identity belong to the composition.
"""

from typing import Any

import warp as wp

from gradharness.backends import traps
from gradharness.backends.table import Idiom, Only
from gradharness.backends.warp.source import real


@wp.func
def axis_times_angle(q: Any) -> Any:
    axis, angle = wp.quat_to_axis_angle(q)
    return axis * angle


NATIVE = {
    # Vectors
    "norm.quat": Only(lambda v: wp.length(wp.quaternion(v[0], v[1], v[2], v[3])), lengths=(4,)),
    "norm_l1": wp.norm_l1,
    "normalize": Only(lambda v, eps: wp.normalize(v), params={"eps": 0.0}),
    "normalize.quat": Only(
        lambda v, eps: wp.normalize(wp.quaternion(v[0], v[1], v[2], v[3])),
        params={"eps": 0.0},
        lengths=(4,),
    ),
    # Reductions
    "amax": lambda v: wp.max(v),
}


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
