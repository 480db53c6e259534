"""The memory of a step in torch, by its profiler."""

from collections.abc import Callable
from itertools import accumulate

import torch


def peak_bytes(step: Callable[[], object]) -> int:
    """The most that it holds at once, beyond the tensors that exist before it."""
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))
