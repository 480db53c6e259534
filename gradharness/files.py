"""Reading files as people save them, and writing ours so that nothing is left half done."""

import codecs
import os
import shutil
import uuid
from pathlib import Path

from gradharness.errors import UsageError


def read_text(path: Path, max_bytes: int) -> str:
    """UTF-8, or UTF-16 with its mark, with any line ending turned into a newline."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from None
    if len(data) > max_bytes:
        raise UsageError(f"{path}: larger than the limit of {max_bytes:,} bytes")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, content: str | bytes) -> None:
    """After an interruption the file holds its old content or its new, never a part."""
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            if target.is_file():
                shutil.copymode(target, draft)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"{path}: cannot write it: {error.strerror}") from None


def cache_directory() -> Path:
    """Where results of slow computations are kept. Deleting it is always safe."""
    if chosen := os.environ.get("GRADHARNESS_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path  # late: a bare checkout may lack it (docs/gpu.md)

    return user_cache_path("gradharness", appauthor=False)
