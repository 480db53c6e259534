"""Functions in torch, each with a mended twin. `# guilty` marks the line at fault."""

import torch
import torch.nn.functional as F

from gradharness.safe import torch as safe

CENTRE = torch.tensor([0.3, -1.7, 2.9])


def length(v):
    squares = (v * v).sum()
    return torch.sqrt(squares)  # guilty


def length_mended(v):
    return safe.norm(v)


def distance_to_centre(x):
    squares = ((x - CENTRE) ** 2).sum()
    return squares.sqrt()  # guilty


def distance_to_centre_mended(x):
    squares = ((x - CENTRE) ** 2).sum()
    return safe.sqrt(squares)


def angle(y, x):
    rise = 2 * y
    return torch.atan2(rise, x)  # guilty


def angle_mended(y, x):
    return safe.atan2(2 * y, x)


def arc(c):
    clamped = c.clamp(-1 + 1e-8, 1 - 1e-8)
    return torch.acos(clamped)  # guilty


def arc_mended(c):
    return safe.acos(c.clamp(-1, 1))


def guarded_sinc(x):
    away = torch.where(x == 0, 1, torch.pi * x)
    ratio = torch.sin(away) / away  # guilty
    return torch.where(x == 0, 1, ratio)


def guarded_sinc_mended(x):
    return safe.sinc(x)


def entropy_term(p):
    logarithm = torch.log(p)  # guilty
    return torch.where(p > 0, -p * logarithm, 0)


def entropy_term_mended(p):
    inside = torch.where(p > 0, p, 1)
    return torch.where(p > 0, -inside * torch.log(inside), 0)


def srgb(x):
    curve = 1.055 * x ** (1 / 2.4) - 0.055  # guilty
    return torch.where(x > 0.0031308, curve, 12.92 * x)


def srgb_mended(x):
    curve = 1.055 * x.clamp(min=0.0031308) ** (1 / 2.4) - 0.055
    return torch.where(x > 0.0031308, curve, 12.92 * x)


def entropy(v):
    log_p = torch.log_softmax(v, -1)
    terms = log_p.exp() * log_p  # guilty
    return -terms.sum()


def entropy_mended(v):
    log_p = torch.log_softmax(torch.where(v.isneginf().all(), 0, v), -1)
    return -(log_p.exp() * torch.where(log_p.isinf(), 0, log_p)).sum()


def rms_norm(v):
    squares = v * v  # guilty
    return v * torch.rsqrt(squares.mean() + 1e-6)


def rms_norm_mended(v):
    wide = v.double()
    return (wide * torch.rsqrt((wide * wide).mean() + 1e-6)).to(v.dtype)


def ctc(log_probs):
    frames = log_probs[:, None]
    return F.ctc_loss(frames, torch.tensor([[1]]), [2], [1], reduction="sum")  # guilty


def ctc_mended(log_probs):
    (a, b), (c, d) = log_probs
    return -safe.logsumexp(torch.stack([b + c, a + d, b + d]))


def zero_guard(x):
    is_zero = x == 0
    return torch.where(is_zero, 0, x)  # guilty


def zero_guard_mended(x):
    return torch.where(x == 0, x, x)
