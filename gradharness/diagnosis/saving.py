"""The files of `watch --out`. One of the same name that we did not write is never touched."""

import json
from pathlib import Path
from typing import Any

from gradharness.errors import UsageError
from gradharness.files import write_atomically
from gradharness.paths import published

SOUND: dict[str, Any] = {"culprit": None}
_FIELDS = {"culprit", "backend", "edits", "reproducer"}


def save(folder: Path, diagnosis: dict[str, Any]) -> None:
    """In place of an earlier diagnosis, whose reproducer goes with it."""
    summary, script = folder / "diagnosis.json", folder / "reproducer.py"
    earlier = _ours(summary) if summary.exists() else SOUND
    if earlier is None:
        raise _foreign(summary)
    if script.exists():
        if _text(script) != earlier.get("reproducer"):
            raise _foreign(script)
        script.unlink()
    write_atomically(summary, json.dumps(diagnosis) + "\n")
    if diagnosis.get("reproducer"):
        write_atomically(script, diagnosis["reproducer"])


def _ours(summary: Path) -> dict[str, Any] | None:
    try:
        found = json.loads(_text(summary))
    except ValueError:
        return None
    is_ours = isinstance(found, dict) and (found == SOUND or found.keys() >= _FIELDS)
    return found if is_ours else None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return ""


def _foreign(path: Path) -> UsageError:
    return UsageError(f"{published(path)}: gradharness did not write it; choose another --out")
