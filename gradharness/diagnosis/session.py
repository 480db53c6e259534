"""The steps of a watched process, and what follows when one of them is not finite."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, MutableSequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from gradharness import paths
from gradharness.diagnosis import settings
from gradharness.diagnosis.failure import Failure, best_diagnosis
from gradharness.diagnosis.growth import History
from gradharness.diagnosis.listeners import Listener, Peers
from gradharness.diagnosis.settings import StopRule, say
from gradharness.errors import Unsupported, describe
from gradharness.record.allowance import Allowance, current, within
from gradharness.record.sites import Site, here

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis
    from gradharness.record.model import Record

_ANNOUNCEMENTS = 3
_LONG_STREAK = 20  # of steps that are not finite; by then a loss scale has had its chance


class _Thread(threading.local):
    is_paused = False


class Session:
    def __init__(self, listener: Listener, project: str | None = None) -> None:
        self.listeners, self.peers = [listener], Peers()
        self.project = project or os.getcwd()
        self.stack = ExitStack()
        self.at_end: list[Callable[[BaseException | None], None]] = []  # given what ended the run
        self.at_fork: list[Callable[[], None]] = []
        self._thread, self._lock = _Thread(), threading.RLock()
        self.start_afresh()

    def start_afresh(self) -> None:
        self._counts: MutableSequence[int] | None = None
        self._history = History()
        self._pending: list[Failure] = []  # the first and the last since a sound step
        self._streak = self._streaks = 0
        self._announced = -1
        self._has_explained = self._scales_by_hand = False
        self._notes: set[str] = set()
        self.is_settled = False  # a lasting fault is known, and later steps are only counted

    def forked(self, listener: Listener) -> None:
        self.listeners, self._lock = [listener], threading.RLock()
        self.start_afresh()
        for action in self.at_fork:
            action()

    @property
    def stop(self) -> StopRule:
        return self.listeners[-1].stop

    @property
    def is_paused(self) -> bool:
        return self._thread.is_paused

    @property
    def is_failing(self) -> bool:
        return bool(self._pending)

    @property
    def counts(self) -> MutableSequence[int]:
        if self._counts is None:
            self._counts = self.listeners[0].counts()
        return self._counts

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._thread.is_paused = self._thread.is_paused, True
        try:
            yield
        finally:
            self._thread.is_paused = before

    @contextmanager
    def sheltered(self) -> Iterator[None]:
        """For a watcher's own work, whose failure must neither break the run nor pass it."""
        try:
            yield
        except Exception as error:
            if hasattr(error, "diagnosis"):
                raise
            reason = paths.without_home(describe(error))
            own = Unsupported(f"gradharness failed to watch a step ({reason})")
            self.listeners[0].on_refusal(error if isinstance(error, Unsupported) else own)

    def sound(self, sizes: Mapping[str, float] | None = None) -> None:
        """Count a finite step. The sizes are by the names in `growth`."""
        with self._lock:
            self._count(sizes, is_finite=True)
            self.recovered()

    def recovered(self) -> None:
        with self._lock:
            if self._pending:
                self._explain_once()
                self._take_pending()
                self.peers.set_failing(False)

    def failed(self, failure: Failure | None, sizes: Mapping[str, float] | None = None) -> None:
        """Count a step that is not finite. Once the run is settled, that needs no explanation."""
        with self._lock:
            step = self._count(sizes, is_finite=False)
            if self.is_settled or failure is None:
                return
            failure.step = step if failure.step is None else failure.step
            failure.growth = self._history.growth()
            failure.is_scaled |= self._scales_by_hand and not failure.is_skipped
            if not self._pending:
                self.peers.set_failing(True)
                if not failure.is_scaled:
                    self.announce(f"step {failure.step} is not finite", step)
            self._pending[1:] = [failure]
            self._streak += 1
            if self.stop is StopRule.FIRST and not failure.is_skipped and not failure.is_excused:
                self._take_pending()
                self._conclude(failure.diagnosis)
            elif self._streak == _LONG_STREAK:
                self._explain_once(even_if_scaled=True)

    def spoiled(self, explain: "Callable[[], Diagnosis] | None") -> None:
        """A weight, a buffer or an optimiser's state is no longer finite.

        That is explained by the step that failed, or else by `explain`.
        """
        with self._lock:
            if self.is_settled:
                return
            failures = [x for x in reversed(self._take_pending()) if not x.is_skipped]
            if not failures:
                if explain is None:
                    return
                step = max(self.counts[0] - 1, 0)
                self.counts[1] = min(self.counts[1] + 1, self.counts[0])
                self.announce(f"step {step} has left a weight or a buffer that is not finite", step)
                failures = [Failure(explain, step=step, growth=self._history.growth())]
            self._conclude(best_diagnosis(failures))

    def finish(self, error: BaseException | None = None) -> None:
        """The run, a block or a cell has ended, perhaps by an error."""
        for action in self.at_end:
            with self.sheltered():
                action(error)
        with self._lock:
            failures = [x for x in self._take_pending() if not x.is_excused]
            if failures:
                self._conclude(best_diagnosis(failures))

    def note_unwatched(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            say(text)

    def announce(self, text: str, step: int) -> None:
        """Once for a step, and not while the steps before it have failed too."""
        if step == self._announced or self._pending:
            return
        self._announced = step
        self._streaks += 1
        if self._streaks <= _ANNOUNCEMENTS:
            rank, is_last = self.peers.rank(), self._streaks == _ANNOUNCEMENTS
            text += "; later ones are only counted" if is_last else ""
            say(text if rank is None else f"rank {rank}: {text}")

    @contextmanager
    def diagnosing(self) -> Iterator[None]:
        """Unwatched, within the limits, and with paths shown from where the watch began."""
        allowance = current() or Allowance(
            settings.seconds_allowed(), settings.bytes_allowed(), say
        )
        with self.paused(), paths.seen_from(self.project), within(allowance):
            yield

    def diagnose(
        self, backend: str, make_record: "Callable[[], Record]", site: Site | None = None
    ) -> "Diagnosis":
        """For a step that is not finite, and was taken at the site."""
        # Late, since a sound run needs none of it.
        from gradharness.diagnosis.inquiry import inquire
        from gradharness.recording import recorder_of

        def with_its_hooks_proved() -> "Record":
            recorder_of(backend)
            return make_record()

        site = site or here()
        with self.diagnosing():
            return inquire(backend, site, with_its_hooks_proved)

    def report(self, diagnosis: "Diagnosis", step: int) -> None:
        """Count a step that is not finite, and take its fault for a lasting one."""
        with self._lock:
            self._count(None, is_finite=False)
            diagnosis.step = step
            if not self.is_settled:
                self._conclude(diagnosis)

    def _count(self, sizes: Mapping[str, float] | None, is_finite: bool) -> int:
        counts = self.counts
        if sizes:
            self._history.add(counts[0], sizes)
        counts[0] += 1
        counts[1] += not is_finite
        return counts[0] - 1

    def _take_pending(self) -> list[Failure]:
        pending, self._pending, self._streak = self._pending, [], 0
        return pending

    def _explain_once(self, even_if_scaled: bool = False) -> None:
        """Of the faults that a run lives with, only the first is worth a diagnosis's time."""
        failures = [x for x in self._pending if even_if_scaled or not x.is_scaled]
        if self._has_explained or not failures:
            return
        from gradharness.diagnosis.model import Reach

        self._has_explained = True
        found = failures[-1 if even_if_scaled else 0].diagnosis
        self._scales_by_hand = found.is_overflow and not even_if_scaled
        if found.reach is not Reach.OTHER_RANK and not (
            failures[0].is_scaled and found.is_overflow
        ):
            with self.paused(), paths.seen_from(self.project):
                self.listeners[-1].on_recovery(
                    replace(found, lasting=False, rank=self.peers.rank())
                )

    def _conclude(self, own: "Diagnosis") -> None:
        own.rank = self.peers.rank()
        self.is_settled = self.stop is StopRule.NEVER
        with self.paused(), paths.seen_from(self.project):
            self.listeners[-1].on_fault(self.peers.best(own))
