"""What people write by hand in Warp. A lambda here becomes a generic @wp.func."""

from typing import Any

import warp as wp

from gradharness.backends import traps
from gradharness.backends.table import Idiom
from gradharness.backends.warp.source import real


@wp.func
def guarded_sinc(x: Any) -> Any:
    if x == real(0.0):
        return real(1.0)
    t = real(wp.static(wp.pi)) * x
    return wp.sin(t) / t


IDIOMS = {
    "acos.clamp": Idiom(lambda x: wp.acos(wp.clamp(x, real(-1.0), real(1.0))), traps.WARP_CLAMP),
    "acos_clamped.eps_1e_8": Idiom(
        lambda x, eps: wp.acos(wp.clamp(x, eps - real(1.0), real(1.0) - eps)),
        traps.CLAMP_ROUNDS_TO_ONE,
        params={"eps": 1e-8},
    ),
    "acos_clamped.eps_1e_7": Idiom(
        lambda x, eps: wp.acos(wp.clamp(x, eps - real(1.0), real(1.0) - eps)),
        traps.CLAMP_IN_FLOAT32,
        params={"eps": 1e-7},
    ),
    "sinc.guarded": Idiom(guarded_sinc, traps.SINC_GUARD),
    "norm.sqrt_dot": Idiom(lambda v: wp.sqrt(wp.dot(v, v)), traps.ROOT_OF_SQUARES),
    "hypot.sqrt_squares": Idiom(lambda x, y: wp.sqrt(x * x + y * y), traps.ROOT_OF_SQUARES),
    "entr.where": Idiom(
        lambda p: wp.where(p > real(0.0), -p * wp.log(p), real(0.0)), traps.SINGLE_WHERE
    ),
    "softplus.log_exp": Idiom(
        lambda x, beta: wp.log(real(1.0) + wp.exp(x)), traps.EXP_OVERFLOWS, params={"beta": 1.0}
    ),
    "sigmoid.quotient": Idiom(lambda x: real(1.0) / (real(1.0) + wp.exp(-x)), traps.EXP_OVERFLOWS),
    "log1mexp.log_exp": Idiom(lambda x: wp.log(real(1.0) - wp.exp(x)), traps.ONE_MINUS_EXP),
    "xlogy.product": Idiom(lambda x, y: x * wp.log(y), traps.ZERO_TIMES_LOG),
    "log_cosh.composed": Idiom(lambda x: wp.log(wp.cosh(x)), traps.COSH_OVERFLOWS),
    "logaddexp.log_exp": Idiom(lambda x, y: wp.log(wp.exp(x) + wp.exp(y)), traps.SUM_OF_EXPS),
    "log_sigmoid.composed": Idiom(
        lambda x: wp.log(real(1.0) / (real(1.0) + wp.exp(-x))), traps.SIGMOID_UNDERFLOWS
    ),
}
