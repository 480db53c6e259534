"""kornia."""

from kornia import color, filters, losses
from kornia.geometry import conversions

from benchmarks.real import IMAGE, PIXEL, QUATERNION, ROTATION, U, V, real

FUNCTIONS = {
    "rgb_to_hsv": real(color.rgb_to_hsv, PIXEL),
    "rgb_to_lab": real(color.rgb_to_lab, PIXEL),
    "rgb_to_linear_rgb": real(color.rgb_to_linear_rgb, PIXEL),
    "linear_rgb_to_rgb": real(color.linear_rgb_to_rgb, PIXEL),
    "rgb_to_ycbcr": real(color.rgb_to_ycbcr, PIXEL),
    "sobel": real(filters.sobel, IMAGE),
    "total_variation": real(losses.total_variation, IMAGE),
    "charbonnier_loss": real(losses.charbonnier_loss, U, V),
    "axis_angle_to_rotation_matrix": real(conversions.axis_angle_to_rotation_matrix, [U]),
    "axis_angle_to_quaternion": real(conversions.axis_angle_to_quaternion, U),
    "quaternion_to_axis_angle": real(
        conversions.quaternion_to_axis_angle, QUATERNION, spaces={"quaternion": "unit"}
    ),
    "rotation_matrix_to_quaternion": real(
        conversions.rotation_matrix_to_quaternion, ROTATION, spaces={"rotation_matrix": "rotation"}
    ),
    "convert_points_from_homogeneous": real(conversions.convert_points_from_homogeneous, [U]),
}
