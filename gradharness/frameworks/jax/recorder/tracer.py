"""An array that depends on a recorded function's arguments.

A plain one would not do, since numpy reads its buffer where no hook sees it.
"""

from typing import Any

import numpy as np
from jax._src import core

from gradharness.record.model import Value


class Recorded(core.Tracer):
    __slots__ = ("array", "value")

    def __init__(self, trace: Any, array: Any, value: Value) -> None:
        super().__init__(trace, core.typeof(array))
        self.array, self.value = array, value

    def to_concrete_value(self) -> Any:
        """JAX also asks where it can do without, so numbers are only withheld from it."""
        trace = self._trace
        if self.dtype == bool:
            return trace.record.ask(self.value, trace.site())
        trace.withheld = self.value, trace.site()
        return None if trace.record.guide else self.array

    def _in_numpy(self, how: str) -> np.ndarray:
        if self.dtype == bool:
            return np.asarray(self.to_concrete_value())
        self._trace.record.leave(self.value, self._trace.site(), how)
        return np.asarray(self.array)

    def __bool__(self) -> bool:
        test: Any = self if self.dtype == bool else self != 0
        return bool(test.to_concrete_value())

    def __array__(self, dtype: Any = None, **_: Any) -> np.ndarray:
        return np.array(self._in_numpy("numpy"), dtype)

    def __float__(self) -> float:
        return float(self._in_numpy("float()"))

    def tolist(self) -> Any:
        return self._in_numpy(".tolist()").tolist()

    def block_until_ready(self) -> "Recorded":
        return self

    def __format__(self, _: str) -> str:
        return "Array(...)"  # as in the message of a failed validation
