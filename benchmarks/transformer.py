"""A small transformer, trained with the drop-ins throughout and with torch's own ops."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor, nn

from benchmarks.measuring import Row, interleaved
from benchmarks.torch_memory import peak_bytes
from gradharness import dropin

_STEPS = 100
_REPEATS = 20
_SAME_LOSS = 1e-4


@dataclass(frozen=True)
class Size:
    layers: int = 2
    width: int = 128
    heads: int = 4
    tokens: int = 256
    length: int = 64
    batch: int = 16


class Norm(nn.Module):
    def __init__(self, F: ModuleType, width: int) -> None:
        super().__init__()
        self.F = F
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return self.F.layer_norm(x, self.weight.shape, self.weight, self.bias)


class Block(nn.Module):
    def __init__(self, F: ModuleType, size: Size) -> None:
        super().__init__()
        self.F, self.heads, width = F, size.heads, size.width
        self.before_attention, self.before_mlp = Norm(F, width), Norm(F, width)
        self.to_heads = nn.Linear(width, 3 * width, bias=False)
        self.from_heads = nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        joined = self.to_heads(self.before_attention(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = joined.permute(2, 0, 3, 1, 4)
        mixed = self.F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.from_heads(mixed.transpose(1, 2).flatten(2))
        return x + self.down(self.F.gelu(self.up(self.before_mlp(x))))


class Training:
    """Learns to predict sequences that count in steps of 1 to 4. `F` supplies the ops."""

    def __init__(self, F: ModuleType, size: Size) -> None:
        self._F, self._size = F, size
        self._draw = torch.Generator().manual_seed(0)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self._model = nn.Sequential(
                nn.Embedding(size.tokens, size.width),
                *(Block(F, size) for _ in range(size.layers)),
                Norm(F, size.width),
                nn.Linear(size.width, size.tokens),
            )
        self._optimizer = torch.optim.AdamW(self._model.parameters(), lr=1e-3)

    def step(self) -> float:
        """Gives the loss before it."""
        size = self._size
        start = torch.randint(size.tokens, (size.batch, 1), generator=self._draw)
        stride = torch.randint(1, 5, (size.batch, 1), generator=self._draw)
        text = (start + stride * torch.arange(size.length + 1)) % size.tokens
        logits = self._model(text[:, :-1])
        loss = self._F.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.item()


def both(size: Size) -> list[Training]:
    """With the drop-ins and with torch's ops, from the same weights and on the same batches."""
    return [Training(module.nn.functional, size) for module in (dropin.torch, torch)]


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    trainings = both(Size())
    ours, native = ([training.step() for _ in range(_STEPS)] for training in trainings)
    gap = max(abs(a - b) for a, b in zip(ours, native, strict=True))
    yield Row(
        f"A transformer with drop-ins against native: the largest gap in loss over {_STEPS} steps",
        f"{gap:.1e}, as the loss falls from {native[0]:.2f} to {native[-1]:.2f}",
        f"≤ {_SAME_LOSS:g}",
        gap <= _SAME_LOSS,
    )
    slow, fast = interleaved([training.step for training in trainings], _REPEATS)
    yield Row(
        "Its step time in eager torch",
        f"{slow / fast:.2f}× ({slow * 1e3:.0f} ms against {fast * 1e3:.0f} ms)",
        "≤ 1.25×",
        slow <= 1.25 * fast,
    )
    more, less = (peak_bytes(training.step) for training in trainings)
    yield Row(
        "The peak memory of its step",
        f"{more / less:.2f}× ({more / 1e6:.0f} MB against {less / 1e6:.0f} MB)",
        "≤ 1.15×",
        more <= 1.15 * less,
    )
