"""torch's own ops, each bound to the function that its documentation states."""

import torch
import torch.nn.functional as F

from gradharness.backends.base import Stall
from gradharness.backends.table import Only

LONG_RECURRENCE = Stall(
    lambda x: (x < -1e5) & (x != x.round()),
    "below -1e5, torch steps up to 0 one by one, which takes up to years",
)
# On the CPU the hang is a finding. On a GPU it would hold a card that others share.
LONG_RECURRENCE_ON_A_GPU = Stall(LONG_RECURRENCE.at, LONG_RECURRENCE.why, ("cuda",), ("second",))


def attention(scores: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """With a query of 0, the mask that is added is the whole score."""
    column = values[..., None]
    keys = torch.zeros_like(column)
    return F.scaled_dot_product_attention(keys[..., :1, :], keys, column, scores[..., None, :])[
        ..., 0, 0
    ]


NATIVE = {
    # Powers
    "sqrt": torch.sqrt,
    "rsqrt": torch.rsqrt,
    "reciprocal": torch.reciprocal,
    "square": torch.square,
    "divide": torch.divide,
    "pow": torch.pow,
    "hypot": torch.hypot,
    "fmod": torch.fmod,
    "remainder": torch.remainder,
    "norm": lambda v: torch.linalg.norm(v, dim=-1),
    # Exponentials
    "exp": torch.exp,
    "exp2": torch.exp2,
    "expm1": torch.expm1,
    "log": torch.log,
    "log2": torch.log2,
    "log10": torch.log10,
    "log1p": torch.log1p,
    "logaddexp": torch.logaddexp,
    "xlogy": torch.xlogy,
    "xlog1py": torch.special.xlog1py,
    "entr": torch.special.entr,
    "logit": torch.logit,
    # Trigonometric
    "sin": torch.sin,
    "cos": torch.cos,
    "tan": torch.tan,
    "asin": torch.asin,
    "acos": torch.acos,
    "atan": torch.atan,
    "atan2": torch.atan2,
    "sinc": torch.sinc,
    "sinh": torch.sinh,
    "cosh": torch.cosh,
    "tanh": torch.tanh,
    "asinh": torch.asinh,
    "acosh": torch.acosh,
    "atanh": torch.atanh,
    # Kinks and jumps
    "abs": torch.abs,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "clip": lambda x, lo, hi: torch.clamp(x, lo, hi),
    "sign": torch.sign,
    "floor": torch.floor,
    "copysign": torch.copysign,
    # Activations and losses
    "relu": torch.relu,
    "relu6": F.relu6,
    "leaky_relu": lambda x, slope: F.leaky_relu(x, slope),
    "elu": F.elu,
    "selu": F.selu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "mish": F.mish,
    "sigmoid": torch.sigmoid,
    "log_sigmoid": F.logsigmoid,
    "softplus_threshold": F.softplus,
    "softsign": F.softsign,
    "hardtanh": lambda x, lo, hi: F.hardtanh(x, lo, hi),
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
    "hardshrink": F.hardshrink,
    "softshrink": F.softshrink,
    "huber": lambda x, delta: F.huber_loss(x, torch.zeros_like(x), reduction="none", delta=delta),
    # Special functions
    "erf": torch.erf,
    "erfc": torch.erfc,
    "erfinv": torch.erfinv,
    "erfcx": torch.special.erfcx,
    "ndtr": torch.special.ndtr,
    "ndtri": torch.special.ndtri,
    "log_ndtr": torch.special.log_ndtr,
    "ldexp": lambda x, n: torch.ldexp(x, torch.tensor(int(n), device=x.device)),
    "gammainc": torch.special.gammainc,
    "gammaincc": torch.special.gammaincc,
    "polygamma": Only(lambda x, n: torch.polygamma(int(n), x), stall=LONG_RECURRENCE),
    "lgamma": torch.lgamma,
    "digamma": Only(torch.digamma, stall=LONG_RECURRENCE_ON_A_GPU),
    "i0": torch.special.i0,
    "i0e": torch.special.i0e,
    "i1": torch.special.i1,
    "i1e": torch.special.i1e,
    # Vectors
    "norm_l1": lambda v: torch.linalg.vector_norm(v, ord=1, dim=-1),
    "norm_inf": lambda v: torch.linalg.vector_norm(v, ord=torch.inf, dim=-1),
    "normalize": lambda v, eps: F.normalize(v, dim=-1, eps=eps),
    # Its eps is added to each difference, which makes another function.
    "distance": lambda a, b: F.pairwise_distance(a, b, eps=0.0),
    "cosine_similarity": lambda a, b, eps: F.cosine_similarity(a, b, dim=-1, eps=eps),
    # Reductions
    "logsumexp": lambda v: torch.logsumexp(v, dim=-1),
    "softmax": lambda v: torch.softmax(v, dim=-1),
    "log_softmax": lambda v: torch.log_softmax(v, dim=-1),
    "prod": lambda v: torch.prod(v, dim=-1),
    "std": lambda v, correction: torch.std(v, dim=-1, correction=correction),
    "amax": lambda v: torch.amax(v, dim=-1),
    "amax.max": lambda v: torch.max(v, dim=-1).values,
    "var": lambda v, correction: torch.var(v, dim=-1, correction=correction),
    "norm_p": lambda v, p: torch.linalg.vector_norm(v, ord=p, dim=-1),
    "cdist": torch.cdist,
    "cumprod": lambda v: torch.cumprod(v, dim=-1),
    "logcumsumexp": lambda v: torch.logcumsumexp(v, dim=-1),
    # Losses and layers
    "cross_entropy": lambda v, label: F.cross_entropy(
        v, torch.full(v.shape[:-1], int(label), device=v.device), reduction="none"
    ),
    "entropy": lambda v: torch.distributions.Categorical(logits=v, validate_args=False).entropy(),
    "kl_div": lambda x, y: F.kl_div(x, y, reduction="none"),
    "binary_cross_entropy": Only(
        lambda p, y, floor: F.binary_cross_entropy(p, y, reduction="none"), params={"floor": -100.0}
    ),
    "binary_cross_entropy_with_logits": lambda x, y: F.binary_cross_entropy_with_logits(
        x, y, reduction="none"
    ),
    "layer_norm": lambda v, eps: F.layer_norm(v, v.shape[-1:], eps=eps),
    "rms_norm": lambda v, eps: F.rms_norm(v, v.shape[-1:], eps=eps),
    "attention": attention,
    # Linear algebra
    "det": torch.linalg.det,
    "slogdet": torch.linalg.slogdet,
    "inv": lambda A: torch.linalg.inv_ex(A).inverse,
    "solve": lambda A, b: torch.linalg.solve_ex(A, b[..., None]).result[..., 0],
    "cholesky": lambda A: torch.linalg.cholesky_ex(A).L,
    "eigvalsh": torch.linalg.eigvalsh,
    "svdvals": torch.linalg.svdvals,
    "matrix_exp": torch.linalg.matrix_exp,
    "eigh": torch.linalg.eigh,
    "svd": torch.linalg.svd,
    "qr": torch.linalg.qr,
    "nuclear_norm": lambda A: torch.linalg.matrix_norm(A, "nuc"),
    "spectral_norm": lambda A: torch.linalg.matrix_norm(A, 2),
    # Complex numbers
    "complex_abs": torch.abs,
    "complex_angle": torch.angle,
    "complex_sign": torch.sgn,
    "complex_sqrt": torch.sqrt,
    "complex_log": torch.log,
    "complex_exp": torch.exp,
    "complex_pow": torch.pow,
    "complex_divide": torch.divide,
}
