"""A real launch of a `@wp.func` at its example."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from gradharness.backends import registry, tuples
from gradharness.backends.base import Call, Implementation
from gradharness.floats import Floats, Format


@dataclass(frozen=True)
class Launch:
    user: Implementation  # the very one that the cells run, so that its kernel is built once
    names: Sequence[str]

    def __call__(
        self, fmt: Format, numbers: Sequence[Floats], shapes: Sequence[tuple[int, ...]]
    ) -> list[Floats]:
        """Its results. None at all if it cannot run in this dtype, which its cells will tell."""
        args = {name: fmt.cast(x[None]) for name, x in zip(self.names, numbers, strict=True)}
        ends, parts = np.cumsum([*map(prod, shapes)]), tuple(shapes) if shapes[1:] else ()
        shape = (int(ends[-1]),) if parts else shapes[0]
        call = Call(self.user, "value", fmt.name, args, result_shape=shape, result_parts=parts)
        try:
            (answer, *_) = tuples.evaluate(registry.load("warp"), call).values()
        except Exception:
            return []
        members = np.split(answer.astype(float).ravel(), ends[:-1])
        return [member.reshape(shape) for member, shape in zip(members, shapes, strict=True)]
