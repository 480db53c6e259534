"""The files whose code this process has run, any of which may be part of a user's function."""

import hashlib
import importlib
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

Digests = dict[str, str]  # by path

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_KEPT = ("__main__", "__mp_main__", "gradharness", "dask", "distributed", "torch", "jax", "warp")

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


def forget_edited() -> None:
    """A Dask worker outlives the command, and would go on running the code of before an edit."""
    edited = {path for path, digest in _loaded.items() if _digest(path) != digest}
    if not edited:
        return
    packages: dict[str, dict[str, str]] = {}
    for name, path in _module_files().items():
        packages.setdefault(name.partition(".")[0], {})[name] = path
    for package, files in packages.items():
        paths = set(files.values())
        # Whatever imports an edited module holds its old functions, so all the user's own go.
        is_own = not any(path.startswith(_INSTALLED) for path in paths)
        can_reload = all(path.endswith(".py") for path in paths) and package not in _KEPT
        if can_reload and (is_own or paths & edited):
            for name, path in files.items():
                del sys.modules[name]
                _loaded.pop(path, None)
    for path in edited - set(_module_files().values()):
        _loaded.pop(path, None)
    importlib.invalidate_caches()
