"""What people write by hand in torch."""

import torch

from gradharness.backends import traps
from gradharness.backends.table import Idiom


def guarded_sinc(x: torch.Tensor) -> torch.Tensor:
    t = torch.pi * torch.where(x == 0, 1.0, x)
    return torch.where(x == 0, 1.0, torch.sin(t) / t)


IDIOMS = {
    "acos.clamp": Idiom(lambda x: torch.acos(torch.clamp(x, -1, 1)), traps.CLAMP_TO_ONE),
    "acos_clamped.eps_1e_8": Idiom(
        lambda x, eps: torch.acos(torch.clamp(x, -1 + eps, 1 - eps)),
        traps.CLAMP_ROUNDS_TO_ONE,
        params={"eps": 1e-8},
    ),
    "acos_clamped.eps_1e_7": Idiom(
        lambda x, eps: torch.acos(torch.clamp(x, -1 + eps, 1 - eps)),
        traps.CLAMP_IN_FLOAT32,
        params={"eps": 1e-7},
    ),
    "sinc.guarded": Idiom(guarded_sinc, traps.SINC_GUARD),
    "norm.sqrt_dot": Idiom(lambda v: torch.sqrt((v * v).sum(-1)), traps.ROOT_OF_SQUARES),
    "hypot.sqrt_squares": Idiom(lambda x, y: torch.sqrt(x * x + y * y), traps.ROOT_OF_SQUARES),
    "entr.where": Idiom(lambda p: torch.where(p > 0, -p * torch.log(p), 0.0), traps.SINGLE_WHERE),
    "softplus.log_exp": Idiom(
        lambda x, beta: torch.log(1 + torch.exp(x)), traps.EXP_OVERFLOWS, params={"beta": 1.0}
    ),
    "sigmoid.quotient": Idiom(lambda x: 1 / (1 + torch.exp(-x)), traps.EXP_OVERFLOWS),
    "log1mexp.log_exp": Idiom(lambda x: torch.log(1 - torch.exp(x)), traps.ONE_MINUS_EXP),
    "xlogy.product": Idiom(lambda x, y: x * torch.log(y), traps.ZERO_TIMES_LOG),
    "log_cosh.composed": Idiom(lambda x: torch.log(torch.cosh(x)), traps.COSH_OVERFLOWS),
    "logaddexp.log_exp": Idiom(
        lambda x, y: torch.log(torch.exp(x) + torch.exp(y)), traps.SUM_OF_EXPS
    ),
    "log_sigmoid.composed": Idiom(lambda x: torch.log(torch.sigmoid(x)), traps.SIGMOID_UNDERFLOWS),
}
