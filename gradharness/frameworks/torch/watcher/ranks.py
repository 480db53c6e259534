"""The other ranks of a run. They talk through the store, so that nobody waits in a collective."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import torch.distributed as dist

from gradharness.diagnosis import settings
from gradharness.diagnosis.listeners import Peers

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis

_SOUND, _FAILING = b"sound", b"failing"
_SECONDS_TO_NOTICE = 2
_SECONDS_BETWEEN_LOOKS = 0.1
_IN_PLACE = ("allreduce", "broadcast", "reduce", "barrier")
_OTHERS = (
    "allgather",
    "all_gather",
    "reduce_scatter",
    "alltoall",
    "all_to_all",
    "gather",
    "scatter",
    "send",
    "recv",
)


def has_peers() -> bool:
    return bool(dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1)


class Ranks(Peers):
    def __init__(self) -> None:
        self._rank: int | None = None

    def rank(self) -> int | None:
        """It is remembered, since a script destroys its group before it ends."""
        if has_peers():
            self._rank = dist.get_rank()
        return self._rank

    def set_failing(self, is_failing: bool) -> None:
        self._post(_FAILING if is_failing else _SOUND)

    def best(self, own: "Diagnosis") -> "Diagnosis":
        from gradharness.diagnosis.model import Diagnosis, Reach

        self._post(json.dumps(own.as_message()).encode())
        found, start = [own], time.monotonic()
        while has_peers() and min(x.reach for x in found) > Reach.INPUT:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            posts, waited = self._posts(), time.monotonic() - start
            told = (post for post in posts if post not in (_SOUND, _FAILING))
            found = [own, *(Diagnosis.from_message(json.loads(post)) for post in told)]
            is_awaited = _FAILING in posts and waited < 2 * settings.seconds_allowed()
            if waited > _SECONDS_TO_NOTICE and not is_awaited:
                break
        return min(found, key=lambda x: x.precedence)

    def _post(self, message: bytes) -> None:
        if has_peers():
            with suppress(RuntimeError):  # the rank that keeps the store has ended
                dist.distributed_c10d._get_default_store().set(
                    f"gradharness/{self.rank()}", message
                )

    def _posts(self) -> list[bytes]:
        keys = [f"gradharness/{k}" for k in range(dist.get_world_size()) if k != self.rank()]
        with suppress(RuntimeError):
            store = dist.distributed_c10d._get_default_store()
            return [store.get(key) for key in keys if store.check([key])]
        return []


@contextmanager
def alone() -> Iterator[None]:
    """A custom backward that is run again must not call ranks that have gone on with the run."""

    def refuse(*_: Any, **__: Any) -> None:
        raise RuntimeError("it needs the other ranks")

    with ExitStack() as stack:
        for name in dir(dist.ProcessGroup) if has_peers() else ():
            if name in _IN_PLACE:  # this rank's own numbers stay
                stack.enter_context(patch.object(dist.ProcessGroup, name, lambda *_, **__: None))
            elif name.lstrip("_").startswith(_OTHERS):
                stack.enter_context(patch.object(dist.ProcessGroup, name, refuse))
        yield
