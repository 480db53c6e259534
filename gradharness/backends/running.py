"""What our backends share in running a call."""

import atexit
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.backends.base import BadResult, Call, NotRun
from gradharness.files import cache_directory
from gradharness.vocabulary import ORDER

Array = NDArray[Any]

REVERSE_OVER_REVERSE = "reverse-over-reverse"
FORWARD_OVER_REVERSE = "forward-over-reverse"
FORWARD_OVER_FORWARD = "forward-over-forward"
ZERO_COTANGENT = "zero-cotangent"
ZERO_TANGENTS = "zero-tangents"

# For the environment of our own processes, before any user's module can make an array:
# JAX would claim three quarters of the GPU for the first of them.
SHARING_A_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


class NoGradient(BadResult):
    def __init__(self) -> None:
        super().__init__("the result has no gradient: it is detached from the arguments")


def in_worker() -> bool:
    """Whether this process is ours to configure."""
    return os.environ.get("GRADHARNESS_WORKER") == "1"


def worker_cache(name: str) -> str:
    """A folder for a framework's compiled code; a temporary one if the cache is not writable."""
    folder = cache_directory() / name
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return str(folder)
    temporary = tempfile.mkdtemp(prefix="gradharness-")
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    return temporary


def module_scope(name: str) -> dict[str, Any]:
    """Globals for code that is run from text. torch.compile looks them up in their module."""
    return vars(sys.modules.setdefault(name, ModuleType(name)))


def methods_of(call: Call) -> list[str]:
    """The ways to differentiate that a call's mode stands for."""
    if call.mode == "second":
        return [REVERSE_OVER_REVERSE, FORWARD_OVER_REVERSE, FORWARD_OVER_FORWARD]
    if call.mode == "masked":
        return [ZERO_COTANGENT, ZERO_TANGENTS] if len(call.args) > 1 else [ZERO_COTANGENT]
    return [call.mode]


def seed_size(call: Call) -> float:
    """What stands in place of the 1 in each cotangent and tangent of a call."""
    return call.cotangent if call.mode == "reverse" else call.tangent


class Ways(dict[str, Array]):
    """The answers by way, with the reason for each method that is not offered."""

    def __init__(self) -> None:
        self.refused: dict[str, str] = {}


def run_ways(call: Call, ways: Sequence[str], run: Callable[[str], Array]) -> Ways:
    """The answer of each way that is both wanted and offered."""
    answers = Ways()
    for way in ways:
        if call.ways is None or way in call.ways:
            try:
                answers[way] = run(way)
            except NotRun as refusal:
                answers.refused.setdefault(way.partition(" ")[0], str(refusal))
    if not answers:
        unknown = f"the ways to run it are {', '.join(ways)}"
        raise NotRun(next(iter(answers.refused.values()), unknown))
    return answers


def count_points(call: Call) -> int:
    return len(next(iter(call.args.values())))


def point_shapes(call: Call) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape[1:] for array in call.args.values())


def count_numbers(call: Call) -> int:
    """How many numbers one point's arguments hold."""
    return sum(math.prod(shape) for shape in point_shapes(call))


def answer_shape(call: Call) -> tuple[int, ...]:
    derivatives = [count_numbers(call)] * ORDER[call.mode]
    return count_points(call), math.prod(call.result_shape), *derivatives


def identity_of(call: Call) -> tuple[Any, ...]:
    """Equal for calls of one function on one kind of point. `repr` tells -0.0 from 0.0."""
    params = repr(sorted(call.params.items()))
    function = id(call.implementation.function)
    return function, params, call.dtype, call.device, point_shapes(call), call.result_shape


def pad(array: Array, size: int) -> Array:
    """The array itself if it has `size` points, or else with its last point repeated."""
    if len(array) == size:
        return array
    return np.concatenate([array, np.repeat(array[-1:], size - len(array), axis=0)])


def in_blocks(call: Call, size: int, run: Callable[[list[Array]], Array]) -> Array:
    """Run a call's points in batches of exactly `size`."""
    count = count_points(call)
    blocks = [
        run([pad(array[start : start + size], size) for array in call.args.values()])
        for start in range(0, count, size)
    ]
    return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks))[:count]


def check_result(shape: Sequence[int], dtype: str, batch: Sequence[int], call: Call) -> None:
    """Refuse a result of the wrong shape or dtype. `batch` is () for a single sample."""
    if call.result_parts or tuple(shape) != (*batch, *call.result_shape):
        given = f"a batch of {batch[0]}" if batch else "one sample"
        parts = " and ".join(str((*batch, *part)) for part in call.result_parts)
        wanted = f"a tuple of shapes {parts}" if parts else (*batch, *call.result_shape)
        raise BadResult(
            f"wrong shape: the result for {given} has shape {tuple(shape)}, not {wanted}"
        )
    if dtype != call.dtype:
        raise BadResult(f"wrong dtype: the result for {call.dtype} arguments is {dtype}")
