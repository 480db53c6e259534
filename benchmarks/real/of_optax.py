"""Optax."""

import numpy as np
import optax

from benchmarks.real import ROWS, P, Q, U, V, real

FUNCTIONS = {
    "huber_loss": real(optax.huber_loss, U, V),
    "log_cosh": real(optax.log_cosh, U, V),
    "cosine_distance": real(optax.cosine_distance, U, V),
    "softmax_cross_entropy": real(optax.softmax_cross_entropy, U, P),
    "with_integer_labels": real(
        optax.softmax_cross_entropy_with_integer_labels, ROWS, np.array([2, 0])
    ),
    "sigmoid_binary_cross_entropy": real(optax.sigmoid_binary_cross_entropy, U, Q),
    "sigmoid_focal_loss": real(lambda z: optax.sigmoid_focal_loss(z, np.array([1, 0, 1])), U),
    "kl_divergence": real(optax.losses.kl_divergence, U, P),
    "safe_norm": real(lambda x: optax.safe_norm(x, 1e-3), U),
    "tree_norm": real(lambda a, b: optax.tree.norm({"a": a, "b": b}), U, 0.5),
    "projection_l2_ball": real(optax.projections.projection_l2_ball, U),
    "projection_simplex": real(optax.projections.projection_simplex, U),
}
