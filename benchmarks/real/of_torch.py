"""torch.nn.functional."""

import torch
from torch.nn import functional as F

from benchmarks.real import IMAGE, ROWS, P, Q, U, V, W, exact, real

FUNCTIONS = {
    "normalize": real(lambda x: F.normalize(x, dim=-1), U),
    "cosine_similarity": real(lambda a, b: F.cosine_similarity(a, b, dim=-1), U, V),
    "pairwise_distance": real(lambda a, b: F.pairwise_distance(a, b), U, V),
    "layer_norm": real(lambda x: F.layer_norm(x, (3,)), U),
    "rms_norm": real(lambda x: F.rms_norm(x, (3,), eps=1e-6), U),
    "cross_entropy": real(F.cross_entropy, ROWS, torch.tensor([2, 0])),
    "binary_cross_entropy": real(
        lambda p, y: F.binary_cross_entropy(p, y), P, Q, exact=exact.binary_cross_entropy
    ),
    "bce_with_logits": real(lambda z, y: F.binary_cross_entropy_with_logits(z, y), U, Q),
    "kl_div": real(lambda z, p: F.kl_div(z.log_softmax(-1), p, reduction="sum"), U, P),
    "gaussian_nll_loss": real(F.gaussian_nll_loss, U, V, P),
    "poisson_nll_loss": real(F.poisson_nll_loss, U, P, exact=exact.poisson_nll_loss),
    "smooth_l1_loss": real(F.smooth_l1_loss, U, V),
    "soft_margin_loss": real(
        lambda z: F.soft_margin_loss(z, z.new_tensor([1, -1, 1])), U, exact=exact.soft_margin_loss
    ),
    "triplet_margin_loss": real(F.triplet_margin_loss, U, V, W),
    "glu": real(F.glu, [*U, 0.5]),
    "attention": real(lambda q, k: F.scaled_dot_product_attention(q, k, k), [[U]], [ROWS]),
    "conv_and_pool": real(
        lambda x, w: F.max_pool2d(F.conv2d(x, w), 2), IMAGE, [[[[0.5, -1], [2, 0.3]]]]
    ),
}
