"""Paths as published files hold them: relative to the project, and without the home folder."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_LIBRARIES = ("site-packages", "dist-packages")
# Not the tail of a URL, a relative path or a division.
_ABSOLUTE = re.compile(r"""(?<![\w./~:)\]])/[\w.][^\s'"`:;,()\[\]<>]*""")
_project: ContextVar[str | None] = ContextVar("project", default=None)


@contextmanager
def seen_from(project: str) -> Iterator[None]:
    """In place of the working directory, which a watched script may have left."""
    token = _project.set(project)
    try:
        yield
    finally:
        _project.reset(token)


def _project_folder() -> Path:
    return Path(_project.get() or Path.cwd())


def _cell(file: str) -> str | None:
    """As `Cell In[3]`, if IPython gave the file's name to a cell."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    words = shell.compile.format_code_name(file) if shell else None
    return " ".join(words) if words else None


def from_project(path: str | os.PathLike[str]) -> str:
    """The way to a file from the working directory, or else from `~`."""
    file, project, home = Path(path).resolve(), _project_folder(), Path.home().resolve()
    is_home_shown = file.is_relative_to(home) and not project.is_relative_to(home)
    if is_home_shown and home != home.parent:
        return Path("~", file.relative_to(home)).as_posix()
    if file.parts[:2] != project.parts[:2] and not file.is_relative_to(project):
        return file.as_posix()  # they share nothing but the root
    return Path(os.path.relpath(file, project)).as_posix()


def published(path: str | os.PathLike[str]) -> str:
    """For people to read: as `from_project`, but a library's file is `package/module.py`."""
    file = Path(path)
    if cell := _cell(str(path)):
        return cell
    if not file.is_absolute():
        return str(path)
    installed = (folder for folder in file.parents if folder.name in _LIBRARIES)
    for folder in (*installed, Path(sysconfig.get_path("stdlib"))):
        if file.is_relative_to(folder):
            return file.relative_to(folder).as_posix()
    return from_project(file)


def shown_place(file: str, line: int) -> str:
    shown = published(file) or "?"
    return f"{shown}, line {line}" if shown.startswith("Cell In[") else f"{shown}:{line}"


def without_home(text: str) -> str:
    """Somebody else's message, with each path in it as it is published."""
    if os.sep not in text:
        return text
    # First by name, since these may hold spaces.
    for folder, short in ((_project_folder(), "."), (Path.home(), "~")):
        if folder != folder.parent:
            text = re.sub(rf"(?<![\w.~]){re.escape(str(folder))}(?![\w-]|\.\w)", short, text)
    return _ABSOLUTE.sub(lambda found: published(found[0]), text)
