"""From the sources of a step that failed to a diagnosis that can wait."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from gradharness.diagnosis import settings
from gradharness.diagnosis.session import Session
from gradharness.diagnosis.variables import variable_names
from gradharness.frameworks.torch.watcher import gauge, ranks
from gradharness.frameworks.torch.watcher.following import own_follower
from gradharness.frameworks.torch.watcher.places import is_tensor
from gradharness.frameworks.torch.watcher.replay import record_of
from gradharness.frameworks.torch.watcher.shards import Shards
from gradharness.frameworks.torch.watcher.snapshot import Snapshot, input_bytes
from gradharness.frameworks.torch.watcher.tape import Tape
from gradharness.record.allowance import Exhausted
from gradharness.record.model import Record
from gradharness.record.sites import Site

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis


def explanation(
    session: Session,
    tape: Tape,
    roots: Any,
    site: Site,
    *,
    leaves: Sequence[Tensor] = (),
    shards: Shards | None = None,
    sample: Mapping[int, int] = {},
    factor: float = 1,
) -> "Callable[[], Diagnosis]":
    """The roots are as `record_of` takes them. The step is copied now, and diagnosed when asked."""
    is_too_large: Any = 2 * input_bytes(roots) > settings.bytes_allowed()
    if shards.on_any_rank(is_too_large) if shards else is_too_large:
        limit = Exhausted("a copy of its weights and inputs needs more memory than is allowed")
        return partial(_diagnosis, session, partial(_raise, limit), site)
    try:
        names, state = variable_names(is_tensor), tape.places.state_names()
        snapshot = Snapshot(roots, names, state, leaves, shards, sample)
        make_record = partial(record_of, snapshot, factor)
        if snapshot.needs_every_rank:
            with session.paused(), _as_a_replay():
                record = make_record()
            return partial(_diagnosis, session, lambda: record, site)
    except Exception as error:
        return partial(_diagnosis, session, partial(_raise, error), site)
    return partial(_diagnosis_with_its_weights, snapshot, session, make_record, site)


def _raise(error: BaseException) -> Record:
    raise error


def _as_a_replay() -> AbstractContextManager[object]:
    """Outside whatever the program is inside, and with its random state left as it is."""
    stack = ExitStack()
    if follower := own_follower():
        stack.enter_context(follower.blind())
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    for context in (
        torch._C._EnableTorchFunction(),
        temporarily_clear_interpreter_stack(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autograd.set_detect_anomaly(False),
        torch.random.fork_rng(devices),
    ):
        stack.enter_context(context)
    return stack


def _diagnosis_with_its_weights(snapshot: Snapshot, *rest: Any) -> "Diagnosis":
    with gauge.unobserved(), snapshot.weights_as_they_were():
        return _diagnosis(*rest)


def _diagnosis(session: Session, make_record: Callable[[], Record], site: Site) -> "Diagnosis":
    from gradharness.diagnosis.advice import IF_OTHER_RANK
    from gradharness.diagnosis.inquiry import FINITE_AGAIN
    from gradharness.diagnosis.model import Reach

    with _as_a_replay(), ranks.alone():
        found = session.diagnose("torch", make_record, site=site)
    if session.peers.rank() is not None and found.culprit.edge.endswith(FINITE_AGAIN):
        reason = (
            "this rank's own part is finite, so another rank, a hook or a compiler is the cause"
        )
        found.culprit.edge = found.culprit.edge.replace(FINITE_AGAIN, reason)
        found.reach, found.advice = Reach.OTHER_RANK, IF_OTHER_RANK
    return found
