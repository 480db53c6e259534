"""Compiling generated source into kernels, and telling "not offered" from "broken"."""

import hashlib
import itertools
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import warp as wp

from gradharness.backends import running
from gradharness.backends.base import Call, NotRun
from gradharness.backends.users import ReturnsTuple, UserFunction
from gradharness.floats import FORMATS
from gradharness.frameworks.warp.calls import seals, signatures
from gradharness.frameworks.warp.calls.source import TAPE, module_text

BLOCK_DIM = {"cpu": 1, "cuda": 256}

_serial_numbers = itertools.count()


class DoesNotCompile(Exception):
    """Warp could not build the function into a kernel."""


class Kernels:
    def __init__(self) -> None:
        # By `_key`: the function, kept so that no other can take its id, and its kernel or error.
        self._built: dict[tuple[str, int, str], tuple[Any, Any]] = {}

    def prepare(self, wanted: Iterable[tuple[Call, str]]) -> None:
        """Compile many kernels in few modules, since each module has a fixed cost."""
        groups: dict[tuple[Any, ...], dict[str, Call]] = {}
        for call, kind in wanted:
            with suppress(NotRun):
                text = module_text(call, kind)
                if _key(call, text) not in self._built:
                    may_fail = kind != TAPE and call.implementation.kind != "safe"
                    groups.setdefault((call.device, call.dtype, may_fail), {})[text] = call
        for (device, *_), calls in groups.items():
            self._build_together(calls, device)

    def _build_together(self, calls: dict[str, Call], device: str) -> None:
        """One bad kernel breaks its module. What is left out here is built alone when needed."""
        texts = sorted(calls)
        while texts:
            kernels = _define_together(tuple(texts))
            try:
                _load(kernels[0], device)
            except DoesNotCompile as error:
                culprit = re.search(r'function "kernel_(\d+)"', str(error.__cause__))
                if not culprit:
                    return
                del texts[int(culprit[1])]
            else:
                for text, kernel in zip(texts, kernels, strict=True):
                    call = calls[text]
                    self._built[_key(call, text)] = call.implementation.function, kernel
                return

    def get(self, call: Call, kind: str) -> Any:
        kernel = self._attempt(call, kind)
        if not isinstance(kernel, Exception):
            return kernel
        if isinstance(kernel, DoesNotCompile) and call.implementation.kind != "safe":
            if kind != TAPE:
                self.get(call, TAPE)
                raise NotRun(f"Warp's jets do not apply to it: {kernel}")
            for dtype in sorted(FORMATS, key=lambda name: name not in ("float32", "float64")):
                other = self._attempt(replace(call, dtype=dtype), TAPE)
                if isinstance(other, ReturnsTuple) or not isinstance(other, Exception):
                    raise NotRun(f"it compiles in {dtype} but not in {call.dtype}: {kernel}")
        raise kernel

    def _attempt(self, call: Call, kind: str) -> Any:
        """The kernel, or the exception that says why there is none."""
        text = module_text(call, kind)
        key = _key(call, text)
        if key not in self._built:
            try:
                self._built[key] = call.implementation.function, _build_alone(call, kind, text)
            except Exception as error:
                self._built[key] = call.implementation.function, error
        return self._built[key][1]


def _key(call: Call, text: str) -> tuple[str, int, str]:
    return text, id(call.implementation.function), call.device


def _build_alone(call: Call, kind: str, text: str) -> Any:
    user = call.implementation.function
    if not isinstance(user, UserFunction):
        return _load(_define_together((text,))[0], call.device)
    if not isinstance(user.function, wp.Function):
        raise TypeError("a function for Warp must be decorated with @wp.func")
    kernel = _define(f"gradharness_user{next(_serial_numbers)}", 0, text, {"f": user.function})
    try:
        return _load(kernel, call.device)
    finally:
        if kind == TAPE:
            _check_result(call, kernel)


@cache
def _define_together(texts: Sequence[str]) -> list[Any]:
    """The module is named after its text, so that Warp's cache can never serve another's code."""
    module = f"gradharness_{hashlib.sha256(repr(texts).encode()).hexdigest()[:16]}"
    return [_define(module, place, text, {}) for place, text in enumerate(texts)]


def _define(module: str, place: int, text: str, given: dict[str, Any]) -> Any:
    """Warp reads a kernel's source through `inspect`, which looks in `linecache`."""
    name, filename = f"kernel_{place}", f"<{module}.{place}>"
    text = text.replace("def kernel(", f"def {name}(")
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    scope: dict[str, Any] = {"__name__": module, **given}
    exec(compile(text, filename, "exec"), scope)
    return scope[name]


def _load(kernel: Any, device: str) -> Any:
    for folder in _cached(kernel):
        seals.discard_if_damaged(folder)
    try:
        with captured_errors() as output:
            wp.load_module(kernel.module, device=device, block_dim=BLOCK_DIM[device])
    except Exception as error:
        raise DoesNotCompile(_cause(error, output)) from error
    sys.stderr.writelines(output)
    for folder in _cached(kernel):
        seals.seal(folder)
    return kernel


def _cached(kernel: Any) -> list[Path]:
    """The finished folders of its module, if the cache is ours."""
    pattern = f"wp_{kernel.module.name}_{'?' * 7}"
    return list(Path(wp.config.kernel_cache_dir).glob(pattern)) if running.in_worker() else []


@contextmanager
def captured_errors() -> Iterator[list[str]]:
    """Warp's native library and compiler write straight to the standard error descriptor.

    The list holds the lines written meanwhile, once the block has ended.
    """
    lines: list[str] = []
    with TemporaryFile() as file:
        sys.stderr.flush()
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
            file.seek(0)
            lines += file.read().decode(errors="replace").splitlines(keepends=True)


def _cause(error: Exception, output: list[str]) -> str:
    """The C++ compiler's first error or Warp's last words, without what varies by run."""
    compiler = (line.partition(": error: ")[2] for line in output if ": error: " in line)
    text = next(compiler, str(error).rpartition("\n;")[2]).strip()
    text = re.sub(r"<warp\.\S*Struct object at 0x\w+>", "struct", text)
    return re.sub(r"[\w.]*_make_jet_space\S*?(Jet[A-Za-z\d]+)(_[0-9a-f]{8})?", r"\1", text)[:250]


def _check_result(call: Call, kernel: Any) -> None:
    """The type that Warp inferred for the function's result, if it got that far."""
    result = getattr(kernel.adj, "symbols", {}).get("result")
    if result is not None:
        kind = getattr(result, "type", None)
        members = result if isinstance(result, tuple | list) else getattr(kind, "types", None)
        if members is not None:
            raise ReturnsTuple(len(members))
        running.check_result(getattr(kind, "_shape_", ()), signatures.dtype_name(kind), (), call)
