"""Telling whether arrays are finite, with one read from each device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp


@wp.kernel(enable_backward=False, module="unique")
def _flag(numbers: wp.array[Any], flag: wp.array[int]) -> None:
    if not wp.isfinite(numbers[wp.tid()]):
        flag[0] = 1


def is_floating(array: Any) -> bool:
    return bool(wp.types.type_is_float(getattr(array.dtype, "_wp_scalar_type_", array.dtype)))


def are_finite(arrays: Sequence[Any]) -> bool:
    own = [x for x in arrays if x.size and is_floating(x)]
    on_the_host = (np.isfinite(x.numpy()).all() for x in own if x.device.is_cpu)
    return all(on_the_host) and are_finite_on_their_devices([x for x in own if not x.device.is_cpu])


def are_finite_on_their_devices(arrays: Sequence[Any]) -> bool:
    flags: dict[str, Any] = {}
    for array in arrays:
        if (device := array.device.alias) not in flags:
            flags[device] = wp.zeros(1, dtype=int, device=device)
        flat = array.contiguous().flatten()
        wp.launch(_flag, flat.size, [flat, flags[device]], device=device, record_tape=False)
    return not any(flag.numpy()[0] for flag in flags.values())
