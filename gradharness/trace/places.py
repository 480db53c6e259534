"""The line of a user's code that an op stands on."""

import inspect
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

# The file name of the code that calls a user's function. No frame beyond it concerns the function.
CALLER = "<gradharness>"
_PACKAGES = ("gradharness", "torch", "jax", "jaxlib", "warp", "numpy")

Instruction = tuple[CodeType, int] | None


class Place(NamedTuple):
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@cache
def is_users(file: str) -> bool:
    """A library that is built on a framework counts as the user's."""
    if file.startswith(("<gradharness", "<frozen")):
        return False
    path = Path(file)
    origins = (found.origin for found in map(find_spec, _PACKAGES) if found and found.origin)
    if any(path.is_relative_to(Path(origin).parent) for origin in origins):
        return False
    is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
    return is_installed or not path.is_relative_to(sysconfig.get_path("stdlib"))


def innermost(stack: Iterable[Place]) -> Place:
    """The innermost line outside the framework; failing that, the framework's outermost."""
    outermost = Place()
    for place in stack:
        if place.file == CALLER:
            break
        if is_users(place.file):
            return place
        if not Path(place.file).is_relative_to(Path(__file__).parents[1]):
            outermost = place
    return outermost


def stack_from(frame: FrameType | None) -> Iterator[Place]:
    while frame:
        yield Place(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back


def instruction_in(frame: FrameType | None) -> Instruction:
    """The innermost one of the user's. A line may hold several."""
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code, frame.f_lasti) if frame else None


def definition_of(function: Any) -> Place:
    """Through partials, modules and decorators."""
    inner = getattr(function, "func", None) or getattr(function, "forward", function)
    code = getattr(inspect.unwrap(inner), "__code__", None)
    return Place(code.co_filename, code.co_firstlineno) if code else Place()
