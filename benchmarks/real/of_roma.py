"""RoMa."""

import roma

from benchmarks.real import (
    OTHER_QUATERNION,
    OTHER_ROTATION,
    QUATERNION,
    ROTATION,
    U,
    V,
    exact,
    real,
)

_ROTATIONS = {"R1": "rotation", "R2": "rotation"}

FUNCTIONS = {
    "rotvec_to_unitquat": real(roma.rotvec_to_unitquat, U),
    "rotvec_to_rotmat": real(roma.rotvec_to_rotmat, U),
    "unitquat_to_rotvec": real(roma.unitquat_to_rotvec, QUATERNION, spaces={"quat": "unit"}),
    "unitquat_to_rotmat": real(roma.unitquat_to_rotmat, QUATERNION, spaces={"quat": "unit"}),
    "rotmat_to_unitquat": real(roma.rotmat_to_unitquat, ROTATION, spaces={"R": "rotation"}),
    "rotmat_geodesic_distance": real(
        roma.rotmat_geodesic_distance,
        ROTATION,
        OTHER_ROTATION,
        exact=exact.angle_by_chord,
        spaces=_ROTATIONS,
    ),
    "rotmat_geodesic_distance_naive": real(
        roma.rotmat_geodesic_distance_naive,
        ROTATION,
        OTHER_ROTATION,
        exact=exact.angle_by_trace,
        spaces=_ROTATIONS,
    ),
    "unitquat_geodesic_distance": real(
        roma.unitquat_geodesic_distance,
        QUATERNION,
        OTHER_QUATERNION,
        spaces={"q1": "unit", "q2": "unit"},
    ),
    "special_gramschmidt": real(
        roma.special_gramschmidt, [*zip(U, V, strict=True)], exact=exact.gram_schmidt
    ),
    "special_procrustes": real(roma.special_procrustes, [[1.0, 0.3], [-0.4, 2.0]]),
}
