"""The diagnosis of a weight, a buffer or an optimiser's state that a sound step has spoiled."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradharness.diagnosis.model import Diagnosis, Reach
from gradharness.diagnosis.session import Session
from gradharness.diagnosis.variables import variable_names
from gradharness.frameworks.torch.recorder.kernels import among
from gradharness.frameworks.torch.recorder.naming import op_name
from gradharness.frameworks.torch.watcher import gauge
from gradharness.frameworks.torch.watcher.explaining import explanation
from gradharness.frameworks.torch.watcher.places import is_tensor, site_of
from gradharness.frameworks.torch.watcher.state import OptimiserStep, Spoiled
from gradharness.frameworks.torch.watcher.tape import Source, Tape, TapedCall, calls_behind
from gradharness.paths import seen_from, shown_place
from gradharness.record.sites import Site, here
from gradharness.results.model import Culprit

_IF_EPS = "Keep the weights in float32 and use autocast, or raise eps to 1e-4."
_IF_UPDATE = "Look at the optimiser's settings, and at whatever changes the gradients before it."
_IF_STATISTIC = "Look for a huge or a non-finite input of this module, also in evaluation."
_IF_WRITE = "Look at what this line writes, and at how its operands can be 0 or huge."


def diagnosis_of(spoiled: Spoiled, session: Session, tape: Tape, step: Sequence[Any]) -> Diagnosis:
    """`step` holds the sources of the loss whose backward pass has just run, if one has."""
    name, tensor = _name_of(spoiled, tape), spoiled.tensor
    writers = list(spoiled.writers)
    if spoiled.key.is_buffer and not writers and tensor is not None:
        made = tape.source_of(tensor)
        writers = [made.call] if isinstance(made, Source) else [*_takers(tensor, step)]
    with seen_from(session.project):
        found = next(_origins(writers, tensor, session, tape), None)
        if found:
            found.culprit.edge += f"; that has reached {name}"
        elif writers and isinstance(writers[0], OptimiserStep):
            found = _of_an_update(writers[0], spoiled, name)
        else:
            found = _of_a_write(writers, spoiled, name)
    found.parameter = name
    if found.reach is Reach.UPDATE and tensor is not None:
        found.element = gauge.first_bad(tensor)
        found.dtype = str(tensor.dtype).removeprefix("torch.")
    return found


def _name_of(spoiled: Spoiled, tape: Tape) -> str:
    key = spoiled.key
    own = id(spoiled.tensor) if key.is_buffer else key.owner
    names = variable_names(is_tensor) | tape.places.state_names()
    return names.get(own) or tape.places.former_name(own) or key.slot or "a weight"


def _takers(buffer: Tensor, step: Sequence[Any]) -> Iterator[TapedCall]:
    """Batch norm writes its statistics, though its name does not say so."""
    for call in sorted(calls_behind(step), key=lambda call: call.order):
        taken = among((call.args, call.kwargs), (Tensor, Source))
        if any(getattr(x, "kept", x) is buffer for x in taken):
            yield call


def _origins(
    writers: Sequence[Any], tensor: Tensor | None, session: Session, tape: Tape
) -> Iterator[Diagnosis]:
    """Of a number that a writer made, or was given."""
    for call in (x for x in writers if isinstance(x, TapedCall) and x.args is not None):
        for source in (Source(call, 0), *among((call.args, call.kwargs), Source)):
            total = TapedCall(torch.sum, [source], {}, call.place, order=1 << 62)
            roots: Any = [Source(total, 0)], [None], []
            found = explanation(session, tape, roots, site_of(call.place))()
            if found.reach is Reach.OP and found.culprit.op != "sum":
                yield _without_its_target(found) if source.call is call and call.writes else found


def _without_its_target(found: Diagnosis) -> Diagnosis:
    """Of a write in place, whose replay takes what it wrote for what was there before."""
    inputs = found.culprit.inputs
    finite = {k: x for k, x in inputs.items() if np.isfinite(np.array(x, float)).all()}
    if finite != inputs:
        found.culprit.inputs, found.reproducer = finite, None
    return found


def _placed(op: str, site: Site, edge: str, advice: str) -> Diagnosis:
    found = Diagnosis(Culprit(op, site.file, site.line, {}, edge), "torch", reach=Reach.UPDATE)
    found.called_from = shown_place(*site.caller[:2]) if site.caller else None
    found.module, found.advice = site.module or None, advice
    return found


def _of_a_write(writers: Sequence[Any], spoiled: Spoiled, name: str) -> Diagnosis:
    what = f"the buffer {name}" if spoiled.key.is_buffer else name
    if not writers:
        edge = f"{what} is no longer finite, and what wrote it was not seen"
        return _placed("unknown", here(), edge, "Look at what writes it between two steps.")
    call = next((x for x in writers if isinstance(x, TapedCall)), writers[0])
    op = op_name(getattr(call.func, "__name__", "write"))
    edge = f"it leaves {what} non-finite, though the loss and the gradients were finite"
    return _placed(op, site_of(call.place), edge, _IF_STATISTIC if "_norm" in op else _IF_WRITE)


def _is_nan(setting: Any) -> bool:
    return isinstance(setting, float | Tensor) and bool(torch.as_tensor(setting).isnan().any())


def _of_an_update(update: OptimiserStep, spoiled: Spoiled, name: str) -> Diagnosis:
    weight, slot, _ = spoiled.key
    dtype = update.dtypes[weight]
    short, advice = str(dtype).removeprefix("torch."), _IF_UPDATE
    what = f"the {slot} of {name}" if slot else name
    edge = f"it makes {what} non-finite, though the gradients were finite"
    settings = next(group for group in update.groups if weight in group["params"])
    eps = settings.get("eps")
    if lost := [k for k, x in settings.items() if _is_nan(x)]:
        edge += f": its {lost[0]} is NaN"
        advice = f"Look at the schedule or the line that sets {lost[0]}."
    elif slot:
        edge += f": their squares overflow {short}"
        advice = "Clip the gradients, or keep the weights in float32."
    elif isinstance(eps, int | float) and not torch.tensor(eps, dtype=dtype):
        edge += f": eps = {eps:g} is 0 in {short}, so a tiny gradient is divided by 0"
        advice = _IF_EPS if eps else "Give it an eps above 0."
    found = _placed(f"{update.name}.step", site_of(update.place), edge, advice)
    found.dtype = short
    return found
