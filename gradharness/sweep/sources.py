"""The files whose code this process has run, any of which may be part of a user's function."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

Digests = dict[str, str]  # by path

_loaded: Digests = {}  # as each file was when it was first met


def digests(paths: Iterable[str]) -> Digests:
    """Of the files as they are now. A size and a time would miss some edits."""
    return {path: _digest(path) for path in paths}


def _digest(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except (OSError, ValueError):
        return "none"


def _note(path: object) -> None:
    if isinstance(path, str) and path not in _loaded and not path.startswith("<"):
        _loaded[path] = _digest(path)


@cache
def start_noting() -> None:
    """This also meets the files that `runpy` or a loader runs without making a module of them."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            _note(getattr(arguments[0], "co_filename", None))

    sys.addaudithook(hook)


def loaded() -> Digests:
    for path in _module_files().values():
        _note(path)
    return dict(_loaded)


def _module_files() -> dict[str, str]:
    modules = sys.modules.copy().items()
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules}
    return {name: path for name, path in files.items() if isinstance(path, str)}
