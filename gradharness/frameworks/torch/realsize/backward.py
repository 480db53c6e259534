"""The backward pass of one call, a second one, and what either writes to."""

import re

import numpy as np
import torch
from torch import Tensor

from gradharness.backends.base import NotRun
from gradharness.errors import describe
from gradharness.frameworks.torch.realsize import layouts
from gradharness.frameworks.torch.realsize.graph import AutogradGraph
from gradharness.frameworks.torch.realsize.interpreter import why_not_run
from gradharness.frameworks.torch.recorder.kernels import is_plain, to_array
from gradharness.realsize.numbers import Arrays
from gradharness.realsize.subject import Draw, Step, Write

_NO_RULE = re.compile(
    r"You must implement either the backward|derivative for \S+ is not implemented"
    r"|no autograd formula was registered|not implemented for '"
)


class BackwardPass:
    """It fills in the step."""

    def __init__(
        self,
        step: Step,
        draw: Draw,
        results: dict[str, Tensor],
        anchors: dict[str, Tensor],
        graph: AutogradGraph,
    ) -> None:
        self._step, self._draw, self._results, self._graph = step, draw, results, graph
        self._anchors = {
            name: x for name, x in anchors.items() if id(x) in graph.leaves or graph.is_reentrant
        }
        step.rules = graph.rules()
        step.seeded = [place for place, x in enumerate(results.values()) if x.requires_grad]
        self._seeds: dict[str, Tensor] = {}
        for place, (name, result) in enumerate(results.items()):
            seed = draw.cotangents(place, step.values[name]) if place in step.seeded else None
            if seed is not None:
                strides = layouts.strides_for(seed.shape, draw.cotangent_layout)
                self._seeds[name] = layouts.laid_out(seed, strides, result.device)

    def run(self, retains: bool = False) -> None:
        try:
            self._step.gradients = self._gradients(retains)
        except Exception as error:
            is_missing = isinstance(error, RuntimeError) and _NO_RULE.search(str(error))
            self._step.error = (
                NotRun(describe(error)) if is_missing else why_not_run(error) or error
            )

    def run_watching(self, inputs: dict[str, Tensor], repeats: bool) -> None:
        step, watched = self._step, dict(inputs)
        for name, seed in self._seeds.items():
            watched["its cotangent" if len(self._results) == 1 else f"the cotangent of {name}"] = (
                seed
            )
        watched |= {f"its {name}": x for name, x in self._results.items() if is_plain(x)}
        watched |= self._graph.saved()
        before = {name: layouts.fingerprint(x) for name, x in watched.items()}
        self.run(retains=repeats)
        changed = [name for name, x in watched.items() if layouts.fingerprint(x) != before[name]]
        by_memory = {watched[name].untyped_storage()._cdata: name for name in changed[::-1]}
        step.writes += [Write(name, "backward") for name in changed if name in by_memory.values()]
        if repeats and not step.writes and not step.error:
            self._repeat()

    def _repeat(self) -> None:
        step = self._step
        if step.rules:  # a rule may give memory that it will write to again
            step.gradients = {name: np.array(x) for name, x in step.gradients.items()}
        try:
            again = self._gradients(retains=False)
        except Exception as error:
            step.error, step.is_second_error = error, True
        else:
            step.second = {
                k: x for k, x in again.items() if not np.array_equal(x, step.gradients[k])
            }

    def _gradients(self, retains: bool) -> Arrays:
        outputs, seeds = [self._results[name] for name in self._seeds], [*self._seeds.values()]
        anchors = [*self._anchors.values()]
        if not outputs or not anchors:
            return {}
        retains |= bool(self._graph.earlier_leaves)  # what was there before the call stays whole
        if self._graph.is_reentrant:
            torch.autograd.backward(outputs, seeds, retains)
            found = [anchor.grad for anchor in anchors]
            for anchor in anchors:
                anchor.grad = None
        else:
            found = torch.autograd.grad(outputs, anchors, seeds, retains, allow_unused=True)
        return {
            name: np.zeros_like(self._draw.arrays[name]) if x is None else to_array(x)
            for name, x in zip(self._anchors, found, strict=True)
        }
