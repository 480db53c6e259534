"""Warp's own functions."""

import numpy as np
import warp as wp

from benchmarks.real import OTHER_QUATERNION, QUATERNION, ROTATION, U, V, real
from gradharness.floats import Floats


@wp.func
def slerp(p: wp.quat, q: wp.quat, t: float) -> wp.quat:
    return wp.quat_slerp(p, q, t)


@wp.func
def from_matrix(R: wp.mat33) -> wp.quat:
    return wp.quat_from_matrix(R)


def plain_slerp(p: Floats, q: Floats, t: Floats) -> Floats:
    p, q = p / np.linalg.norm(p), q / np.linalg.norm(q)
    q = q if p @ q >= 0 else -q
    angle = 2 * np.arctan2(np.linalg.norm(p - q), np.linalg.norm(p + q)) / np.pi
    return ((1 - t) * np.sinc((1 - t) * angle) * p + t * np.sinc(t * angle) * q) / np.sinc(angle)


def plain_between(a: Floats, b: Floats) -> Floats:
    a, b = a / np.linalg.norm(a), b / np.linalg.norm(b)
    halfway = (a + b) / np.linalg.norm(a + b)
    return np.append(np.cross(a, halfway), a @ halfway)


FUNCTIONS = {
    "norm_l1": real(wp.norm_l1, U),
    "norm_huber": real(wp.norm_huber, U),
    "norm_pseudo_huber": real(wp.norm_pseudo_huber, U),
    "smooth_normalize": real(wp.smooth_normalize, U),
    "normalize": real(wp.normalize, U),
    "quat_between_vectors": real(wp.quat_between_vectors, U, V, plain=plain_between),
    "quat_to_rpy": real(wp.quat_to_rpy, QUATERNION, spaces={"q": "unit"}),
    "quat_twist_angle": real(wp.quat_twist_angle, U, QUATERNION, spaces={"q": "unit"}),
    "quat_slerp": real(
        slerp,
        QUATERNION,
        OTHER_QUATERNION,
        0.3,
        spaces={"p": "unit", "q": "unit"},
        where="0 <= t <= 1",
        plain=plain_slerp,
    ),
    "quat_from_matrix": real(from_matrix, ROTATION, spaces={"R": "rotation"}),
}
