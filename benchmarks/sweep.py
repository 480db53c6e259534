"""A whole float32 sweep against torch's own gradient on the same inputs."""

import time
from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.measuring import Row, cost_of, empty_cache, gradharness

_OPS = ("acos", "tanh", "sinc")
_BATCH = 2**18
# torch's cost varies slowly with the input, so one batch in so many gives its total.
_STRIDE = 17


def own_cpu_seconds(op: str) -> float:
    """Forward and backward, once, over every float32 that is not NaN."""
    function, ones = getattr(torch, op), torch.ones(_BATCH)
    times = []
    for start in range(0, 2**32, _STRIDE * _BATCH):
        numbers = (np.arange(_BATCH, dtype=np.uint32) + np.uint32(start)).view(np.float32)
        if not np.isnan(numbers).any():
            x = torch.from_numpy(numbers).requires_grad_()
            before = time.process_time()
            torch.autograd.grad(function(x), x, ones)
            times.append(time.process_time() - before)
    return float(np.mean(times)) * (2**32 - 2**24) / _BATCH


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    for op in _OPS:
        before = own_cpu_seconds(op)
        with empty_cache() as (_, env):
            options = ("--backend=torch", "--impl=native", "--dtype=float32", "--device=cpu")
            cost = cost_of(gradharness("sweep", op, *options), env)
        own = (before + own_cpu_seconds(op)) / 2  # the machine drifts during a sweep
        ratio = cost.cpu_seconds / own
        yield Row(
            f"Whole float32 sweep of torch's `{op}`, from cold",
            f"{ratio:.1f}× ({cost.cpu_seconds:.0f} against {own:.0f} CPU-s), "
            f"{cost.largest_megabytes:.0f} MB a worker",
            "≤ 3×, < 1 GB",
            ratio <= 3 and cost.largest_megabytes < 1000,
        )
