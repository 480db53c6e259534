"""Compiling generated source into kernels, and telling "not offered" from "broken"."""

import hashlib
import itertools
import linecache
import re
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

import warp as wp

from gradharness.backends import running
from gradharness.backends.base import Call, NotRun
from gradharness.backends.users import UserFunction
from gradharness.backends.warp import signatures
from gradharness.backends.warp.quiet import captured_errors
from gradharness.backends.warp.source import TAPE, module_text
from gradharness.floats import FORMATS

BLOCK_DIM = {"cpu": 1, "cuda": 256}

_serial_numbers = itertools.count()


class DoesNotCompile(Exception):
    """Warp could not build the function into a kernel."""


class Kernels:
    """One module for each kernel: a bad one then breaks no other, and any run can reuse it."""

    def __init__(self) -> None:
        self._built: dict[tuple[Any, ...], Any] = {}

    def get(self, call: Call, kind: str) -> Any:
        kernel = self._attempt(call, kind)
        if not isinstance(kernel, Exception):
            return kernel
        if isinstance(kernel, DoesNotCompile) and call.implementation.kind != "safe":
            if kind != TAPE:
                self.get(call, TAPE)
                raise NotRun(f"Warp's jets do not apply to it: {kernel}")
            for dtype in sorted(FORMATS, key=lambda name: name not in ("float32", "float64")):
                if not isinstance(self._attempt(replace(call, dtype=dtype), TAPE), Exception):
                    raise NotRun(f"it compiles in {dtype} but not in {call.dtype}: {kernel}")
        raise kernel

    def _attempt(self, call: Call, kind: str) -> Any:
        """The kernel, or the exception that says why there is none."""
        text = module_text(call, kind)
        function = call.implementation.function
        key = text, id(function), call.device
        if key not in self._built:
            # The function is kept so that no other can take its id.
            try:
                self._built[key] = function, _build(call, kind, text)
            except Exception as error:
                self._built[key] = function, error
        return self._built[key][1]


def _build(call: Call, kind: str, text: str) -> Any:
    user = call.implementation.function
    if not isinstance(user, UserFunction):
        name = f"gradharness_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        module = sys.modules.get(name) or _execute(name, text, {})
    elif isinstance(user.function, wp.Function):
        module = _execute(f"gradharness_user{next(_serial_numbers)}", text, {"f": user.function})
    else:
        raise TypeError("a function for Warp must be decorated with @wp.func")
    try:
        with captured_errors() as output:
            wp.load_module(module, device=call.device, block_dim=BLOCK_DIM[call.device])
    except Exception as error:
        raise DoesNotCompile(_cause(error, output)) from error
    finally:
        if isinstance(user, UserFunction) and kind == TAPE:
            _check_result(call, module.kernel)
    sys.stderr.writelines(output)
    return module.kernel


def _cause(error: Exception, output: list[str]) -> str:
    """The C++ compiler's first error or Warp's last words, without what varies by run."""
    compiler = (line.partition(": error: ")[2] for line in output if ": error: " in line)
    text = next(compiler, str(error).rpartition("\n;")[2]).strip()
    text = re.sub(r"<warp\.\S*Struct object at 0x\w+>", "struct", text)
    return re.sub(r"[\w.]*_make_jet_space\S*?(Jet[A-Za-z\d]+)(_[0-9a-f]{8})?", r"\1", text)[:250]


def _execute(name: str, text: str, given: dict[str, Any]) -> ModuleType:
    """Warp reads a kernel's source through `inspect`, which looks in `linecache`."""
    filename = f"<{name}>"
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    module = ModuleType(name)
    vars(module).update(given)
    exec(compile(text, filename, "exec"), vars(module))
    sys.modules[name] = module
    return module


def _check_result(call: Call, kernel: Any) -> None:
    """The type that Warp inferred for the function's result, if it got that far."""
    result = getattr(kernel.adj, "symbols", {}).get("result")
    if result is not None:
        kind = getattr(result, "type", None)
        shape = (len(result),) if isinstance(result, tuple | list) else getattr(kind, "_shape_", ())
        running.check_result(shape, signatures.dtype_name(kind), (), call)
