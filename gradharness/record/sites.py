"""The expression of a user's code that an op stands in."""

import inspect
import linecache
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from gradharness import plugins

# The file name of the code that calls a checked function. No frame beyond it concerns the function.
CALLER = "<gradharness>"

Frame = tuple[CodeType, int]  # with the offset of the instruction in hand
Span = tuple[int, int, int, int]  # the first and the last line, the first and the last column


# Calls a checked function with a tuple of arguments, from a frame of that name.
through_caller = eval(compile("lambda function, args: function(*args)", CALLER, "eval"))


class Site(NamedTuple):
    file: str = ""
    line: int = 0
    span: Span | None = None
    caller: "Site | None" = None  # for a line of an installed library, the user's that led there
    module: str = ""  # its path in the model, such as `layers.31.attn`
    is_indirect: bool = False  # the line calls a module or the like, and that calls the op

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@cache
def is_users(file: str) -> bool:
    """A library that is built on a framework counts as the user's."""
    if file.startswith(("<gradharness", "<frozen")):
        return False
    path = Path(file)
    if any(map(path.is_relative_to, _not_users())):
        return False
    return is_installed(file) or not path.is_relative_to(sysconfig.get_path("stdlib"))


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


@cache
def _not_users() -> list[Path]:
    paths = []
    for package in ("gradharness", "numpy", *plugins.packages()):
        with suppress(ImportError, ValueError):
            if (found := find_spec(package)) and found.origin:
                is_folder = found.submodule_search_locations is not None
                paths.append(Path(found.origin).parent if is_folder else Path(found.origin))
    return paths


@cache
def _is_compound(file: str) -> bool:
    folders = (x for plugin in plugins.plugins().values() for x in plugin.compound_folders)
    return any(f"/{folder}/" in Path(file).as_posix() for folder in folders)


def frames_from(frame: FrameType | None) -> Iterator[Frame]:
    while frame:
        yield frame.f_code, frame.f_lasti
        frame = frame.f_back


def site_in(frames: Iterable[Frame]) -> Site:
    """The innermost line outside the framework. It is empty if there is none."""
    found, callee = Site(), ""
    for code, offset in frames:
        if code.co_filename == CALLER:
            break
        if not is_users(code.co_filename):
            callee = code.co_filename
            continue
        site = _site_at(code.co_filename, code, offset)
        site = site._replace(is_indirect=True) if _is_compound(callee) else site
        if not is_installed(site.file):
            return found._replace(caller=Site(site.file, site.line)) if found.file else site
        found = found if found.file else site
    return found


def here() -> Site:
    """The user's line that is running."""
    return site_in(frames_from(sys._getframe()))


def instruction_here() -> Frame | None:
    """The user's innermost instruction that is running. A line may hold several."""
    return next((x for x in frames_from(sys._getframe()) if is_users(x[0].co_filename)), None)


@lru_cache(maxsize=1 << 14)
def _site_at(file: str, code: CodeType, offset: int) -> Site:
    """The file is part of the key, since code objects of two files can be equal."""
    line, last, start, end = next(islice(code.co_positions(), max(offset, 0) // 2, None))
    if line is None or last is None or start is None or end is None:
        return Site(file, line or 0)
    return Site(file, line, (line, last, start, end))


def definition_of(function: Any) -> Site:
    """The line of its `def`, through partials, modules and decorators. Empty if not the user's."""
    inner = getattr(function, "func", None) or getattr(function, "forward", function)
    code = getattr(inspect.unwrap(inner), "__code__", None)
    return definition_at(code.co_filename, code.co_firstlineno) if code else Site()


def definition_at(file: str, line: int) -> Site:
    """Python counts a function from its first decorator."""
    if not is_users(file):
        return Site()
    if linecache.getline(file, line).lstrip().startswith("@"):
        later = enumerate(linecache.getlines(file)[line:], line + 1)
        line = next((k for k, text in later if text.lstrip().startswith("def ")), line)
    return Site(file, line)
