"""What autograd's graph says of a call: the leaves that it reaches, and the user's rules in it."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from torch import Tensor
from torch.autograd.function import BackwardCFunction, Function

from gradharness.frameworks.torch.recorder.kernels import is_plain
from gradharness.realsize.subject import CustomRule
from gradharness.record.sites import definition_of


class AutogradGraph:
    def __init__(self, results: Iterable[Tensor], first_number: int) -> None:
        """Nodes with a lower sequence number were there before the call."""
        self.leaves: dict[int, Tensor] = {}
        self.earlier_leaves: set[int] = set()  # reached through something computed before
        self.custom: list[Any] = []
        self._samplers: list[Any] = []
        pending = [(x.grad_fn, False) for x in results]
        self.leaves |= {id(x): x for x in results if x.requires_grad and x.is_leaf}
        seen = set()
        while pending:
            node, is_earlier = item = pending.pop()
            if node is None or item in seen:
                continue
            seen.add(item)
            if (leaf := getattr(node, "variable", None)) is not None:
                self.leaves[id(leaf)] = leaf
                self.earlier_leaves |= {id(leaf)} if is_earlier else set()
                continue
            is_earlier = is_earlier or node._sequence_nr() < first_number
            if isinstance(node, BackwardCFunction) and not is_earlier:
                self.custom.append(node)
            elif hasattr(type(node), "_saved_grid") and not is_earlier:
                self._samplers.append(node)
            pending += [(parent, is_earlier) for parent, _ in node.next_functions]

    @property
    def is_reentrant(self) -> bool:
        """A checkpoint of that kind works only under `backward()`."""
        return any(node._forward_cls.__name__ == "CheckpointFunction" for node in self.custom)

    def refuse_a_crash(self) -> None:
        """The backward pass of `grid_sample` takes a NaN for a position, and ends the process."""
        if any(node._saved_grid.isnan().any() for node in self._samplers):
            raise ValueError("it samples an image at a NaN")

    def rules(self) -> list[CustomRule]:
        kinds = dict.fromkeys(node._forward_cls for node in self.custom)
        return [rule for kind in kinds if (rule := _rule_of(kind)).site.file]

    def without_jvp(self) -> list[str]:
        """torch raises for some of these, and for others takes the derivative to be 0."""
        kinds = (node._forward_cls for node in self.custom)
        return [
            _rule_of(kind).owner
            for kind in kinds
            if kind.jvp is Function.jvp and kind.__name__ != "Attach"
        ]

    def saved(self) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for node in self.custom:
            if (rule := _rule_of(node._forward_cls)).site.file:
                with suppress(RuntimeError):  # it was written to, which the backward pass will say
                    for place, x in enumerate(node.saved_tensors):
                        if x is not None and is_plain(x):
                            found.setdefault(f"saved array {place} of {rule.owner}", x)
        return found


def _rule_of(kind: Any) -> CustomRule:
    backward, name = kind.backward, kind.__name__
    if name.startswith("GeneratedBackwardFor_"):  # a `custom_op`, whose rule was registered
        known = inspect.getclosurevars(inspect.unwrap(backward)).nonlocals
        backward = getattr(known.get("info"), "_backward_fn", None) or backward
        name = getattr(known.get("op"), "_opname", name)
    site = next(
        (x for x in map(definition_of, (backward, kind.vjp)) if x.file), definition_of(backward)
    )
    return CustomRule(name, "backward", site, definition_of(kind.forward), definition_of(kind.jvp))
