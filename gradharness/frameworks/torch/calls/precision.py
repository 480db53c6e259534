"""Matrix products and convolutions in float32 proper, and not in TF32 or bfloat16."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch
from torch.backends import cuda, cudnn, mkldnn

FOR_A_SCRIPT = "torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False"

_SWITCHES = (cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv)


@contextmanager
def full_float32() -> Iterator[None]:
    with ExitStack() as undo:
        if any(switch.fp32_precision != "ieee" for switch in _SWITCHES):
            switch_to_full_float32(undo)
        yield


def switch_to_full_float32(undo: ExitStack) -> None:
    """torch has older switches too. It raises on reading one that is at odds with the newer."""
    for switch in _SWITCHES:
        undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
    with suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    with suppress(RuntimeError):
        # Not by assignment, which torch forbids once its own test tools are imported.
        undo.callback(torch._C._set_cudnn_allow_tf32, cudnn.allow_tf32)
        torch._C._set_cudnn_allow_tf32(False)
    for switch in _SWITCHES:
        switch.fp32_precision = "ieee"
