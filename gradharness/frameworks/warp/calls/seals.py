"""Checksums beside a framework's compiled files, which it would otherwise load however damaged."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from gradharness.errors import UsageError
from gradharness.files import write_atomically

_SUFFIX = ".sha256"


def seal(folder: Path) -> None:
    for file in list(folder.glob("[!.]*")):
        if file.suffix != _SUFFIX and not _matches(beside := Path(f"{file}{_SUFFIX}")):
            with suppress(OSError, UsageError):
                write_atomically(beside, _digest(file))


def discard_if_damaged(folder: Path) -> None:
    if not all(map(_matches, folder.glob(f"*{_SUFFIX}"))):
        shutil.rmtree(folder, ignore_errors=True)


def _matches(beside: Path) -> bool:
    with suppress(OSError):
        return beside.read_bytes() == _digest(beside.with_suffix(""))
    return False


def _digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).hexdigest().encode()
