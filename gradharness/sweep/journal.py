"""The tallies of finished chunks, kept until the command ends so that it can resume."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from gradharness.errors import UsageError
from gradharness.files import cache_directory, write_atomically
from gradharness.sweep.patterns import Span
from gradharness.sweep.sources import Digests
from gradharness.sweep.tally import Tally


class Journal:
    """One cell's. An entry that is damaged, or cannot be written, only costs time."""

    def __init__(self, identity: object) -> None:
        name = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        self._folder = cache_directory() / "sweeps" / name
        self._sources: Digests = self._load("sources") or {}
        self._is_stale = False  # its files may be impossible to delete

    def drop_if_edited(self, now: Callable[[list[str]], Digests]) -> None:
        """Start afresh unless every file that ran in the finished chunks is as it was."""
        if not self._sources or now(list(self._sources)) != self._sources:
            self._sources, self._is_stale = {}, True
            self.discard()

    def read(self, span: Span) -> Tally | None:
        entry = None if self._is_stale else self._load(_name(span))
        return entry and msgspec.convert(entry, Tally)

    def write(self, span: Span, tally: Tally, sources: Digests) -> None:
        # Workers that started before and after an edit disagree, and no file matches that.
        merged = self._sources | {
            path: digest if self._sources.get(path, digest) == digest else "mixed"
            for path, digest in sources.items()
        }
        with suppress(UsageError):
            if merged != self._sources:
                self._save("sources", merged)
                self._sources = merged
            self._save(_name(span), tally)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _load(self, name: str) -> Any:
        try:
            checksum, _, text = (self._folder / name).read_text().partition("\n")
        except (OSError, ValueError):
            return None
        return json.loads(text) if checksum == self._checksum(name, text) else None

    def _save(self, name: str, content: Any) -> None:
        text = json.dumps(content, default=vars)
        write_atomically(self._folder / name, f"{self._checksum(name, text)}\n{text}")

    def _checksum(self, name: str, text: str) -> str:
        return hashlib.sha256(f"{self._folder.name} {name} {text}".encode()).hexdigest()


def _name(span: Span) -> str:
    return f"{span.start:08x}-{span.stop:08x}"
