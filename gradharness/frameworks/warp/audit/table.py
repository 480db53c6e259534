"""Calls of Warp's differentiable builtins. The auditor says what each array holds."""


def _each(arguments: str, names: str) -> list[str]:
    return [f"wp.{name}({arguments})" for name in names.split()]


CALLS = [
    # Numbers
    *_each("x", "abs neg cbrt exp sin cos tan atan sinh cosh tanh erf erfc degrees radians"),
    *_each("p", "sqrt log log2 log10"),
    *_each("s", "asin acos erfinv"),
    *_each("f", "erfcinv"),
    *_each("x, y", "add sub mul div mod min max atan2 copysign div_approx"),
    *_each("p, y", "pow"),
    *_each("x, -p, p", "clamp"),
    *_each("-p, p, x", "smoothstep"),
    *_each("x, y, f", "lerp"),
    *_each("x > y, y, z", "where"),
    # Vectors
    *_each("u", "length length_sq normalize abs min max skew diag norm_l1 norm_l2"),
    *_each("u, v", "dot cross outer cw_mul cw_div min max"),
    *_each("u, v, f", "lerp"),
    *_each("u, x", "mul div"),
    *_each("x, u", "div"),
    *_each("u", "norm_huber norm_pseudo_huber smooth_normalize"),
    *_each("u, v, u * 2.0, wp.cross(u, v), 1e-6", "closest_point_edge_edge"),
    *_each("wp.rand_init(1), u", "noise curlnoise"),
    *_each("wp.rand_init(1), u, 4, 4, 4", "pnoise"),
    # Matrices
    *_each("u, v, u - v", "matrix_from_cols matrix_from_rows"),
    *_each("A", "determinant inverse inverse_approx transpose trace get_diag"),
    *_each("C", "determinant inverse"),
    *_each("D", "determinant inverse"),
    *_each("A, B", "mul ddot cw_mul cw_div"),
    *_each("A, u", "mul"),
    *_each("u, A", "mul"),
    *_each("A, x", "div"),
    *_each("D, u", "transform_point transform_vector"),
    "a, b, c = wp.svd2(C); a @ wp.diag(b) @ wp.transpose(c)",
    "a, b, c = wp.svd3(A); a @ wp.diag(b) @ wp.transpose(c)",
    "a, b, c = wp.svd3(A); b",
    "a, b = wp.qr3(A); a @ b",
    "a, b = wp.eig3(S + wp.transpose(S)); a @ wp.diag(b) @ wp.transpose(a)",
    # Rotations. Those that are documented for unit quaternions get such.
    *_each("Q", "length length_sq normalize quat_inverse quat_to_matrix"),
    *_each("Q, R", "mul dot"),
    *_each("Q, u", "quat_rotate quat_rotate_inv"),
    *_each("x, y, z", "quat_rpy"),
    *_each("wp.normalize(u), x", "quat_from_axis_angle"),
    *_each("wp.normalize(Q), wp.normalize(R), f", "quat_slerp"),
    *_each("wp.quat_to_matrix(wp.normalize(Q))", "quat_from_matrix"),
    *_each("u, 0, 1, 2", "quat_from_euler"),
    *_each("wp.normalize(Q), 0, 1, 2", "quat_to_euler"),
    *_each("wp.normalize(Q)", "quat_to_rpy"),
    *_each(
        "wp.normalize(u), wp.normalize(Q)", "quat_twist quat_twist_angle quat_twist_angle_signed"
    ),
    "a, b = wp.quat_to_axis_angle(wp.normalize(Q)); a * b",
    # Rigid motions
    *_each("T", "transform_inverse transform_get_translation transform_get_rotation"),
    *_each("T", "transform_to_matrix"),
    *_each("wp.transform_to_matrix(T)", "transform_from_matrix"),
    *_each("T, V", "transform_twist transform_wrench"),
    *_each("V, u", "velocity_at_point"),
    "a, b, c = wp.transform_decompose(D); wp.quat_rotate(b, a) + c",
    *_each("T, U", "transform_multiply"),
    *_each("T, u", "transform_point transform_vector"),
    *_each("u, Q, v", "transform_compose"),
    *_each("V", "spatial_top spatial_bottom"),
    *_each("V, W", "spatial_dot spatial_cross spatial_cross_dual"),
    *_each("A, B", "spatial_adjoint"),
]
