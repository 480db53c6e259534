"""jaxlie."""

from jaxlie import SE2, SE3, SO2, SO3

from benchmarks.real import QUATERNION, ROTATION, U, V, exact, real

_UNIT = {"q": "unit"}

FUNCTIONS = {
    "so3_exp": real(lambda v: SO3.exp(v), U),
    "so3_log": real(lambda q: SO3(q).log(), QUATERNION, spaces=_UNIT),
    "so3_apply": real(lambda q, v: SO3(q).apply(v), QUATERNION, V, spaces=_UNIT),
    "so3_from_matrix": real(lambda R: SO3.from_matrix(R), ROTATION, spaces={"R": "rotation"}),
    "so3_as_rpy": real(
        lambda q: SO3(q).as_rpy_radians(), QUATERNION, exact=exact.roll_pitch_yaw, spaces=_UNIT
    ),
    "so2_log": real(lambda q: SO2(q).log(), [0.6, 0.8], spaces=_UNIT),
    "se2_exp": real(lambda v: SE2.exp(v), U),
    "se3_exp": real(lambda v: SE3.exp(v), [*V, *U], exact=exact.se3_exp),
}
