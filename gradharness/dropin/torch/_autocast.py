"""Casts arguments as `torch.autocast` would for the native op, by asking torch's dispatcher."""

from typing import Any

import torch
from torch import Tensor

from gradharness.safe._hooks import prove

_DISPATCH_KEYS = {
    "cpu": "AutocastCPU",
    "cuda": "AutocastCUDA",
    "mps": "AutocastMPS",
    "xpu": "AutocastXPU",
}


class Autocast:
    """The rule of an op that is, or ends in, one of these ATen ops.

    On each type of device that lists one, autocast runs it in float32, or in the lower precision
    if it `lowers`.
    """

    def __init__(self, *aten_ops: str, lowers: bool = False) -> None:
        self._lowers = lowers
        self._device_types = tuple(
            device_type
            for device_type, key in _DISPATCH_KEYS.items()
            if any(_is_listed(name, key) for name in aten_ops)
        )

    def cast(self, value: Any) -> Any:
        if not isinstance(value, Tensor) or not value.is_floating_point():
            return value
        device_type = value.device.type
        is_on = device_type in self._device_types and torch.is_autocast_enabled(device_type)
        if not is_on or value.dtype == torch.float64:
            return value
        return value.to(torch.get_autocast_dtype(device_type) if self._lowers else torch.float32)


def _is_listed(aten_op: str, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{aten_op}", key))


prove(
    "torch",
    {"autocast": lambda: _is_listed("mm", "AutocastCPU") and not _is_listed("sin", "AutocastCPU")},
)
