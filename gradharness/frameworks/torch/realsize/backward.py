"""The backward pass of one call, a second one, and what either writes to."""

import re

import numpy as np
import torch
from torch import Tensor

from gradharness.backends.base import NotRun
from gradharness.errors import describe
from gradharness.frameworks.torch.realsize import layouts
from gradharness.frameworks.torch.realsize.graph import Graph
from gradharness.frameworks.torch.realsize.interpreter import why_not_run
from gradharness.frameworks.torch.recorder.kernels import is_plain, to_array
from gradharness.realsize.numbers import Arrays
from gradharness.realsize.subject import Draw, Step, Write

_NO_RULE = re.compile(
    r"You must implement either the backward|derivative for \S+ is not implemented"
    r"|no autograd formula was registered|not implemented for '"
)


def pull_back(
    step: Step,
    draw: Draw,
    results: dict[str, Tensor],
    anchors: dict[str, Tensor],
    graph: Graph,
    watched: dict[str, Tensor] | None,
    can_repeat: bool,
) -> None:
    """Fills in the step. With tensors to watch, it also looks for writes."""
    step.rules = graph.rules()
    step.seeded = [k for k, x in enumerate(results.values()) if x.requires_grad]
    seeds = _seeds(step, draw, results)
    outputs = [results[name] for name in seeds]
    reached = {k: x for k, x in anchors.items() if id(x) in graph.leaves or graph.is_reentrant}
    if not outputs or not reached:
        return
    repeats = watched is not None and can_repeat
    if watched is not None:
        own = {
            f"the cotangent of {name}" if results.keys() - {name} else "its cotangent": x
            for name, x in seeds.items()
        }
        watched = {
            **watched,
            **own,
            **{f"its {k}": x for k, x in results.items() if is_plain(x)},
            **graph.saved(),
        }
    before = {name: layouts.fingerprint(x) for name, x in (watched or {}).items()}

    def once(retains: bool) -> Arrays:
        if graph.is_reentrant:
            torch.autograd.backward(outputs, [*seeds.values()], retains)
            found = [x.grad for x in reached.values()]
            for anchor in reached.values():
                anchor.grad = None
        else:
            found = torch.autograd.grad(
                outputs, [*reached.values()], [*seeds.values()], retains, allow_unused=True
            )
        return {
            name: np.zeros_like(draw.arrays[name]) if x is None else to_array(x)
            for name, x in zip(reached, found, strict=True)
        }

    try:
        # A graph that was there before the call must stay whole.
        step.gradients = once(repeats or bool(graph.earlier_leaves))
    except Exception as error:
        is_missing = isinstance(error, RuntimeError) and _NO_RULE.search(str(error))
        step.error = NotRun(describe(error)) if is_missing else why_not_run(error) or error
        return
    storages: set[int] = set()
    for name, tensor in (watched or {}).items():
        storage = tensor.untyped_storage()._cdata
        if storage not in storages and layouts.fingerprint(tensor) != before[name]:
            step.writes.append(Write(name, "backward"))
            storages.add(storage)
    if repeats and not step.writes:
        # A rule may give memory that it will write to again.
        if step.rules:
            step.gradients = {name: np.array(x) for name, x in step.gradients.items()}
        try:
            again = once(bool(graph.earlier_leaves))
        except Exception as error:
            step.error, step.is_second_error = error, True
            return
        step.second = {k: x for k, x in again.items() if not np.array_equal(x, step.gradients[k])}


def _seeds(step: Step, draw: Draw, results: dict[str, Tensor]) -> dict[str, Tensor]:
    seeds = {}
    for place, (name, result) in enumerate(results.items()):
        if place in step.seeded and (seed := draw.cotangents(place, step.values[name])) is not None:
            strides = layouts.strides_for(seed.shape, draw.cotangent_layout)
            seeds[name] = layouts.laid_out(seed, strides, result.device)
    return seeds
