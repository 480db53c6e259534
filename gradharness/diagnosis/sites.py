"""The expression of a user's code that an op stands in."""

import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType
from typing import NamedTuple

from gradharness.trace.places import Place, is_users

Frame = tuple[CodeType, int]  # with the offset of the instruction in hand
Span = tuple[int, int, int, int]  # the first and the last line, the first and the last column


class Site(NamedTuple):
    file: str = ""
    line: int = 0
    span: Span | None = None
    caller: Place | None = None  # for a line of an installed library, the user's own that led there


def frames_from(frame: FrameType | None) -> Iterator[Frame]:
    while frame:
        yield frame.f_code, frame.f_lasti
        frame = frame.f_back


def site_in(frames: Iterable[Frame]) -> Site:
    """The innermost line outside the framework."""
    found = Site()
    for code, offset in frames:
        if not is_users(code.co_filename):
            continue
        site = _site_at(code.co_filename, code, offset)
        if "-packages" not in site.file:
            return found._replace(caller=Place(site.file, site.line)) if found.file else site
        found = found if found.file else site
    return found


def here() -> Site:
    return site_in(frames_from(sys._getframe()))


@lru_cache(maxsize=1 << 14)
def _site_at(file: str, code: CodeType, offset: int) -> Site:
    """The file is part of the key, since code objects of two files can be equal."""
    line, last, start, end = next(islice(code.co_positions(), max(offset, 0) // 2, None))
    if line is None or last is None or start is None or end is None:
        return Site(file, line or 0)
    return Site(file, line, (line, last, start, end))
