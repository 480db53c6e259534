"""Warp's own functions."""

import warp as wp

from benchmarks.real import OTHER_QUATERNION, QUATERNION, ROTATION, U, V, real


@wp.func
def slerp(p: wp.quat, q: wp.quat, t: float) -> wp.quat:
    return wp.quat_slerp(p, q, t)


@wp.func
def from_matrix(R: wp.mat33) -> wp.quat:
    return wp.quat_from_matrix(R)


FUNCTIONS = {
    "norm_l1": real(wp.norm_l1, U),
    "norm_huber": real(wp.norm_huber, U),
    "norm_pseudo_huber": real(wp.norm_pseudo_huber, U),
    "smooth_normalize": real(wp.smooth_normalize, U),
    "normalize": real(wp.normalize, U),
    "quat_between_vectors": real(wp.quat_between_vectors, U, V),
    "quat_to_rpy": real(wp.quat_to_rpy, QUATERNION, spaces={"q": "unit"}),
    "quat_twist_angle": real(wp.quat_twist_angle, U, QUATERNION, spaces={"q": "unit"}),
    "quat_slerp": real(
        slerp,
        QUATERNION,
        OTHER_QUATERNION,
        0.3,
        spaces={"p": "unit", "q": "unit"},
        where="0 <= t <= 1",
    ),
    "quat_from_matrix": real(from_matrix, ROTATION, spaces={"R": "rotation"}),
}
