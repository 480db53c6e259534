"""What people write by hand in JAX."""

import jax
import jax.numpy as jnp

from gradharness.backends import traps
from gradharness.backends.table import Idiom


def guarded_sinc(x: jax.Array) -> jax.Array:
    t = jnp.pi * jnp.where(x == 0, 1.0, x)
    return jnp.where(x == 0, 1.0, jnp.sin(t) / t)


IDIOMS = {
    "acos.clamp": Idiom(lambda x: jnp.acos(jnp.clip(x, -1, 1)), traps.CLAMP_TO_ONE),
    "acos_clamped.eps_1e_8": Idiom(
        lambda x, eps: jnp.acos(jnp.clip(x, -1 + eps, 1 - eps)),
        traps.CLAMP_ROUNDS_TO_ONE,
        params={"eps": 1e-8},
    ),
    "acos_clamped.eps_1e_7": Idiom(
        lambda x, eps: jnp.acos(jnp.clip(x, -1 + eps, 1 - eps)),
        traps.CLAMP_IN_FLOAT32,
        params={"eps": 1e-7},
    ),
    "sinc.guarded": Idiom(guarded_sinc, traps.SINC_GUARD),
    "norm.sqrt_dot": Idiom(lambda v: jnp.sqrt(jnp.vecdot(v, v)), traps.ROOT_OF_SQUARES),
    "hypot.sqrt_squares": Idiom(lambda x, y: jnp.sqrt(x * x + y * y), traps.ROOT_OF_SQUARES),
    "entr.where": Idiom(lambda p: jnp.where(p > 0, -p * jnp.log(p), 0.0), traps.SINGLE_WHERE),
    "softplus.log_exp": Idiom(
        lambda x, beta: jnp.log(1 + jnp.exp(x)), traps.EXP_OVERFLOWS, params={"beta": 1.0}
    ),
    "sigmoid.quotient": Idiom(lambda x: 1 / (1 + jnp.exp(-x)), traps.EXP_OVERFLOWS),
    "log1mexp.log_exp": Idiom(lambda x: jnp.log(1 - jnp.exp(x)), traps.ONE_MINUS_EXP),
    "xlogy.product": Idiom(lambda x, y: x * jnp.log(y), traps.ZERO_TIMES_LOG),
    "log_cosh.composed": Idiom(lambda x: jnp.log(jnp.cosh(x)), traps.COSH_OVERFLOWS),
    "logaddexp.log_exp": Idiom(lambda x, y: jnp.log(jnp.exp(x) + jnp.exp(y)), traps.SUM_OF_EXPS),
    "log_sigmoid.composed": Idiom(lambda x: jnp.log(jax.nn.sigmoid(x)), traps.SIGMOID_UNDERFLOWS),
}
