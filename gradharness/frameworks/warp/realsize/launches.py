"""Following the launches of one call: which arrays they meet, and which they write over."""

import inspect
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import warp as wp

from gradharness.inputs.trees import Opened, Trees, open_plain
from gradharness.paths import shown_place
from gradharness.realsize.subject import CustomRule
from gradharness.record.sites import Site, here

_SIGNATURE = inspect.signature(wp.launch)


def _open(thing: Any) -> Opened | None:
    if not hasattr(type(thing), "_constructors"):
        return open_plain(thing)
    names = list(thing._cls.vars)  # it is a struct, whose fields also lie in memory for kernels

    def rebuild(parts: list[Any]) -> Any:
        return make_struct(thing._cls, dict(zip(names, parts, strict=True)))

    return Opened({f".{name}": getattr(thing, name) for name in names}, rebuild)


def make_struct(kind: Any, fields: dict[str, Any]) -> Any:
    struct = kind()
    for name, value in fields.items():
        setattr(struct, name, value)
    return struct


ARRAYS = Trees(lambda thing: isinstance(thing, wp.array), _open)


@dataclass(frozen=True)
class _Use:
    kernel: str
    number: int  # among the launches
    site: Site
    parameter: str

    def __str__(self) -> str:
        return f"launch {self.number} ({self.kernel} at {shown_place(*self.site[:2])})"


class Launches:
    def __init__(self, stale_sizes: Collection[int] = (), looks_for_writes: bool = False) -> None:
        """Warp checks no bounds, so a launch that still has a stale size is refused."""
        self._stale, self._looks = set(stale_sizes), looks_for_writes
        self.met: dict[int, tuple[Any, str]] = {}  # each array, with its parameter's name
        self.on_meeting: Callable[[Any], object] = lambda array: None
        self.overwrite: tuple[CustomRule, str] | None = None
        self.gap: tuple[CustomRule, str] | None = None  # an array at which the gradient ends
        self._without_gradient: dict[int, _Use] = {}
        self.kernels: dict[Any, None] = {}
        self._read: dict[int, tuple[_Use, int]] = {}  # by address, with its contents then
        self._count = 0

    @contextmanager
    def following(self, names: dict[int, str]) -> Iterator[None]:
        """`names` are the user's, by address."""
        self._names = names
        with ExitStack() as stack:
            for name in ("launch", "launch_tiled"):
                stack.enter_context(
                    patch.object(wp, name, partial(self._launch, getattr(wp, name)))
                )
            yield
        for array, _ in self.met.values():
            self._note_write(array, None)

    def _launch(self, launch: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = _SIGNATURE.bind(*args, **kwargs).arguments
        kernel, values = given["kernel"], [*given.get("inputs", ()), *given.get("outputs", ())]
        pairs = zip(values, kernel.adj.args, strict=False)
        arrays = [found for value, slot in pairs for found in ARRAYS.arrays(value, slot.label)]
        sizes = {*np.ravel(given["dim"]).tolist(), *(n for _, x in arrays for n in x.shape)}
        if sizes & self._stale:
            raise ValueError("a launch keeps a size of the example")
        self.kernels[kernel], self._count = None, self._count + 1
        for place, array in arrays:
            if id(array) not in self.met:
                self.met[id(array)] = array, place.name
                self.on_meeting(array)
        watched = [(place, x) for place, x in arrays if self._looks and x.size]
        for _, array in watched:
            self._note_write(array, None)
        before = [_contents(array) for _, array in watched]
        result = launch(*args, **kwargs)
        for (place, array), contents in zip(watched, before, strict=True):
            use = _Use(kernel.func.__name__, self._count, here(), place.name)
            if _contents(array) == contents:
                self._read.setdefault(array.ptr, (use, contents))
                self._note_gap(array, use)
            elif not array.requires_grad and any(x.requires_grad for _, x in arrays):
                self._without_gradient[array.ptr] = use
            elif array.ptr in self._read:
                self._note_write(array, use)
            elif array.ptr in self._names and array.requires_grad and _has_numbers(contents, array):
                self._read[array.ptr] = use, contents
                self._note_write(array, use)
        return result

    def _note_gap(self, array: Any, reader: _Use) -> None:
        if (writer := self._without_gradient.get(array.ptr)) and wp.types.type_is_float(
            getattr(array.dtype, "_wp_scalar_type_", array.dtype)
        ):
            words = f"its {writer.parameter}, which {reader} reads, has no requires_grad=True"
            self.gap = self.gap or (CustomRule(writer.kernel, "", writer.site), words)

    def _note_write(self, array: Any, by: _Use | None) -> None:
        if self.overwrite or array.ptr not in self._read:
            return
        reader, contents = self._read[array.ptr]
        if _contents(array) == contents:
            return
        name = (
            self._names.get(array.ptr)
            or f"the array that {reader.kernel} takes as {reader.parameter}"
        )
        how = "outside any launch" if by is None else "in place" if by is reader else f"by {by}"
        words = f"{name} is read by {reader} and then overwritten {how}, before the backward pass"
        self.overwrite = CustomRule((by or reader).kernel, "", (by or reader).site), words


def _contents(array: Any) -> int:
    return zlib.crc32(array.numpy().tobytes())


def _has_numbers(contents: int, array: Any) -> bool:
    """An argument that comes as zeros is there to be written to."""
    return contents != zlib.crc32(bytes(array.numpy().nbytes))
