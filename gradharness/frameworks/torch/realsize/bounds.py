"""Keeping an interpreted Triton kernel inside its arrays, where it would spoil this process."""

from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
from torch import Tensor

from gradharness.frameworks.torch.recorder.kernels import among


class KernelBounds:
    def __init__(self) -> None:
        self.is_example = True  # whether the call in hand has the example's sizes and indices
        self._are_known = True  # not if the kernel follows pointers that it loads
        self._spans: list[tuple[int, int]] = []

    def guard(self, stack: ExitStack, interpreter: Any) -> None:
        executor, builder = interpreter.GridExecutor, interpreter.InterpreterBuilder
        to_host = executor._init_args_hst

        def noting(own: Any, *given: Any) -> Any:
            on_host = to_host(own, *given)
            memories = (tensor.untyped_storage() for tensor in among(on_host, Tensor))
            self._spans = [(x.data_ptr(), x.data_ptr() + x.nbytes()) for x in memories]
            return on_host

        def guarded(name: str, pointers: int, mask: int) -> None:
            method = getattr(builder, name)

            def access(own: Any, *args: Any) -> Any:
                self._check(args[pointers].data, args[mask].data)
                return method(own, *args)

            stack.enter_context(patch.object(builder, name, access))

        stack.enter_context(patch.object(executor, "_init_args_hst", noting))
        guarded("create_masked_load", 0, 1)
        guarded("create_masked_store", 0, 2)
        guarded("create_atomic_rmw", 1, 3)

    def _check(self, pointers: Any, mask: Any) -> None:
        used = pointers[np.broadcast_to(mask, pointers.shape).astype(bool)]
        if not self._are_known or not used.size:
            return
        low, high = int(used.min()), int(used.max())
        if any(start <= low and high < end for start, end in self._spans):
            return
        if not self.is_example:
            raise IndexError("a kernel reaches beyond the memory of its arrays")
        self._are_known = False
