"""A graph with its inputs and outputs. The derivative of a program is another program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gradharness.safe._graph import calculus
from gradharness.safe._graph.node import Operand, Precision, SafeNode, apply, rounded


def new_input(precision: Precision, is_vector: bool = False) -> SafeNode:
    return SafeNode("input", precision=precision, is_vector=is_vector)


class SafeProgram:
    def __init__(
        self,
        name: str,
        inputs: Sequence[SafeNode],
        outputs: Sequence[Operand | None],
        vector_outputs: Sequence[bool] | None = None,
        params: Sequence[float | str] = (),
        size: int = 0,
        by_partials: bool = True,
    ) -> None:
        self.name, self.params, self.size = name, params, size  # by which a tracer finds its spec
        self.inputs = tuple(inputs)
        self.precision = inputs[0].precision
        self.has_vectors = any(node.is_vector for node in inputs)
        self._by_partials = by_partials and not self.has_vectors  # else no Jacobian is built
        nodes = [rounded(0 if node is None else node, self.precision) for node in outputs]
        self.outputs = tuple(
            apply("spread", node) if is_vector and not node.is_vector else node
            for node, is_vector in zip(nodes, vector_outputs or [False] * len(nodes), strict=True)
        )
        # What is derived from this program, here and by the wiring.
        self.memo: dict[Any, Any] = {}

    def __repr__(self) -> str:
        return self.name

    def forward(self, moving: tuple[int, ...]) -> SafeProgram:
        """From the inputs and a tangent for each `moving` one, to the outputs' tangents."""
        key = ("forward", moving)
        if key not in self.memo:
            tangents = {self.inputs[i]: self._like(self.inputs[i]) for i in moving}
            if not self._by_partials:
                results = calculus.forward(self.outputs, tangents)
            else:
                rows = zip(*(self._partials(i) for i in moving), strict=True)
                results = [_combine(list(tangents.values()), row) for row in rows]
            self.memo[key] = self._derived("jvp", list(tangents.values()), results, self.outputs)
        return self.memo[key]

    def reverse(self, wanted: tuple[int, ...], given: tuple[int, ...]) -> SafeProgram:
        """From the inputs and a cotangent for each `given` output, to those of `wanted` inputs."""
        key = ("reverse", wanted, given)
        if key not in self.memo:
            cotangents = [self._like(self.outputs[j]) for j in given]
            targets = [self.inputs[i] for i in wanted]
            if not self._by_partials:
                seeds = list(zip((self.outputs[j] for j in given), cotangents, strict=True))
                results = calculus.reverse(seeds, targets)
            else:
                columns = ([self._partials(i)[j] for j in given] for i in wanted)
                results = [_combine(cotangents, column) for column in columns]
            self.memo[key] = self._derived("vjp", cotangents, results, targets)
        return self.memo[key]

    def _partials(self, index: int) -> list[SafeNode | None]:
        """Forward and reverse share these, so that they agree to the last bit."""
        key = ("partials", index)
        if key not in self.memo:
            self.memo[key] = calculus.partials(self.outputs, self.inputs[index])
        return self.memo[key]

    def _like(self, node: SafeNode) -> SafeNode:
        return new_input(self.precision, node.is_vector)

    def _derived(
        self,
        how: str,
        changes: list[SafeNode],
        results: list[SafeNode | None],
        like: Sequence[SafeNode],
    ) -> SafeProgram:
        vectors = [node.is_vector for node in like]
        return SafeProgram(
            f"{self.name}_{how}",
            [*self.inputs, *changes],
            results,
            vectors,
            by_partials=self._by_partials,
        )


def _combine(changes: Sequence[SafeNode], slopes: Sequence[SafeNode | None]) -> SafeNode | None:
    pairs = zip(changes, slopes, strict=True)
    return calculus.total([calculus.times(t, slope) for t, slope in pairs if slope is not None])
