"""An auditor whose calls are written in a table, where an array's name says what it holds."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from gradharness.audit.auditor import Auditor, OpCall, names_in
from gradharness.realsize.drawing import cast_all, generator
from gradharness.realsize.numbers import Array, is_floating
from gradharness.results.model import grouped

Maker = Callable[[np.random.Generator], Array]


def uniform(low: float, high: float, *shape: int) -> Maker:
    """In 256ths, which keeps scripts short; and odd ones, so that none is 0, 1 or a half."""
    return lambda random: (np.floor(random.uniform(low, high, shape) * 128) + 0.5) / 128


class TabledAuditor(Auditor):
    table: Sequence[str]  # the first dotted name in each call is its op
    arrays: ClassVar[Mapping[str, Maker]]

    def is_offered(self, op: str) -> bool:
        """Releases of a framework differ in their ops."""
        return True

    @cached_property
    def _by_op(self) -> dict[str, list[str]]:
        named = grouped(self.table, lambda text: re.findall(r"\w+(?:\.\w+)+", text)[0])
        return {op: own for op, own in named.items() if self.is_offered(op)}

    def ops(self) -> Mapping[str, str]:
        return {op: op.rpartition(".")[0] for op in self._by_op}

    def calls(self, op: str, dtype: str) -> list[OpCall]:
        return [self._call(text, dtype) for text in self._by_op[op]]

    def _call(self, text: str, dtype: str) -> OpCall:
        names = [name for name in names_in(text) if name in self.arrays]
        arrays = cast_all({name: self.arrays[name](generator(0, name)) for name in names}, dtype)
        return OpCall(text, arrays, tuple(name for name in names if is_floating(arrays[name])))
