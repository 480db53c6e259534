"""What a function's ops say of its arrays: which are logits, and which labels it ignores."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

_NORMALISERS = ("softmax", "log_softmax", "logsumexp", "logcumsumexp")
_SUMS = ("sum", "reduce_sum", "mean", "cumsum")
# An infinite mask is still one after these.
_ARITHMETIC = ("add", "sub", "mul", "div", "divide", "where", "select_n")


class Flow:
    """It is told each op in turn. A value is anything that stands for one array."""

    def __init__(self, leaves: Mapping[Any, str]) -> None:
        self.logits: set[str] = set()
        self.ignored_labels: dict[str, set[int]] = defaultdict(set)
        self._plain = {value: {name} for value, name in leaves.items()}
        self._exponentials: dict[Hashable, set[str]] = {}

    def follow(
        self,
        name: str,
        inputs: Sequence[Hashable],
        outputs: Iterable[Hashable],
        only_moves: bool = False,
        compared_with: int = 0,
    ) -> None:
        plain, exponentials = (
            set().union(*(known.get(value, ()) for value in inputs))
            for known in (self._plain, self._exponentials)
        )
        if name in _NORMALISERS:
            self.logits |= plain
        elif name in _SUMS:
            self.logits |= exponentials
        for leaf in plain if compared_with < 0 else ():
            self.ignored_labels[leaf].add(compared_with)
        for value in outputs:
            if only_moves or name in _ARITHMETIC:
                self._plain[value] = plain
            if name == "exp" or only_moves:
                self._exponentials[value] = plain if name == "exp" else exponentials
