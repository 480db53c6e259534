"""Proving, once in a process, that the hooks of the tape and of the watcher fire.

None runs a backward pass, which would start CUDA before a script has chosen its devices.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from gradharness.frameworks.torch.recorder.probes import prove_recorder, square
from gradharness.frameworks.torch.watcher.following import announcing_the_rest, following
from gradharness.frameworks.torch.watcher.places import site_of
from gradharness.frameworks.torch.watcher.stand_ins import CustomFunction, out_of_vmap
from gradharness.frameworks.torch.watcher.tape import Source, Tape
from gradharness.safe._hooks import prove, reaches


def _ones() -> Any:
    return torch.ones(1, device="cpu", requires_grad=True)


def _taped_as(function: Callable[[Any], Any]) -> Any:
    tape, x = Tape(), _ones()
    with announcing_the_rest(), following(tape):
        result = function(x)
    source = tape.source_of(result)
    return source.call.func if isinstance(source, Source) else None


def _reaches_the_engine(use: Callable[[], object]) -> bool:
    return reaches(torch.autograd, "_engine_run_backward", use)


def _sees_forward_mode() -> bool:
    with following(Tape(), {"_unpack_dual": lambda *_: ("seen", None)}):
        return bool(torch.autograd.forward_ad.unpack_dual(_ones(), level=0).primal == "seen")


def _sees_modules() -> bool:
    tape = Tape()
    with following(tape):
        result = torch.nn.Tanh()(_ones())
    source = tape.source_of(result)
    return isinstance(source, Source) and site_of(source.call.place).module == "Tanh"


_PROBES: dict[str, Callable[[], object]] = {
    "calls of torch": lambda: _taped_as(torch.sin) is torch.sin,
    "autograd.Function": lambda: isinstance(_taped_as(square), CustomFunction),
    "modules": _sees_modules,
    "backward": lambda: _reaches_the_engine(_ones().backward),
    "autograd.grad": lambda: _reaches_the_engine(lambda: torch.autograd.grad(x := _ones(), x)),
    "forward mode": _sees_forward_mode,
    "vmap": lambda: _taped_as(torch.vmap(torch.sin)) is out_of_vmap,
}


@cache
def prove_hooks() -> None:
    with torch.inference_mode(False), torch.enable_grad():
        prove("torch", _PROBES)
        prove_recorder()
