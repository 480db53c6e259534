"""Naming the site's files, and writing them without harm to anybody else's."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from gradharness.errors import UsageError
from gradharness.files import write_atomically
from gradharness.results.wording import UNWRITABLE

_PLACES = ("*", "ops/*", "badges/*", "assets/*", "audits/**/*")
_PLAIN = re.compile(r"[a-z0-9_]{1,60}")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


def slug(name: str) -> str:
    """A file name that stays in its folder, and differs for different names even without case."""
    if _PLAIN.fullmatch(name) and not _WINDOWS_DEVICE.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:40]}-{digest}"


def write_folder(out: Path, files: Mapping[str, str]) -> None:
    """Replace an earlier report in `out`. A file is ours if its first line says so."""
    try:
        if out.exists() and not out.is_dir():
            raise UsageError(f"{out}: --out must be a folder, and this is a file")
        for name in files:
            if ((out / name).exists() or (out / name).is_symlink()) and not _is_ours(out, name):
                raise UsageError(
                    f"{out / name}: not a file of an earlier report, so it is not overwritten; "
                    "move it or choose another --out"
                )
        for name, text in files.items():
            write_atomically(out / name, _mark(name) + UNWRITABLE.sub("\ufffd", text))
        for pattern in _PLACES:
            for path in list(out.glob(pattern)):
                name = path.relative_to(out).as_posix()
                if name not in files and _is_ours(out, name):
                    path.unlink()
    except OSError as error:
        raise UsageError(f"{error.filename or out}: cannot write it: {error.strerror}") from None


def _mark(name: str) -> str:
    """It holds the file's own path, so a copy that somebody keeps is theirs."""
    words = f"Written by `gradharness report` as {name}"
    return f"/* {words} */\n" if name.endswith((".css", ".js")) else f"<!-- {words} -->\n"


def _is_ours(out: Path, name: str) -> bool:
    path, mark = out / name, _mark(name).encode(errors="replace").rstrip()
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(len(mark)) == mark
    except PermissionError:
        return False
