"""A small use of each hook of the recorder."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gradharness.frameworks.torch.recorder import script
from gradharness.frameworks.torch.recorder.calls import record_call
from gradharness.record.model import Op, Record
from gradharness.safe._hooks import prove


class _Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Any) -> Any:
        return torch.mul(x, x)


square = _Square.apply  # kept under another name, which a patch of `apply` would miss


def _ops_of(function: Callable[[Any], Any]) -> list[Op]:
    record_call(function, record := Record.starting_from("torch", [np.ones(1, np.float32)]))
    return record.ops


def prove_recorder() -> None:
    probes = {
        "the dispatcher": lambda: [op.name for op in _ops_of(torch.sin)] == ["sin"],
        "calls of torch": lambda: _ops_of(torch.sin)[0].parts,
        # Autograd is off within, so only the hook can tell that the result moves.
        "autograd.Function": lambda: _ops_of(square)[0].outputs[0].moves,
        "TorchScript": script.is_hooked,
    }
    prove("torch", probes)
