"""Functions as people compose them, each once right and once with a fault, and a textbook spec."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

Function = Callable[..., Tensor]


@dataclass(frozen=True)
class Composite:
    name: str
    args: str
    value: str  # with no gradient, edge or scale beside it
    correct: Function
    faulty: Function
    fault: str
    domain: str = "true"

    def write_spec(self, folder: Path) -> Path:
        fields = {"name": self.name, "args": self.args.split()}
        fields |= {"value": self.value, "domain": self.domain}
        path = folder / f"{self.name}.toml"
        path.write_text("".join(f"{key} = {json.dumps(text)}\n" for key, text in fields.items()))
        return path


def _norm(v: Tensor) -> Tensor:
    return torch.linalg.vector_norm(v, dim=-1)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


def _mean(v: Tensor) -> Tensor:
    return v.mean(-1, keepdim=True)


def _entropy(z: Tensor, least: float) -> Tensor:
    logs = z.log_softmax(-1)
    return -_dot(logs.exp(), logs.clamp_min(least))


def _highlights(x: Tensor) -> Tensor:
    return 0.17883277 * (12 * x - 0.28466892).log() + 0.55991073


def _srgb(x: Tensor, base: Tensor) -> Tensor:
    return torch.where(x > 0.0031308, 1.055 * base ** (1 / 2.4) - 0.055, 12.92 * x)


def _lightness(y: Tensor, base: Tensor) -> Tensor:
    return torch.where(y > 216 / 24389, 116 * base ** (1 / 3) - 16, 24389 / 27 * y)


def _angle(a: Tensor, b: Tensor) -> Tensor:
    return torch.atan2(_norm(torch.linalg.cross(a, b)), _dot(a, b))


def _rotated(v: Tensor, t: Tensor, sine: Tensor) -> Tensor:
    x, y = v.unbind(-1)
    return torch.stack([x * t.cos() - y * sine, x * sine + y * t.cos()], -1)


def _quaternion(v: Tensor) -> Tensor:
    square = _dot(v, v)[..., None]
    small = square < 1e-4
    angle = torch.where(small, 1, square).sqrt()
    sine = torch.where(small, 0.5 - square / 48 + square**2 / 3840, (angle / 2).sin() / angle)
    cosine = torch.where(small, 1 - square / 8 + square**2 / 384, (angle / 2).cos())
    return torch.cat([v * sine, cosine], -1)


def _plain_quaternion(v: Tensor) -> Tensor:
    angle = _norm(v)[..., None]
    return torch.cat([v / angle * (angle / 2).sin(), (angle / 2).cos()], -1)


_ANY_UNMASKED = "any(z > -inf)"
_SHARES = "(exp(z) / sum(exp(z)))"
_COSINE = "(dot(a, b) / (norm(a) * norm(b)))"

LOSSES = [
    Composite(
        "cross_entropy", "z[n]", "log(sum(exp(z))) - z[0]",
        lambda z: -z.log_softmax(-1)[..., 0],
        lambda z: -z.softmax(-1)[..., 0].log(),
        "the probability underflows", _ANY_UNMASKED,
    ),
    Composite(
        "entropy", "z[n]", f"-sum({_SHARES} * log({_SHARES}))",
        partial(_entropy, least=-1e4),
        partial(_entropy, least=-torch.inf),
        "0 × ∞ at a mask", _ANY_UNMASKED,
    ),
    Composite(
        "bce_with_logits", "x y", "log(1 + exp(x)) - x * y",
        lambda x, y: functional.binary_cross_entropy_with_logits(x, y, reduction="none"),
        lambda x, y: x.clamp_min(0) - x * y + (-x.abs()).exp().log1p(),
        "the kinks do not cancel at 0", "0 <= y <= 1",
    ),
    Composite(
        "focal_loss", "x", "sqrt(1 / (1 + exp(x))) * log(1 + exp(-x))",
        lambda x: -(functional.logsigmoid(-x) / 2).exp() * functional.logsigmoid(x),
        lambda x: -(1 - x.sigmoid()).sqrt() * functional.logsigmoid(x),
        "the root of a probability that rounds to 0",
    ),
    Composite(
        "huber", "x y", "(x - y)**2 / 2 if abs(x - y) < 0.1 else 0.1 * (abs(x - y) - 0.05)",
        lambda x, y: functional.huber_loss(x, y, reduction="none", delta=0.1),
        lambda x, y: torch.where(x - y < 0.1, (x - y) ** 2 / 2, 0.1 * ((x - y).abs() - 0.05)),
        "the test lacks its abs",
    ),
    Composite(
        "rmse", "a[n] b[n]", "sqrt(mean((a - b)**2))",
        lambda a, b: _norm(a - b) / a.shape[-1] ** 0.5,
        lambda a, b: ((a - b) ** 2).mean(-1).sqrt(),
        "NaN at a perfect fit",
    ),
    Composite(
        "contrastive", "a[3] b[3]", "max(1 - norm(a - b), 0)**2",
        lambda a, b: (1 - _norm(a - b)).relu() ** 2,
        lambda a, b: (1 - _dot(a - b, a - b).sqrt()).relu() ** 2,
        "NaN at equal embeddings",
    ),
    Composite(
        "cosine_loss", "a[3] b[3]", f"1 - {_COSINE}",
        lambda a, b: 1 - functional.cosine_similarity(a, b, -1),
        lambda a, b: 1 - _dot(a, b) / (_norm(a) * _norm(b)).detach(),
        "the lengths are detached", "norm(a) > 0 and norm(b) > 0",
    ),
]  # fmt: skip

LAYERS = [
    Composite(
        "layer_norm", "v[4]", "(v - mean(v)) / sqrt(mean((v - mean(v))**2) + 1e-5)",
        lambda v: functional.layer_norm(v, v.shape[-1:]),
        lambda v: (v - _mean(v)) * (_mean(v * v) - _mean(v) ** 2 + 1e-5).rsqrt(),
        "the variance cancels",
    ),
    Composite(
        "rms_norm", "v[n]", "v / sqrt(mean(v**2) + 1e-6)",
        lambda v: functional.rms_norm(v, v.shape[-1:], eps=1e-6),
        lambda v: v / (_mean(v * v).sqrt() + 1e-6),
        "eps stands outside the root",
    ),
    Composite(
        "cold_softmax", "z[n]", "exp(z / 0.07) / sum(exp(z / 0.07))",
        lambda z: (z / 0.07).softmax(-1),
        lambda z: (z / 0.07).exp() / (z / 0.07).exp().sum(-1, keepdim=True),
        "the exponentials overflow", _ANY_UNMASKED,
    ),
    Composite(
        "attention", "z[3] v[3]", f"dot({_SHARES}, v)",
        lambda z, v: _dot(z.softmax(-1), v),
        lambda z, v: _dot(z.clamp_min(-1e4).softmax(-1), v),
        "a clamp that was meant for masks", _ANY_UNMASKED,
    ),
    Composite(
        "mish", "x", "x * tanh(log(1 + exp(x)))",
        functional.mish,
        lambda x: x * x.exp().log1p().tanh(),
        "the exponential overflows",
    ),
    Composite(
        "soft_cap", "v[n]", "30 * tanh(v / 30)",
        lambda v: 30 * (v / 30).tanh(),
        lambda v: 30 * (v / 15).expm1() / ((v / 15).exp() + 1),
        "∞ / ∞",
    ),
    Composite(
        "steep_gate", "x", "1 / (1 + exp(-100 * (x - 0.5)))",
        lambda x: (100 * (x - 0.5)).sigmoid(),
        lambda x: 1 / (1 + (-100 * (x - 0.5)).exp()),
        "0 × ∞ on the closed side",
    ),
    Composite(
        "hard_swish", "x", "x * min(max(x + 3, 0), 6) / 6",
        functional.hardswish,
        lambda x: x * functional.hardsigmoid(x).detach(),
        "the gate is detached",
    ),
    Composite(
        "laplace_kernel", "a[n] b[n]", "exp(-sqrt(sum((a - b)**2)))",
        lambda a, b: (-_norm(a - b)).exp(),
        lambda a, b: (-_dot(a - b, a - b).sqrt()).exp(),
        "NaN on the diagonal",
    ),
]  # fmt: skip

COLOUR_CURVES = [
    Composite(
        "srgb", "x", "1.055 * x**(1 / 2.4) - 0.055 if x > 0.0031308 else 12.92 * x",
        lambda x: _srgb(x, x.clamp_min(1e-3)),
        lambda x: _srgb(x, x),
        "NaN from the branch not taken",
    ),
    Composite(
        "linear_rgb", "x", "((x + 0.055) / 1.055)**2.4 if x > 0.04045 else x / 12.92",
        lambda x: torch.where(x > 0.04045, ((x.clamp_min(0) + 0.055) / 1.055) ** 2.4, x / 12.92),
        lambda x: torch.where(x > 0.03928, ((x.clamp_min(0) + 0.055) / 1.055) ** 2.4, x / 12.92),
        "the threshold of an older standard",
    ),
    Composite(
        "lightness", "y", "116 * cbrt(y) - 16 if y > 216 / 24389 else 24389 / 27 * y",
        lambda y: _lightness(y, y.clamp_min(1e-3)),
        lambda y: _lightness(y, y.abs()),
        "NaN at black",
    ),
    Composite(
        "hybrid_log_gamma", "x",
        "sqrt(3 * x) if x <= 1 / 12 else 0.17883277 * log(12 * x - 0.28466892) + 0.55991073",
        lambda x: torch.where(x <= 1 / 12, (3 * x).sqrt(), _highlights(x.clamp_min(0.05))),
        lambda x: torch.where(x <= 1 / 12, (3 * x).sqrt(), _highlights(x)),
        "0 / 0 from the branch not taken, at one input", "x > 0",
    ),
    Composite(
        "chroma", "a b", "sqrt(a**2 + b**2)",
        lambda a, b: _norm(torch.stack([a, b], -1)),
        lambda a, b: (a * a + b * b).sqrt(),
        "NaN at grey",
    ),
]  # fmt: skip

ROTATIONS = [
    Composite(
        "angle", "a[3] b[3]", f"acos({_COSINE})",
        _angle,
        lambda a, b: (_dot(a, b) / (_norm(a) * _norm(b))).acos(),
        "the cosine rounds above 1", "norm(a) > 0 and norm(b) > 0",
    ),
    Composite(
        "quaternion_loss", "p[4] q[4]", "1 - dot(p, q)**2",
        lambda p, q: 1 - _dot(p, q) ** 2,
        lambda p, q: _dot(p, q).acos().sin() ** 2,
        "a detour through the angle", "abs(dot(p, q)) <= 1",
    ),
    Composite(
        "planar_rotation", "v[2] t",
        "[v[0] * cos(t) - v[1] * sin(t), v[0] * sin(t) + v[1] * cos(t)]",
        lambda v, t: _rotated(v, t, t.sin()),
        lambda v, t: _rotated(v, t, (1 - t.cos() ** 2).sqrt()),
        "the sine is taken from the cosine",
    ),
    Composite(
        "exponential_map", "v[3]", "[*(v / norm(v) * sin(norm(v) / 2)), cos(norm(v) / 2)]",
        _quaternion,
        _plain_quaternion,
        "NaN at the identity",
    ),
]  # fmt: skip

COMPOSITES = [*LOSSES, *LAYERS, *COLOUR_CURVES, *ROTATIONS]
