"""The state of torch during one call. All of it is put back afterwards."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gradharness.frameworks.torch.calls.precision import full_float32
from gradharness.frameworks.torch.recorder.script import unoptimised

_DYNAMO = "torch._dynamo.eval_frame"


@contextmanager
def calling(seed: int, device: torch.device, fills_memory: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for context in (torch.inference_mode(False), torch.enable_grad(), full_float32()):
            stack.enter_context(context)
        stack.enter_context(unoptimised())
        _seed(stack, seed % 2**32, device)
        if fills_memory:
            _fill_fresh_memory(stack)
        yield


def _seed(undo: ExitStack, seed: int, device: torch.device) -> None:
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        index = torch.cuda.current_device() if device.index is None else device.index
        generators.append(torch.cuda.default_generators[index])
    for generator in generators:
        undo.callback(generator.set_state, generator.get_state())
        generator.manual_seed(seed)
    undo.callback(random.setstate, random.getstate())
    undo.callback(np.random.set_state, np.random.get_state())
    random.seed(seed)
    np.random.seed(seed)


def _fill_fresh_memory(undo: ExitStack) -> None:
    """With NaN, as torch does to be deterministic. The public switch would import Inductor."""
    was_on, only_warned = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    filled = torch._C._get_deterministic_fill_uninitialized_memory()
    undo.callback(torch._C._set_deterministic_algorithms, was_on, warn_only=only_warned)
    undo.callback(torch._C._set_deterministic_fill_uninitialized_memory, filled)
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    torch._C._set_deterministic_fill_uninitialized_memory(True)


class OnesForEmpty(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import all of Dynamo

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        is_fresh = "empty" in func.__name__ and result.is_floating_point()
        return result.fill_(1) if is_fresh else result


def has_compiler() -> bool:
    return _DYNAMO in sys.modules


@contextmanager
def eagerly(on_compiled: Callable[[], object] = lambda: None) -> Iterator[None]:
    """What `torch.compile` wraps runs as it is written, and its compiled code is left alone."""
    if not has_compiler():
        yield
        return
    dynamo: Any = sys.modules[_DYNAMO]

    def no_callback(callback: Any) -> None:
        if callback not in (None, False):
            on_compiled()

    own, dynamo._callback_from_stance = dynamo._callback_from_stance, no_callback
    try:
        yield
    finally:
        dynamo._callback_from_stance = own


@contextmanager
def compiling() -> Iterator[None]:
    """Each shape is compiled as the user's own would be, and none falls back to eager code."""
    settings = {"recompile_limit": 64, "automatic_dynamic_shapes": False}
    with torch._dynamo.config.patch(settings):
        yield


@contextmanager
def in_portable_ops(device: torch.device) -> Iterator[None]:
    """The fused kernels of the vendors' libraries have no float64."""
    with ExitStack() as stack:
        for name in ("mkldnn", "cudnn"):
            stack.callback(
                getattr(torch._C, f"_set_{name}_enabled"),
                getattr(torch._C, f"_get_{name}_enabled")(),
            )
            getattr(torch._C, f"_set_{name}_enabled")(False)
        if device.type == "cuda":
            from torch.nn.attention import SDPBackend, sdpa_kernel

            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield
