"""JAX's own ops, each bound to the function that its documentation states."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import special
from jax.scipy.spatial.transform import Rotation

from gradharness.backends.base import Stall
from gradharness.backends.table import Only

LONG_SERIES = Stall(
    lambda a, x: (a > 1e7) & (abs(x - a) < 1e-4 * a),
    "with x near an a above 1e7, JAX's series takes up to minutes",
)


def attention(scores: jax.Array, values: jax.Array) -> jax.Array:
    """With a query of 0, the bias is the whole score."""
    column = values[..., None, None]
    keys = jnp.zeros_like(column)
    return jax.nn.dot_product_attention(keys[:, :1], keys, column, scores[:, None, None])[
        :, 0, 0, 0
    ]


NATIVE = {
    # Powers
    "sqrt": jnp.sqrt,
    "rsqrt": lax.rsqrt,
    "cbrt": jnp.cbrt,
    "reciprocal": jnp.reciprocal,
    "square": jnp.square,
    "divide": jnp.divide,
    "pow": jnp.pow,
    "hypot": jnp.hypot,
    "fmod": jnp.fmod,
    "remainder": jnp.remainder,
    "norm": lambda v: jnp.linalg.norm(v, axis=-1),
    # Exponentials
    "exp": jnp.exp,
    "exp2": jnp.exp2,
    "expm1": jnp.expm1,
    "log": jnp.log,
    "log2": jnp.log2,
    "log10": jnp.log10,
    "log1p": jnp.log1p,
    "logaddexp": jnp.logaddexp,
    "log1mexp": lambda x: jax.nn.log1mexp(-x),  # JAX's is log(1 - exp(-x))
    "xlogy": special.xlogy,
    "xlog1py": special.xlog1py,
    "entr": special.entr,
    "rel_entr": special.rel_entr,
    "logit": special.logit,
    # Trigonometric
    "sin": jnp.sin,
    "cos": jnp.cos,
    "tan": jnp.tan,
    "asin": jnp.asin,
    "acos": jnp.acos,
    "atan": jnp.atan,
    "atan2": jnp.atan2,
    "sinc": jnp.sinc,
    "sinh": jnp.sinh,
    "cosh": jnp.cosh,
    "tanh": jnp.tanh,
    "asinh": jnp.asinh,
    "acosh": jnp.acosh,
    "atanh": jnp.atanh,
    # Kinks and jumps
    "abs": jnp.abs,
    "maximum": jnp.maximum,
    "minimum": jnp.minimum,
    "clip": lambda x, lo, hi: jnp.clip(x, lo, hi),
    "clip.lax": lambda x, lo, hi: lax.clamp(x.dtype.type(lo), x, x.dtype.type(hi)),
    "sign": jnp.sign,
    "floor": jnp.floor,
    "copysign": jnp.copysign,
    # Activations
    "relu": jax.nn.relu,
    "relu6": jax.nn.relu6,
    "leaky_relu": lambda x, slope: jax.nn.leaky_relu(x, slope),
    "elu": jax.nn.elu,
    "selu": jax.nn.selu,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "gelu_tanh": jax.nn.gelu,
    "silu": jax.nn.silu,
    "mish": jax.nn.mish,
    "sigmoid": jax.nn.sigmoid,
    "log_sigmoid": jax.nn.log_sigmoid,
    "softplus": Only(lambda x, beta: jax.nn.softplus(x), params={"beta": 1.0}),
    "softsign": jax.nn.soft_sign,
    "hardtanh": Only(lambda x, lo, hi: jax.nn.hard_tanh(x), params={"lo": -1.0, "hi": 1.0}),
    "hardsigmoid": jax.nn.hard_sigmoid,
    "hardswish": jax.nn.hard_swish,
    # Special functions
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "erfcx": lambda x: special.erfcx(x),
    "ndtr": special.ndtr,
    "ndtri": special.ndtri,
    "log_ndtr": special.log_ndtr,
    "ldexp": lambda x, n: jnp.ldexp(x, int(n)),
    "betaln": special.betaln,
    "gammainc": Only(special.gammainc, stall=LONG_SERIES),
    "gammaincc": Only(special.gammaincc, stall=LONG_SERIES),
    "betainc": lambda x, a, b: special.betainc(a, b, x),
    "polygamma": lambda x, n: special.polygamma(int(n), x),
    "lgamma": special.gammaln,
    "digamma": special.digamma,
    "i0": jnp.i0,
    "i0.scipy": special.i0,
    "i0e": special.i0e,
    "i1": special.i1,
    "i1e": special.i1e,
    # Vectors
    "norm_l1": lambda v: jnp.linalg.norm(v, ord=1, axis=-1),
    "norm_inf": lambda v: jnp.linalg.norm(v, ord=jnp.inf, axis=-1),
    # Reductions
    "logsumexp": lambda v: jax.nn.logsumexp(v, axis=-1),
    "softmax": lambda v: jax.nn.softmax(v, axis=-1),
    "log_softmax": lambda v: jax.nn.log_softmax(v, axis=-1),
    "prod": lambda v: jnp.prod(v, axis=-1),
    "std": lambda v, correction: jnp.std(v, axis=-1, correction=correction),
    "amax": lambda v: jnp.max(v, axis=-1),
    "var": lambda v, correction: jnp.var(v, axis=-1, correction=correction),
    "norm_p": lambda v, p: jnp.linalg.norm(v, ord=p, axis=-1),
    "cumprod": lambda v: jnp.cumprod(v, axis=-1),
    "logcumsumexp": lambda v: lax.cumlogsumexp(v, axis=v.ndim - 1),
    # Rotations
    "rotvec_to_quat": lambda v: Rotation.from_rotvec(v).as_quat(),
    "rotvec_to_matrix": lambda v: Rotation.from_rotvec(v).as_matrix(),
    "quat_to_rotvec": lambda q: Rotation.from_quat(q).as_rotvec(),
    "matrix_to_quat": lambda R: Rotation.from_matrix(R).as_quat(),
    "matrix_to_rotvec": lambda R: Rotation.from_matrix(R).as_rotvec(),
    "rotation_distance": lambda p, q: (
        Rotation.from_quat(p).inv() * Rotation.from_quat(q)
    ).magnitude(),
    # Layers
    "layer_norm": lambda v, eps: jax.nn.standardize(v, epsilon=eps),
    "attention": attention,
    # Linear algebra
    "det": jnp.linalg.det,
    "slogdet": jnp.linalg.slogdet,
    "inv": jnp.linalg.inv,
    "solve": lambda A, b: jnp.linalg.solve(A, b[..., None])[..., 0],
    "cholesky": jnp.linalg.cholesky,
    "eigvalsh": jnp.linalg.eigvalsh,
    "svdvals": jnp.linalg.svdvals,
    "matrix_exp": jax.scipy.linalg.expm,
    "eigh": jnp.linalg.eigh,
    "svd": lambda A: jnp.linalg.svd(A, full_matrices=False),
    "qr": jnp.linalg.qr,
    "polar": jax.vmap(lambda A: jax.scipy.linalg.polar(A, method="svd")[0]),
    "nuclear_norm": lambda A: jnp.linalg.matrix_norm(A, ord="nuc"),
    "spectral_norm": lambda A: jnp.linalg.matrix_norm(A, ord=2),
    # Complex numbers
    "complex_abs": jnp.abs,
    "complex_angle": jnp.angle,
    "complex_sign": jnp.sign,
    "complex_sqrt": jnp.sqrt,
    "complex_log": jnp.log,
    "complex_exp": jnp.exp,
    "complex_pow": jnp.pow,
    "complex_divide": jnp.divide,
}
