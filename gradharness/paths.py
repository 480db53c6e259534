"""Paths as published files hold them: relative to the project, and without the home folder."""

import os
import re
import sysconfig
from pathlib import Path

_LIBRARIES = ("site-packages", "dist-packages")
# Not the tail of a URL, a relative path or a division.
_ABSOLUTE = re.compile(r"""(?<![\w./~:)\]])/[\w.][^\s'"`:;,()\[\]<>]*""")


def from_project(path: str | os.PathLike[str]) -> str:
    """The way to a file from the working directory, or else from `~`."""
    file, project, home = Path(path).resolve(), Path.cwd(), Path.home().resolve()
    is_home_shown = file.is_relative_to(home) and not project.is_relative_to(home)
    if is_home_shown and home != home.parent:
        return Path("~", file.relative_to(home)).as_posix()
    if file.parts[:2] != project.parts[:2] and not file.is_relative_to(project):
        return file.as_posix()  # they share nothing but the root
    return Path(os.path.relpath(file, project)).as_posix()


def published(path: str | os.PathLike[str]) -> str:
    """For people to read: as `from_project`, but a library's file is `package/module.py`."""
    file = Path(path)
    if not file.is_absolute():
        return str(path)
    installed = (folder for folder in file.parents if folder.name in _LIBRARIES)
    for folder in (*installed, Path(sysconfig.get_path("stdlib"))):
        if file.is_relative_to(folder):
            return file.relative_to(folder).as_posix()
    return from_project(file)


def shown_place(file: str, line: int) -> str:
    return f"{published(file) or '?'}:{line}"


def without_home(text: str) -> str:
    """Somebody else's message, with each path in it as it is published."""
    if os.sep not in text:
        return text
    # First by name, since these may hold spaces.
    for folder, short in ((Path.cwd(), "."), (Path.home(), "~")):
        if folder != folder.parent:
            text = re.sub(rf"(?<![\w.~]){re.escape(str(folder))}(?![\w-]|\.\w)", short, text)
    return _ABSOLUTE.sub(lambda found: published(found[0]), text)
