"""The private state of torch that tells a safe op who is looking on. No probe makes a tensor."""

import torch
from torch._functorch.vmap import vmap_increment_nesting
from torch.autograd import forward_ad

from gradharness.safe._hooks import prove
from gradharness.safe._wiring import torch_autograd, torch_recording, torch_steps


def _sees_forward_mode() -> bool:
    if torch_autograd.is_watched():  # levels cannot be nested
        return True
    with forward_ad.dual_level():
        return torch_autograd.is_watched()


def _sees_transforms() -> bool:
    with vmap_increment_nesting(1, "error"):
        return torch_autograd.is_watched()


def _sees_dispatch_modes() -> bool:
    with _Idle():
        torch_recording.is_recorded()  # which must at least find its names
        return torch_steps.is_traced()


class _Idle(torch.utils._python_dispatch.TorchDispatchMode):
    """No op runs under it."""


def prove_hooks() -> None:
    probes = {
        "forward mode": _sees_forward_mode,
        "torch.func": _sees_transforms,
        "dispatch modes": _sees_dispatch_modes,
    }
    prove("torch", probes)
