"""From the programs of a step that failed to its diagnosis."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core

from gradharness.diagnosis.session import Session
from gradharness.frameworks.jax.recorder.kernels import is_floating
from gradharness.frameworks.jax.recorder.trace import record_of
from gradharness.frameworks.jax.watcher.callbacks import on_the_host
from gradharness.record.model import Record, nonfinite
from gradharness.record.sites import Site

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis


def whole_step(
    closed: Any, args: Sequence[Any], names: Sequence[str], result: int | None
) -> Record:
    """With its derivatives and its update as plain ops, so it has no gradient and gets no mend.

    Its loss is the result of that place among the floating ones, or the first that is not finite.
    """

    def spoiled(*leaves: Any) -> Any:
        results = [*filter(is_floating, core.eval_jaxpr(closed.jaxpr, closed.consts, *leaves))]
        own = results if result is None else [results[result]]
        return [jnp.sum(x) for x in own]

    record = record_of(spoiled, [*map(on_the_host, args)], names)
    record.arguments = []
    return record


def diagnosis_of(
    session: Session,
    site: Site,
    ways: Sequence[Callable[[], Record]],
    arrays: Mapping[str, Any] = {},
) -> "Diagnosis":
    """By the first way that names an op. `arrays` lends its names to the inputs that it holds."""
    from gradharness.diagnosis.model import Reach

    found: list[Diagnosis] = []
    with (
        core.eval_context(),
        jax.set_mesh(None),
        session.diagnosing(),
    ):
        for make_record in ways:
            found.append(session.diagnose("jax", partial(_named, make_record, arrays), site=site))
            if found[-1].reach is Reach.OP or found[-1].parameter:
                break
    return min(found, key=lambda x: x.reach)


def _named(make_record: Callable[[], Record], arrays: Mapping[str, Any]) -> Record:
    record = make_record()
    for value in record.inputs:
        if not value.name and nonfinite(array := record.numbers[value]).size:
            alike = (name for name, x in arrays.items() if np.shape(x) == array.shape)
            same = (x for x in alike if np.asarray(arrays[x]).tobytes() == array.tobytes())
            value.name = next(same, "")
    return record
