"""The files of `watch --out`. One of the same name that we did not write is never touched."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from gradharness.errors import UsageError
from gradharness.files import write_atomically
from gradharness.paths import published

SOUND: dict[str, Any] = {"culprit": None}
_FIELDS = {"culprit", "backend", "edits", "reproducer"}
_SUMMARY, _REPRODUCER = "diagnosis.json", "reproducer.py"
_OF_A_STEP = ("replay.py", "step.npz", "step.pickle")


def earlier_files(folder: Path) -> list[Path]:
    """Those of an earlier diagnosis. It raises if others are in the way, or none can be made."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"{published(folder)}: cannot write there: {error.strerror}") from None
    summary = folder / _SUMMARY
    earlier = _ours(summary) if summary.exists() else SOUND
    if earlier is None:
        raise _foreign(summary)
    digests = dict(earlier.get("saved", {}))
    if reproducer := earlier.get("reproducer"):
        digests[_REPRODUCER] = hashlib.sha256(reproducer.encode()).hexdigest()
    found = [folder / name for name in (_REPRODUCER, *_OF_A_STEP) if (folder / name).exists()]
    for path in found:
        if not path.is_file() or _digest(path) != digests.get(path.name):
            raise _foreign(path)
    return found


def save(folder: Path, diagnosis: dict[str, Any], step: Mapping[str, Path] = {}) -> None:
    """In place of an earlier diagnosis, whose files go with it. The step's files are moved."""
    for path in earlier_files(folder):
        path.unlink()
    saved = {"saved": {name: _digest(path) for name, path in step.items()}} if step else {}
    write_atomically(folder / _SUMMARY, json.dumps(diagnosis | saved) + "\n")
    if diagnosis.get("reproducer"):
        write_atomically(folder / _REPRODUCER, diagnosis["reproducer"])
    for name, path in step.items():
        shutil.move(path, folder / name)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _ours(summary: Path) -> dict[str, Any] | None:
    try:
        found = json.loads(summary.read_bytes())
    except (OSError, ValueError):
        return None
    is_ours = isinstance(found, dict) and (found == SOUND or found.keys() >= _FIELDS)
    return found if is_ours else None


def _foreign(path: Path) -> UsageError:
    return UsageError(f"{published(path)}: gradharness did not write it; choose another --out")
