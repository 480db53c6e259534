"""A small use of each hook of the torch tracer."""

from collections.abc import Callable
from typing import Any

import torch

from gradharness.trace.limits import Refusal
from gradharness.trace.path import Rule
from gradharness.trace.probes import Follow, X, gives
from gradharness.trace.torch import script


class _Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Any) -> Any:
        return x * x


square = _Square.apply  # kept under another name, which a patch of `apply` would miss


def _enters_custom(follow: Follow) -> bool:
    path = follow(square)
    return gives(path, X * X) and path.steps[-1].rule is Rule.CUSTOM


def _sees_exits(follow: Follow) -> bool:
    try:
        follow(lambda x: x.new_tensor(x.tolist()))
    except Refusal:
        return True
    return False


PROBES: dict[str, Callable[[Follow], bool]] = {
    "the dispatcher": lambda follow: gives(follow(lambda x: x * x), X * X),
    "autograd.Function": _enters_custom,
    "calls of torch": _sees_exits,
    "TorchScript": lambda _: script.is_hooked(),
}
