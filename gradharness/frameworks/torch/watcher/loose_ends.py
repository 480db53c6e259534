"""Numbers that no backward pass follows: a loss that the script skips, a gradient that stays a part
of a graph, and a NaN at which the script has raised."""

import math
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from gradharness.diagnosis.failure import Failure
from gradharness.diagnosis.session import Session
from gradharness.errors import is_validation
from gradharness.frameworks.torch.recorder.kernels import among
from gradharness.frameworks.torch.watcher import gauge
from gradharness.frameworks.torch.watcher.explaining import explanation
from gradharness.frameworks.torch.watcher.places import Place, site_of
from gradharness.frameworks.torch.watcher.shards import is_distributed
from gradharness.frameworks.torch.watcher.tape import Source, Tape, TapedCall, calls_behind

_MOST_UNREAD = 16


class _End(NamedTuple):
    norm: Tensor
    roots: Any  # as `explanation` takes them
    place: Place
    is_gradient: bool


class LooseEnds:
    def __init__(self, session: Session, tape: Tape) -> None:
        self._session, self._tape = session, tape
        self._ends: dict[object, _End] = {}

    def clear(self) -> None:
        self._ends = {}

    def test(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A script that tests its loss will not call `backward` on a bad one."""
        if args:
            self._note_loss(args[0])
        return self._tape.call(func, func.__name__, args, kwargs)

    def read(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        number = func(*args, **kwargs)
        if isinstance(number, float) and not number < math.inf:
            self._note_loss(args[0])
        return number

    def _note_loss(self, loss: Any) -> None:
        is_real = isinstance(loss, Tensor) and loss.is_floating_point() and not is_distributed(loss)
        if is_real and loss.requires_grad and loss.numel() == 1 and not self._session.is_paused:
            with self._session.sheltered(), gauge.unobserved():
                if isinstance(source := self._tape.source_of(loss), Source):
                    self._add(source.call, [loss], ([source], [None], None), is_gradient=False)

    def inner_gradient(self, gradients: list[Tensor], roots: Any) -> None:
        """It is a step only if no backward pass follows."""
        if gradients:
            self._add(object(), gradients, roots, is_gradient=True)

    def _add(self, key: object, tensors: list[Tensor], roots: Any, is_gradient: bool) -> None:
        if gauge.is_capturing():
            return
        if len(self._ends) >= _MOST_UNREAD:
            self._read()
        # Times 0, so that it cannot overflow by itself.
        norm = gauge.joined(gauge.norms([gauge.numbers_of(x) * 0 for x in tensors])).sum()
        self._ends[key] = _End(norm, roots, self._tape.places.here(), is_gradient)

    def before_a_step(self) -> list[Tensor]:
        """The norms for `settle`."""
        self._ends = {key: end for key, end in self._ends.items() if not end.is_gradient}
        return [end.norm for end in self._ends.values()]

    def settle(self, sizes: Sequence[float], step: Sequence[Any] = ()) -> None:
        """A number that shares its history with a step is its loss, or a statistic of it."""
        ends, self._ends = self._ends, {}
        counted: set[TapedCall] | None = None
        for end, size in zip(ends.values(), sizes, strict=False):
            if math.isfinite(size):
                if end.is_gradient:
                    self._session.sound()
                continue
            counted = calls_behind(step) if counted is None else counted
            own = calls_behind(end.roots[0])
            if all(x.args is not None for x in own) and (
                end.is_gradient or own.isdisjoint(counted)
            ):
                counted |= own
                self._fail(end.roots, end.place, is_skipped=True)

    def _read(self) -> None:
        self.settle(*gauge.read([end.norm for end in self._ends.values()]))

    def _fail(self, roots: Any, place: Place, is_skipped: bool) -> None:
        session = self._session
        explain = (
            None if session.is_settled else explanation(session, self._tape, roots, site_of(place))
        )
        session.failed(explain and Failure(explain, is_skipped=is_skipped))

    def finish(self, error: BaseException | None) -> None:
        self._read()
        if error is None or self._session.is_failing or not is_validation(error):
            return
        for tensor in _tensors_in_hand(error):
            source = self._tape.source_of(tensor)
            if isinstance(source, Source) and gauge.numbers_of(tensor).isnan().any():
                place: Any = source.call.place
                entry = TapedCall(
                    Tensor.__getitem__, [source, (*gauge.first_bad(tensor),)], {}, place
                )
                entry.order = source.call.order + (1 << 62)
                self._fail(([Source(entry, 0)], [None], None), place, is_skipped=True)
                return


def _tensors_in_hand(error: BaseException) -> Iterator[Tensor]:
    """Those of the frames that raised, as a distribution does at a NaN. The nearest first."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in frames[:-4:-1]:
        for name, thing in list(frame.f_locals.items()):
            found = among(thing, Tensor) if name == "args" else [thing]
            for tensor in (x for x in found if issubclass(type(x), Tensor)):
                if tensor.is_floating_point() and not is_distributed(tensor):
                    yield tensor
