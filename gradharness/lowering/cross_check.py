"""Holding each lowered op against the framework's real numbers at the example.

A rule of ours that means something else than the op does would make a wrong truth, and so blame the
user. Only a gross difference shows that. One that rounding, overflow, a tie or an arbitrary sign
can explain is left to the judge, since it may be a finding.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from mpmath import mpf

from gradharness.exact.arithmetic.plain import Plain
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.library import Array
from gradharness.floats import FORMATS, Floats, Format
from gradharness.lowering import entries
from gradharness.lowering.limits import Refusal

_SHAKEN_PAIRS = 3  # each moves both ways, so that a tie is sure to break
_MARGIN = 8  # times what shaking does to a result
# These round nothing, and must keep a whole number whole.
_EXACT = ("constant", "infinity", "select", "floor", "neg", "detach", "max", "pick")


class Exact(Interpreter):
    """The graph at one point, with no limit to its range."""

    def __init__(self, point: Floats) -> None:
        super().__init__(Plain(mpf), [mpf(x) for x in point.tolist()])

    def numbers(self, array: Array) -> Floats:
        return np.array([self._number(node) for node in array.flat]).reshape(array.shape)

    def _number(self, node: Node) -> float:
        try:
            return float(self(node))
        except (ArithmeticError, ValueError):
            return np.nan


class _Shaken(Exact):
    """With an error of its own in each input and in each result that a framework would round."""

    def __init__(self, point: Floats, level: float, errors: Mapping[Node, float]) -> None:
        super().__init__(point)
        self._level, self._errors = level, errors

    def __call__(self, node: Node) -> Any:
        if node not in self.known:
            number = super().__call__(node)
            if not (node.is_condition or node.op in _EXACT or entries.cases(node)):
                # A zero moves too, though hardly, so that ties are broken.
                size = abs(number) or mpf(2) ** -2000
                self.known[node] = number + size * self._level * self._errors[node]
        return self.known[node]


class CrossCheck:
    def __init__(self, example: Floats, fmt: Format) -> None:
        self._example, self._fmt = example, fmt
        # Half the digits. Some kernels of float64 are no better than those of float32.
        self._level = max(fmt.eps, FORMATS["float32"].eps) ** 0.5
        self.exact = Exact(example)
        self._has_parted = False  # whether the real numbers have gone their own way, with reason

    @cached_property
    def _shaken(self) -> list[_Shaken]:
        draw = partial(random.Random(0).uniform, -1, 1)
        pairs = [defaultdict[Node, float](draw) for _ in range(_SHAKEN_PAIRS)]
        return [_Shaken(self._example, way * self._level, x) for x in pairs for way in (1, -1)]

    def excuse(self, outputs: Sequence[tuple[Array, Floats]]) -> None:
        """If these differ, so may the ops that take them."""
        with np.errstate(all="ignore"):
            differences = (self._differ(self.exact.numbers(x), real) for x, real in outputs)
            self._has_parted = self._has_parted or any(x.any() for x in differences)

    def hold(
        self,
        op: str,
        outputs: Sequence[tuple[Array, Floats]],
        inputs: Callable[[], Sequence[tuple[Array, Floats]]] = tuple,
        tests: Sequence[Node] = (),
        is_arbitrary: bool = False,
    ) -> None:
        """Each array of nodes comes with its real numbers. `tests` chose the branches to them.

        If the op `is_arbitrary`, the signs and the order of its entries are its own choice.
        """
        with np.errstate(all="ignore"):
            for array, real in outputs:
                traced = self.exact.numbers(array)
                if not self._differ(traced, real).any():
                    continue
                if is_arbitrary:
                    traced, real = (np.sort(np.abs(x), axis=None) for x in (traced, real))
                is_wrong = np.isfinite(traced - real) & self._differ(traced, real)
                if is_wrong.any() and not self._has_excuse(array, inputs(), tests):
                    is_wrong &= np.abs(traced - real) > self._reach(array, inputs())
                    for place in np.flatnonzero(is_wrong):
                        raise Refusal(
                            f"cannot trace the op {op}: at the example it gives "
                            f"{real.flat[place]:.7g}, and our model of it {traced.flat[place]:.7g}"
                        )
                self._has_parted = True

    def _differ(self, traced: Floats, real: Floats) -> np.ndarray:
        is_near = np.abs(traced - real) <= self._level * np.minimum(np.abs(traced), np.abs(real))
        return np.asarray(~is_near & (traced != real))

    def _has_excuse(
        self, array: Array, inputs: Sequence[tuple[Array, Floats]], tests: Sequence[Node]
    ) -> bool:
        """Whether an input, a tie or the dtype's range may be the cause."""
        for nodes, real in inputs:
            traced = self.exact.numbers(nodes)
            if not np.isfinite(real).all() or np.signbit(real[real == 0]).any():
                return True
            if self._has_parted and self._differ(traced, real).any():
                return True
            # What takes only a few values is compared exactly as the graph is built.
            if any(entries.cases(node) for node in nodes[traced != real]):
                return True
        own = self._nodes_under(
            [*array.flat, *tests], {x for nodes, _ in inputs for x in nodes.flat}
        )
        # Rounding can make two numbers equal, which shaking never does.
        ties = [x for x in own if x.payload in ("==", "!=") and self.exact.sides.get(x)]
        for run in self._shaken:
            run.numbers(np.array([*ties, *tests], object))
            if any(run.sides.get(x) != self.exact.sides[x] for x in ties):
                return True
            if any(run.known.get(x) != self.exact.known.get(x) for x in tests):
                return True
        sizes = (abs(self.exact.known[node]) for node in own)
        return any(x and not self._fmt.smallest_normal <= x <= self._fmt.largest for x in sizes)

    def _nodes_under(self, roots: list[Node], inputs: set[Node]) -> list[Node]:
        """Those of an op that were evaluated, down to its inputs."""
        found: dict[Node, None] = {}
        self.exact.numbers(np.array(roots, object))
        while roots:
            node = roots.pop()
            if node not in found and node in self.exact.known:
                found[node] = None
                roots += () if node in inputs else node.args
        return list(found)

    def _reach(self, array: Array, inputs: Sequence[tuple[Array, Floats]]) -> float:
        """How far rounding may carry an entry. A factorisation errs by its largest one."""
        traced = self.exact.numbers(array)
        is_finite = np.isfinite(traced)
        moves = [np.abs(run.numbers(array) - traced)[is_finite] for run in self._shaken]
        spread = np.nan_to_num(moves, nan=np.inf, posinf=np.inf).max(initial=0)
        size = max((np.abs(real).max(initial=0) for _, real in inputs), default=0)
        return float(_MARGIN * (spread + self._fmt.eps * size))
