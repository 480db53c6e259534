"""What our three backends share: tables of bindings, and a probe for flushing."""

from collections.abc import Sequence
from functools import cached_property

from gradharness.backends import running
from gradharness.backends.base import Backend, Implementation
from gradharness.backends.table import implementations_of


class TabledBackend(Backend):
    def flushes(self, dtype: str, device: str, compiled: bool) -> bool:
        return running.probe_flush(self, dtype, device, compiled)

    @cached_property
    def _implementations(self) -> list[Implementation]:
        return implementations_of(self.name)

    def implementations(self) -> Sequence[Implementation]:
        return self._implementations
