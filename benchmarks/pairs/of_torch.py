"""Hand-written backward passes in torch, and two of torch's own faults."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from benchmarks.pairs import Twin, pair


def randn(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def labels(count: int, classes: int) -> Tensor:
    return torch.randint(classes, (count,), generator=torch.Generator().manual_seed(count))


def with_rule(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """`backward` takes the cotangents, and then the arguments."""

    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *args: Tensor) -> Any:
            ctx.save_for_backward(*args)
            return forward(*args)

        @staticmethod
        def backward(ctx: Any, *cotangents: Tensor) -> Any:
            return backward(*cotangents, *ctx.saved_tensors)

    return Rule.apply


def as_if_contiguous(x: Tensor) -> Tensor:
    """What a kernel sees that is given the pointer alone."""
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def rms_norm_gradients(g: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    scale = torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)
    unit, scaled = x * scale, g * weight
    by_x = scale * (scaled - unit * (scaled * unit).mean(-1, keepdim=True))
    return by_x, (g * unit).reshape(-1, x.shape[-1]).sum(0)


class Weighted(nn.Module):
    def __init__(self, function: Callable[..., Tensor], weight: Tensor) -> None:
        super().__init__()
        self.function, self.weight = function, nn.Parameter(weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, self.weight)


@pair("missing gradient", "unsloth#4533")
def weight_gets_none(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor, weight: Tensor) -> Any:
        by_x, by_weight = rms_norm_gradients(g, x, weight)
        return by_x, None if faulty else by_weight

    return Twin(Weighted(with_rule(rms_norm, backward), torch.ones(64)), (randn(2, 16, 64),))


@pair("wrong gradient")
def weight_of_ones_hides_its_factor(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor, weight: Tensor) -> Any:
        return rms_norm_gradients(g, x, torch.ones_like(weight) if faulty else weight)

    return Twin(Weighted(with_rule(rms_norm, backward), torch.ones(64)), (randn(32, 64),))


@pair("wrong gradient", "attorch#17")
def row_term_spread_over_columns(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        y = x.softmax(-1)
        return y * (g - (g * y).sum(-1, keepdim=not faulty))

    return Twin(with_rule(lambda x: x.softmax(-1), backward), (randn(32, 32),))


@pair("wrong gradient")
def constant_off_by_a_thousandth(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        slope = 1.7 if faulty else 1.702
        gate = torch.sigmoid(1.702 * x)
        return g * gate * (1 + slope * x * (1 - gate))

    return Twin(with_rule(lambda x: x * torch.sigmoid(1.702 * x), backward), (randn(32, 64),))


@pair("broadcast")
def bias_takes_the_first_row(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor, bias: Tensor) -> Any:
        inner = g * (1 - torch.tanh(x + bias) ** 2)
        return inner, inner[0] if faulty else inner.sum(0)

    return Twin(with_rule(lambda x, b: torch.tanh(x + b), backward), (randn(1, 512), randn(512)))


@pair("last block")
def partial_block_dropped(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor, weight: Tensor) -> Any:
        by_weight = torch.zeros_like(weight)
        for start in range(0, len(x) - 15 if faulty else len(x), 16):
            by_weight += x[start : start + 16].T @ g[start : start + 16]
        return g @ weight.T, by_weight

    return Twin(Weighted(with_rule(torch.matmul, backward), randn(24, 8)), (randn(64, 24),))


@pair("last block", "flash-linear-attention#1141")
def carried_state_of_a_short_chunk(faulty: bool) -> Twin:
    def forward(x: Tensor, state: Tensor, taps: Tensor) -> tuple[Tensor, Tensor]:
        padded = torch.cat([state, x])
        return padded.unfold(0, len(taps), 1) @ taps, padded[-len(state) :].clone()

    def backward(g: Tensor, g_state: Tensor, x: Tensor, state: Tensor, taps: Tensor) -> Any:
        padded, by_padded = torch.cat([state, x]), x.new_zeros(len(state) + len(x))
        for k, tap in enumerate(taps):
            by_padded[k : k + len(x)] += g * tap
        kept = min(len(x), len(state)) if faulty else len(state)
        by_padded[-kept:] += g_state[-kept:]
        return by_padded[len(state) :], by_padded[: len(state)], g @ padded.unfold(0, len(taps), 1)

    return Twin(with_rule(forward, backward), (randn(5), randn(3), randn(4)))


@pair("contiguity", "flash-attention#355")
def cotangent_read_as_contiguous(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        return as_if_contiguous(g if faulty else g.contiguous()) * torch.cos(x)

    return Twin(with_rule(torch.sin, backward), (randn(32, 48),))


@pair("contiguity", "VeOmni#958")
def input_read_as_contiguous(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor, weight: Tensor) -> Any:
        return rms_norm_gradients(g, as_if_contiguous(x if faulty else x.contiguous()), weight)

    return Twin(with_rule(rms_norm, backward), (randn(32, 48), randn(48)))


@pair("contiguity", "TransformerEngine#623 (ROCm)")
def expanded_cotangent_read_by_rows(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        by_rows = as_if_contiguous(g) if faulty and not g.stride(0) else g
        return by_rows[:, None] * x.softmax(-1)

    return Twin(with_rule(lambda x: x.logsumexp(-1), backward), (randn(32, 48),))


@pair("contiguity", "unsloth#10617")
def reshape_taken_for_a_copy(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        rows = g.reshape(-1, x.shape[-1])
        rows = rows if faulty else rows.contiguous()
        by_columns = rows.as_strided(rows.shape, (rows.stride(0), 1))
        return by_columns.reshape(x.shape) * x.cos()

    return Twin(with_rule(torch.sin, backward), (randn(32, 48),))


@pair("contiguity", "flash-attention#2541")
def gradient_written_with_the_inputs_strides(faulty: bool) -> Twin:
    def backward(g: Tensor, q: Tensor, k: Tensor) -> Any:
        by_q = torch.zeros_like(q)
        (as_if_contiguous(by_q) if faulty else by_q).copy_(g @ k)
        return by_q, g.T @ q

    return Twin(with_rule(lambda q, k: q @ k.T, backward), (randn(24, 16), randn(20, 16)))


@pair("contiguity", "quack#88")
def cotangent_viewed(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        rows = (g.view if faulty else g.reshape)(-1, x.shape[-1])
        return (rows * x.reshape(rows.shape).exp()).reshape(x.shape)

    return Twin(with_rule(torch.exp, backward), (randn(4, 8, 32),))


@pair("repeated indices", "pytorch#1631")
def gather_overwrites(faulty: bool) -> Twin:
    def backward(g: Tensor, table: Tensor, indices: Tensor) -> Any:
        return torch.zeros_like(table).index_put_((indices,), g, accumulate=not faulty), None

    return Twin(
        with_rule(lambda table, k: table[k], backward), (randn(64, 16), torch.arange(0, 60, 2))
    )


def _cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(logits, target, reduction="none")


def _by_logits(logits: Tensor, target: Tensor) -> Tensor:
    hot = F.one_hot(target.clamp(min=0), logits.shape[-1])
    return (logits.softmax(-1) - hot) * (target != -100)[:, None]


@pair("mask", "Liger-Kernel#968")
def rows_scaled_by_the_first_cotangent(faulty: bool) -> Twin:
    def backward(g: Tensor, logits: Tensor, target: Tensor) -> Any:
        return _by_logits(logits, target) * (g[0] if faulty else g[:, None]), None

    return Twin(with_rule(_cross_entropy, backward), (randn(24, 50), labels(24, 50)))


@pair("mask", "TransformerEngine#336 (ROCm)")
def mean_counts_ignored_labels(faulty: bool) -> Twin:
    def backward(g: Tensor, logits: Tensor, target: Tensor) -> Any:
        count = len(target) if faulty else (target != -100).sum()
        return _by_logits(logits, target) * g / count, None

    return Twin(with_rule(F.cross_entropy, backward), (randn(24, 50), labels(24, 50)))


@pair("mask")
def masked_rows_get_a_gradient(faulty: bool) -> Twin:
    def forward(x: Tensor, keep: Tensor) -> Tensor:
        return (x.square() * keep[..., None]).sum(1)

    def backward(g: Tensor, x: Tensor, keep: Tensor) -> Any:
        return 2 * x * g[:, None] * (1 if faulty else keep[..., None]), None

    keep = torch.arange(12) < torch.tensor([12, 12, 12, 11])[:, None]
    return Twin(with_rule(forward, backward), (randn(4, 12, 32), keep))


@pair("write", "unsloth#5002")
def saved_logits_overwritten(faulty: bool) -> Twin:
    def backward(g: Tensor, logits: Tensor, target: Tensor) -> Any:
        gradient = _by_logits(logits, target) * g[:, None]
        return logits.data.copy_(gradient) if faulty else gradient, None

    return Twin(with_rule(_cross_entropy, backward), (randn(24, 50), labels(24, 50)))


@pair("write")
def cotangent_overwritten(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        return (g.mul_ if faulty else g.mul)(torch.sigmoid(x))

    return Twin(with_rule(F.softplus, backward), (randn(32, 48),))


@pair("write")
def input_overwritten(faulty: bool) -> Twin:
    def forward(x: Tensor) -> Tensor:
        return (x.data if faulty else x.clone()).mul_(0.125).sum(-1)

    return Twin(
        with_rule(forward, lambda g, x: 0.125 * g[:, None].expand(x.shape)), (randn(32, 48),)
    )


@pair("random mask", "OLMo-core#828")
def checkpoint_draws_anew(faulty: bool) -> Twin:
    torch.manual_seed(0)
    block = nn.Sequential(nn.Linear(32, 32), nn.Dropout(0.1), nn.Tanh(), nn.Linear(32, 8))

    def run(x: Tensor) -> Tensor:
        return checkpoint(block, x, use_reentrant=False, preserve_rng_state=not faulty)

    return Twin(run, (randn(24, 32),))


@pair("random mask", "guided-diffusion#167")
def own_checkpoint_draws_anew(faulty: bool) -> Twin:
    def block(x: Tensor) -> Tensor:
        return F.dropout(x.tanh(), 0.2)

    class Recompute(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            ctx.save_for_backward(x)
            ctx.state = torch.get_rng_state()
            return block(x)

        @staticmethod
        def backward(ctx: Any, g: Tensor) -> Any:
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with torch.enable_grad(), torch.random.fork_rng([], enabled=not faulty):
                if not faulty:
                    torch.set_rng_state(ctx.state)
                return torch.autograd.grad(block(x), x, g)

    return Twin(Recompute.apply, (randn(32, 48),))


@pair("unwritten memory", "FBGEMM#5754")
def truncated_rows_never_written(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        gradient = (torch.empty_like if faulty else torch.zeros_like)(x)
        gradient[:32] = g
        return gradient

    return Twin(with_rule(lambda x: x[:32].clone(), backward), (randn(32, 48),))


@pair("unwritten memory", "flash-linear-attention#892")
def rows_past_the_last_sequence(faulty: bool) -> Twin:
    def forward(x: Tensor, offsets: Tensor) -> Tensor:
        return torch.stack([x[start:end].sum(0) for start, end in pairwise(offsets.tolist())])

    def backward(g: Tensor, x: Tensor, offsets: Tensor) -> Any:
        gradient = (torch.empty_like if faulty else torch.zeros_like)(x)
        for row, (start, end) in zip(g, pairwise(offsets.tolist()), strict=True):
            gradient[start:end] = row
        return gradient, None

    return Twin(with_rule(forward, backward), (randn(32, 24), torch.tensor([0, 9, 20, 29])))


@pair("wrong gradient", "aprender#2182")
def sum_divided_as_a_mean(faulty: bool) -> Twin:
    def backward(g: Tensor, logits: Tensor, target: Tensor) -> Any:
        return _by_logits(logits, target) * g / (len(target) if faulty else 1), None

    function = with_rule(lambda x, target: _cross_entropy(x, target).sum(), backward)
    return Twin(function, (randn(1, 500), labels(1, 500)))


@pair("half precision", "Liger-Kernel#950")
def weight_summed_in_bfloat16(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor, weight: Tensor) -> Any:
        wider = torch.promote_types(x.dtype, torch.float32)
        total = torch.zeros_like(weight, dtype=weight.dtype if faulty else wider)
        for rows in (g * x).split(2):
            total += rows.sum(0)
        return g * weight, total.to(weight.dtype)

    return Twin(with_rule(torch.mul, backward), (randn(2048, 16).bfloat16(), randn(16).bfloat16()))


@pair("compiled", "pytorch#198119")
def compiled_pooling(faulty: bool) -> Twin:
    def pool(x: Tensor) -> Tensor:
        return F.avg_pool1d(x, 3, 2, ceil_mode=faulty)

    return Twin(torch.compile(pool), (randn(1, 1, 6),))


@pair("forward mode", "pytorch#196702")
def scatter_product(faulty: bool) -> Twin:
    def reduce(base: Tensor, source: Tensor, index: Tensor) -> Tensor:
        return base.scatter_reduce(0, index, source, "prod" if faulty else "sum")

    return Twin(reduce, (randn(400), randn(300, seed=1), labels(300, 400)))


@pair("edge", "pytorch#196701")
def cumprod_divides_by_its_input(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        if faulty:
            return ((g * x.cumprod(-1)).flip(-1).cumsum(-1).flip(-1) / x).nan_to_num(0, 0, 0)
        with torch.enable_grad():
            return torch.autograd.grad((own := x.detach().requires_grad_()).cumprod(-1), own, g)[0]

    return Twin(with_rule(lambda x: x.cumprod(-1), backward), (1 + randn(64, 12) / 4,))


@pair("edge")
def distance_of_equal_rows(faulty: bool) -> Twin:
    def distance(x: Tensor, y: Tensor) -> Tensor:
        return (x - y).square().sum(-1).sqrt() if faulty else (x - y).norm(dim=-1)

    return Twin(distance, (randn(32, 24), randn(32, 24, seed=1)))


@pair("edge")
def entropy_under_a_mask(faulty: bool) -> Twin:
    def entropy(logits: Tensor) -> Tensor:
        logs = logits.log_softmax(-1)
        return -(logs.exp() * (logs if faulty else logs.clamp(min=-1e4))).sum(-1)

    return Twin(entropy, (randn(16, 100),))


@pair("edge")
def tie_pays_both(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor, y: Tensor) -> Any:
        return g * (x >= y), g * (y >= x if faulty else y > x)

    return Twin(with_rule(torch.maximum, backward), (randn(32, 24), randn(32, 24, seed=1)))


@pair("several results")
def second_result_needs_the_first(faulty: bool) -> Twin:
    class Moments(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(x)
            return x.sum(-1), x.square().sum(-1)

        @staticmethod
        def backward(ctx: Any, g_sum: Tensor | None, g_squares: Tensor | None) -> Any:
            (x,) = ctx.saved_tensors
            gradient = torch.zeros_like(x) if g_sum is None else g_sum[:, None].expand(x.shape)
            if g_squares is None or (faulty and g_sum is None):
                return gradient
            return gradient + 2 * x * g_squares[:, None]

    return Twin(Moments.apply, (randn(32, 48),))


@pair("complex")
def spectrum_forgets_to_conjugate(faulty: bool) -> Twin:
    def backward(g: Tensor, z: Tensor, w: Tensor) -> Any:
        return g * (w if faulty else w.conj()), (g * z.conj()).sum(0)

    def convolve(x: Tensor, taps: Tensor) -> Tensor:
        return torch.fft.irfft(multiply(torch.fft.rfft(x), torch.fft.rfft(taps)), x.shape[-1])

    multiply = with_rule(torch.mul, backward)
    return Twin(convolve, (randn(8, 128), randn(128)))


@dataclass
class Gaussian:
    mean: Tensor
    log_scale: Tensor


@pair("pytree")
def inside_a_dataclass(faulty: bool) -> Twin:
    exp = with_rule(torch.exp, lambda g, x: g * (x if faulty else x.exp()))

    def to_distribution(own: Gaussian) -> Any:
        return torch.distributions.Normal(own.mean, exp(own.log_scale))

    return Twin(to_distribution, (Gaussian(randn(16, 32), randn(16, 32, seed=1)),))


@pair("autocast")
def under_autocast(faulty: bool) -> Twin:
    def backward(g: Tensor, x: Tensor) -> Tensor:
        gate = torch.sigmoid(x)
        return g * gate * (1 if faulty else 1 + x * (1 - gate))

    torch.manual_seed(0)
    linear, silu = nn.Linear(32, 32), with_rule(F.silu, backward)

    def block(x: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return silu(linear(x))

    return Twin(block, (randn(24, 32),))


@pair("opaque")
def forward_in_numpy(faulty: bool) -> Twin:
    def forward(x: Tensor) -> Tensor:
        return torch.from_numpy(np.cumsum(np.tanh(x.numpy(force=True)), -1))

    def backward(g: Tensor, x: Tensor) -> Tensor:
        later = g.flip(-1).cumsum(-1).flip(-1)
        if faulty:
            later[:, -1] = 0
        return later * (1 - x.tanh().square())

    return Twin(with_rule(forward, backward), (randn(16, 100),))


@pair("opaque")
def custom_op_in_float32(faulty: bool) -> Twin:
    @torch.library.custom_op(f"pairs::softcap_{faulty}", mutates_args=())
    def softcap(x: Tensor, cap: float) -> Tensor:
        if x.dtype != torch.float32:
            raise TypeError("it takes float32")
        return cap * torch.tanh(x / cap)

    def keep(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.cap = inputs[1]
        ctx.save_for_backward(output)

    def backward(ctx: Any, g: Tensor) -> Any:
        return g * (1 if faulty else 1 - (ctx.saved_tensors[0] / ctx.cap) ** 2), None

    softcap.register_autograd(backward, setup_context=keep)
    return Twin(lambda x: softcap(x, 30.0), (randn(16, 100),))


@pair("missing gradient")
def scale_leaves_as_a_number(faulty: bool) -> Twin:
    def normalise(x: Tensor) -> Tensor:
        total = x.square().mean()
        return x / (total.item() if faulty else total + 0 * total.item())

    return Twin(normalise, (1 + randn(8, 40),))
