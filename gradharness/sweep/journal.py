"""The tallies of finished chunks, kept until the command ends so that it can resume."""

import hashlib
import json
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from gradharness.errors import UsageError
from gradharness.files import cache_directory, write_atomically
from gradharness.sweep.patterns import Span
from gradharness.sweep.tally import Tally


class Journal:
    """One cell's. An entry that is damaged, or cannot be written, only costs time."""

    def __init__(self, identity: object) -> None:
        name = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        self._folder = cache_directory() / "sweeps" / name

    def read(self, span: Span) -> Tally | None:
        try:
            checksum, _, text = self._path(span).read_text().partition("\n")
        except (OSError, ValueError):
            return None
        return msgspec.convert(json.loads(text), Tally) if checksum == _checksum(text) else None

    def write(self, span: Span, tally: Tally) -> None:
        text = json.dumps(tally, default=vars)
        with suppress(UsageError):
            write_atomically(self._path(span), f"{_checksum(text)}\n{text}")

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, span: Span) -> Path:
        return self._folder / f"{span.start:08x}-{span.stop:08x}"


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
