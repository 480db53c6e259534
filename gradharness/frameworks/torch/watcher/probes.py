"""Proving, once in a process, that the hooks of the tape and of the watcher fire.

None runs a backward pass, which would start CUDA before a script has chosen its devices.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._functorch import apis, eager_transforms

from gradharness.frameworks.torch.recorder.probes import prove_recorder, square
from gradharness.frameworks.torch.watcher.following import CustomFunction, following
from gradharness.frameworks.torch.watcher.tape import Source, Tape
from gradharness.safe._hooks import prove, reaches


def _ones() -> Any:
    return torch.ones(1, device="cpu", requires_grad=True)


def _taped_as(function: Callable[[Any], Any]) -> Any:
    tape, x = Tape(), _ones()
    with following(tape):
        result = function(x)
    source = tape.source_of(result)
    return source.call.func if isinstance(source, Source) else None


def _sees_backward() -> bool:
    seen, x = list[Any](), _ones()
    with following(Tape(), dict.fromkeys(("backward", "grad"), lambda *call: seen.append(call))):
        x.backward()
        torch.autograd.backward(x)
        torch.autograd.grad(x, x)
    return len(seen) == 3


_PROBES: dict[str, Callable[[], object]] = {
    "calls of torch": lambda: _taped_as(torch.sin) is torch.sin,
    "autograd.Function": lambda: isinstance(_taped_as(square), CustomFunction),
    "backward": _sees_backward,
    "vmap": lambda: reaches(apis, "vmap_impl", lambda: torch.vmap(torch.sin)(_ones())),
    "torch.func.grad": lambda: reaches(
        eager_transforms, "grad_and_value_impl", lambda: torch.func.grad(torch.sum)(_ones())
    ),
}


@cache
def prove_hooks() -> None:
    with torch.inference_mode(False), torch.enable_grad():
        prove("torch", _PROBES)
        prove_recorder()
