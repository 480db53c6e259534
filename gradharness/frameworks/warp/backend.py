"""Warp: real kernels under a Tape for reverse mode, and jets for forward mode and second order."""

import hashlib
import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import warp as wp
from warp._src.context import builtin_functions

from gradharness.backends import running
from gradharness.backends.base import Call, Implementation, NotRun
from gradharness.backends.running import Array
from gradharness.backends.table import TabledBackend
from gradharness.backends.users import UserFunction, parameters_of
from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.frameworks.warp.calls import signatures, source
from gradharness.frameworks.warp.calls.kernels import BLOCK_DIM, Kernels, captured_errors
from gradharness.frameworks.warp.calls.reproducer import write_reproducer
from gradharness.frameworks.warp.realsize.functions import advice_for


class WarpBackend(TabledBackend):
    name = "warp"
    asserts_on_gpu = False
    builtins = frozenset(f"wp.{name}" for name in builtin_functions)
    reproducer = staticmethod(write_reproducer)

    def __init__(self) -> None:
        self._kernels = Kernels()
        if running.in_worker():
            wp.config.log_level = wp.LOG_WARNING
            wp.config.kernel_cache_dir = running.worker_cache(f"warp/{_build_digest()}")
        with _without_banners(), captured_errors() as lines:
            wp.init()
        # The results say "no CUDA device" already.
        sys.stderr.writelines(line for line in lines if "NVIDIA CUDA driver" not in line)

    @classmethod
    def recorder(cls) -> Any:
        from gradharness.frameworks.warp.recording import WarpRecorder

        return WarpRecorder()

    @classmethod
    def watching(cls, session: Any) -> AbstractContextManager[object]:
        from gradharness.frameworks.warp.watcher.steps import watching

        return watching(session)

    def version(self) -> str:
        return str(wp.__version__)

    def devices(self) -> dict[str, str]:
        found = {"cpu": "CPU"}
        if wp.is_cuda_available():
            found["cuda"] = wp.get_device("cuda").name
        return found

    def adopt(
        self, op: str, function: Any, name: str, source: str, preamble: str
    ) -> Implementation:
        if isinstance(function, wp.Kernel):
            raise UsageError(advice_for(function))
        is_launched = isinstance(function, wp.Function)
        parameters = (signatures.parameters_of_func if is_launched else parameters_of)(function)
        user = UserFunction(function, parameters)
        lengths = signatures.lengths_of(function)
        return Implementation(op, user, name, "user", source, preamble, lengths=lengths)

    def prepare(self, calls: Sequence[Call]) -> None:
        ours = [call for call in calls if call.implementation.kind != "user" and not call.compiled]
        with _without_banners():
            self._kernels.prepare(
                (call, source.kernel_kind(way)) for call in ours for way in source.ways_of(call)
            )

    def evaluate(self, call: Call) -> dict[str, Array]:
        if call.compiled:
            raise NotRun("Warp is always compiled, so its other cells cover this")
        with ExitStack() as stack:
            stack.enter_context(_without_banners())
            if call.implementation.kind == "user":
                # Warp's hash misses a builtin that a closure captured, so no cache can be trusted.
                folder = stack.enter_context(TemporaryDirectory(prefix="gradharness-"))
                stack.enter_context(patch.object(wp.config, "kernel_cache_dir", folder))
            return running.run_ways(call, source.ways_of(call), lambda way: self._run(call, way))

    def _run(self, call: Call, method: str) -> Array:
        kind = source.kernel_kind(method)
        if kind != source.TAPE and not hasattr(wp, "JetSpace2"):
            raise NotRun(f"Warp {self.version()} has no jets")
        kernel = self._kernels.get(call, kind)
        taped = kind == source.TAPE and method != "value"
        shape = running.answer_shape(call)
        count = shape[0]
        real = getattr(wp, call.dtype)
        place = {"device": call.device, "requires_grad": taped}
        arrays = [
            wp.array(points, dtype=slot.type.dtype, **place)
            for points, slot in zip(call.args.values(), kernel.adj.args, strict=False)
        ]
        out = wp.empty((count, shape[1] if taped else math.prod(shape[1:])), dtype=real, **place)
        inputs = [*arrays, *source.scalar_inputs(call, kind)]
        launch = {"dim": count, "device": call.device, "block_dim": BLOCK_DIM[call.device]}
        if not taped:
            wp.launch(kernel, inputs=inputs, outputs=[out], record_tape=False, **launch)
            return _read(out, call).reshape(shape)
        tape = wp.Tape()
        with tape:
            wp.launch(kernel, inputs=inputs, outputs=[out], **launch)
        jacobian = np.empty(shape, FORMATS[call.dtype].numpy)
        for output in range(shape[1]):
            if output:
                tape.zero()  # gradients accumulate
            seed = np.zeros(out.shape, jacobian.dtype)
            seed[:, output] = call.cotangent if method == "reverse" else 0
            tape.backward(grads={out: wp.array(seed, dtype=real, device=call.device, copy=True)})
            np.concatenate([_read(x.grad, call) for x in arrays], axis=1, out=jacobian[:, output])
        return jacobian


def _build_digest() -> str:
    """Warp keys its cache by version, which stays the same while a maintainer edits an adjoint."""
    root = Path(wp.__file__).parent
    digest = hashlib.sha256()
    for path in sorted([*root.glob("native/*.h"), *root.glob("_src/*.py")]):
        digest.update(path.read_bytes())
    digest.update(repr([path.stat().st_size for path in sorted(root.glob("bin/*.*"))]).encode())
    return digest.hexdigest()[:16]


def _read(array: Any, call: Call) -> Array:
    """On the CPU this is a view of Warp's memory."""
    return array.numpy().view(FORMATS[call.dtype].numpy).reshape(len(array), -1)


def _without_banners() -> AbstractContextManager[Any]:
    return patch.object(wp.config, "log_level", max(wp.config.log_level, wp.LOG_WARNING))
