"""The value and gradient of drop-ins at real sizes, against those of the native ops."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import jax
import numpy as np
import torch

from benchmarks.measuring import Row, interleaved
from gradharness import dropin

_REPEATS = 7
_MOST, _MEDIAN, _FIRST_CALL = 2.5, 1.3, 2.0
_COMPILED = 4  # every so many of torch's ops run under Inductor too

Step = Callable[[], object]
_draw = np.random.default_rng(0)
_SIGNED = _draw.normal(size=(1024, 512)).astype("float32")
_POSITIVE, _UNIT = abs(_SIGNED) + 0.1, np.tanh(_SIGNED / 2)
_EMBEDDINGS = _SIGNED[:128, :128].copy()
_DEFINITE = _EMBEDDINGS @ _EMBEDDINGS.T / 512 + 0.75 * np.eye(128, dtype="float32")
_HEADS = _draw.normal(size=(1, 2, 2048, 64)).astype("float32")


@dataclass(frozen=True)
class Case:
    path: str
    x: np.ndarray
    call: Callable[[Any, Any], Any] = lambda op, x: op(x)


def _cases(paths: str, x: np.ndarray, *call: Any) -> list[Case]:
    return [Case(path, x, *call) for path in paths.split()]


_F = "nn.functional."
_OF_TORCH = [
    *_cases("sqrt rsqrt log log1p reciprocal lgamma", _POSITIVE),
    *_cases("exp expm1 tanh sigmoid erf abs", _SIGNED),
    *_cases("acos atanh", _UNIT),
    *_cases(f"{_F}gelu {_F}silu {_F}softplus {_F}mish {_F}elu {_F}logsigmoid", _SIGNED),
    *_cases(f"{_F}hardswish {_F}normalize", _SIGNED),
    *_cases("pow div atan2 xlogy logaddexp", _POSITIVE, lambda op, x: op(x, x.flip(0))),
    *_cases("softmax log_softmax logsumexp std var logcumsumexp", _SIGNED, lambda op, x: op(x, -1)),
    Case("cumprod", 1 + _UNIT / 50, lambda op, x: op(x, -1)),
    Case("linalg.vector_norm", _SIGNED, lambda op, x: op(x, dim=-1)),
    *_cases(f"{_F}layer_norm {_F}rms_norm", _SIGNED, lambda op, x: op(x, [512])),
    Case(f"{_F}cosine_similarity", _SIGNED, lambda op, x: op(x, x.flip(0))),
    Case(f"{_F}cross_entropy", _SIGNED, lambda op, x: op(x, torch.arange(1024) % 512)),
    Case("cdist", _EMBEDDINGS, lambda op, x: op(x, x)),
    Case(f"{_F}scaled_dot_product_attention", _HEADS, lambda op, x: op(x, x, x, is_causal=True)),
    *_cases("linalg.det linalg.inv linalg.cholesky linalg.eigvalsh linalg.svdvals", _DEFINITE),
]
_OF_JAX = [
    *_cases("numpy.sqrt lax.rsqrt numpy.log numpy.log1p scipy.special.gammaln", _POSITIVE),
    *_cases("numpy.exp numpy.expm1 numpy.tanh nn.sigmoid nn.gelu nn.silu nn.softplus", _SIGNED),
    *_cases("nn.softmax nn.log_softmax nn.standardize", _SIGNED),
    *_cases("numpy.arccos numpy.arctanh", _UNIT),
    *_cases("numpy.power numpy.divide numpy.arctan2", _POSITIVE, lambda op, x: op(x, x[::-1])),
    *_cases("nn.logsumexp numpy.std numpy.linalg.norm", _SIGNED, lambda op, x: op(x, axis=-1)),
    Case("numpy.cumprod", 1 + _UNIT / 50, lambda op, x: op(x, axis=-1)),
    Case("nn.dot_product_attention", _HEADS.swapaxes(1, 2), lambda op, x: op(x, x, x)),
    *_cases(
        " ".join(f"numpy.linalg.{x}" for x in ("det", "inv", "cholesky", "eigvalsh", "svdvals")),
        _DEFINITE,
    ),
]


def _torch_step(case: Case, module: Any, compiled: bool = False) -> Step:
    op, x = attrgetter(case.path)(module), torch.tensor(case.x, requires_grad=True)
    function = partial(case.call, op)
    run = torch.compile(function, dynamic=False) if compiled else function
    seed = torch.ones_like(case.call(attrgetter(case.path)(torch), x))
    return lambda: torch.autograd.grad(run(x), x, seed)


def _jax_step(case: Case, module: Any) -> Step:
    function, x = partial(case.call, attrgetter(case.path)(module)), jax.numpy.asarray(case.x)
    like = jax.eval_shape(partial(case.call, attrgetter(case.path)(jax)), x)
    seed = jax.numpy.ones(like.shape)

    @jax.jit
    def both(x: jax.Array, seed: jax.Array) -> Any:
        value, pull = jax.vjp(function, x)
        return value, pull(seed)

    return lambda: jax.block_until_ready(both(x, seed))


def _seconds(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _rows(way: str, cases: list[Case], step: Callable[..., Step], *modules: Any) -> Iterator[Row]:
    ratios, delays = {}, {}
    for case in cases:
        torch.compiler.reset()
        ours, native = (step(case, module) for module in modules)
        name = case.path.rpartition(".")[2]
        delays[name] = -_seconds(native) + _seconds(ours)
        slow, fast = interleaved([ours, native], _REPEATS)
        ratios[name] = slow / fast
    median, worst = statistics.median(ratios.values()), sorted(ratios, key=lambda x: -ratios[x])
    past = [name for name in worst if ratios[name] > _MOST]
    yield Row(
        f"{len(cases)} drop-ins, {way}",
        f"median {median:.2f}×; " + ", ".join(f"{x} {ratios[x]:.1f}×" for x in past or worst[:1]),
        f"median ≤ {_MEDIAN}×, each ≤ {_MOST}×",
        median <= _MEDIAN and not past,
    )
    latest = max(delays, key=lambda name: delays[name])
    yield Row(
        "Their longest first call, beyond the framework's own",
        f"{latest} {delays[latest]:.1f} s",
        f"≤ {_FIRST_CALL:g} s",
        delays[latest] <= _FIRST_CALL,
    )


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    yield from _rows("in eager torch", _OF_TORCH, _torch_step, dropin.torch, torch)
    yield from _rows("under `jax.jit`", _OF_JAX, _jax_step, dropin.jax, jax)
    compiled = partial(_torch_step, compiled=True)
    yield from _rows("under `torch.compile`", _OF_TORCH[::_COMPILED], compiled, dropin.torch, torch)
