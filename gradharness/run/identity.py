"""What tells a user's function from others of the same name, in any process and on any machine.

It is `PLACE:NAME` for what can be imported by its name, and stays so when that is edited. For a
lambda, a closure, a partial or an instance, `@DIGEST` follows, of what it was made from.
"""

import ast
import hashlib
import inspect
import linecache
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from gradharness import plugins
from gradharness.errors import UsageError
from gradharness.run.quoting import package_root

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...), Enum, Path)
_MOST_PARTS = 20_000


class _Opaque(Exception):
    pass


def identity(function: Any, folder: Path, target: tuple[ModuleType, str] | None = None) -> str:
    """Loose files are named from the folder. `target` is where a command found the function."""
    if found := _home(function) or target:
        return _spelt(*found, folder)
    head = function
    while isinstance(head, partial) or inspect.ismethod(head):
        head = head.func if isinstance(head, partial) else head.__self__
    head = head if hasattr(head, "__qualname__") else type(head)
    module = sys.modules.get(getattr(head, "__module__", None) or "")
    try:
        parts = _Parts(module).of(function)
    except (_Opaque, RecursionError):
        raise UsageError(
            "the baseline cannot tell this function from others: give it a name, with name='...'"
        ) from None
    digest = hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
    return f"{_spelt(module, head.__qualname__, folder)}@{digest}"


def _spelt(module: ModuleType | None, name: str, folder: Path) -> str:
    """By the file, since a module's own name depends on how it was imported."""
    place = getattr(module, "__name__", "")
    file = Path(getattr(module, "__file__", None) or "").resolve()
    if file.is_file() and not {"site-packages", "dist-packages"} & set(file.parts):
        if (root := package_root(file)) != file.parent:
            place = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        elif not file.is_relative_to(Path(os.__file__).resolve().parent):
            with suppress(ValueError):  # they are on two drives
                place = Path(os.path.relpath(file, folder)).as_posix()
    return re.sub(r"[\s#\ud800-\udfff]", "_", f"{place}:{name}")


def _home(thing: Any) -> tuple[ModuleType, str] | None:
    """The module and the name that the thing was defined under, if they still give it."""
    if inspect.ismethod(thing):
        found = _home(thing.__self__) if isinstance(thing.__self__, type) else None
        return found and (found[0], f"{found[1]}.{thing.__name__}")
    for named in (thing, getattr(thing, "func", None)):  # Warp keeps the names on `func`
        if "<locals>" in str(getattr(named, "__qualname__", "")):
            return None  # a global of its name, such as a loop's variable, may hold any closure
        module = sys.modules.get(str(getattr(named, "__module__", "")))
        for key in ("__qualname__", "__name__"):
            with suppress(AttributeError):
                if module and attrgetter(name := str(getattr(named, key)))(module) is thing:
                    return module, name
    return None


class _Parts:
    def __init__(self, module: ModuleType | None) -> None:
        self._module = module
        self._open: list[Any] = []
        self._count = 0

    def of(self, thing: Any) -> Any:
        """Nested lists of text that differ where two things do."""
        self._count += 1
        if self._count > _MOST_PARTS:
            raise _Opaque
        if any(thing is outer for outer in self._open):
            return "itself"
        self._open.append(thing)
        parts = self._describe(thing)
        self._open.pop()
        return parts

    def _describe(self, thing: Any) -> Any:
        kind = type(thing)
        if isinstance(thing, ModuleType):
            return "" if thing is self._module else thing.__name__
        if hasattr(kind, "tolist") and hasattr(kind, "dtype"):
            return str(thing.dtype), ascii(thing.tolist())
        if isinstance(thing, _PLAIN) or kind.__name__.lower().endswith(("dtype", "device")):
            return kind.__name__, str(thing)
        if found := _home(thing):
            return self.of(found[0]), found[1]
        if isinstance(thing, Mapping):
            return sorted(ascii([self.of(key), self.of(value)]) for key, value in thing.items())
        if isinstance(thing, set | frozenset):
            return sorted(ascii(self.of(each)) for each in thing)
        if isinstance(thing, list | tuple):
            return [self.of(each) for each in thing]
        return self._describe_object(thing)

    def _describe_object(self, thing: Any) -> Any:
        state = dict(getattr(thing, "__dict__", {}))
        if isinstance(thing, partial):
            return self.of([thing.func, thing.args, thing.keywords])
        if inspect.ismethod(thing) or inspect.isbuiltin(thing):
            return self.of([thing.__self__, thing.__qualname__])
        if isinstance(thing, staticmethod | classmethod):
            return self.of(thing.__func__)
        if isinstance(thing, type):
            own = {key: x for key, x in state.items() if callable(x) or not key.startswith("_")}
            return thing.__qualname__, self.of([thing.__bases__, own])
        if isinstance(thing, FunctionType):
            if not (_is_frameworks(thing.__globals__.get("__name__")) and "__wrapped__" in state):
                return self._describe_function(thing)
            return self.of(["wrapped", thing.__wrapped__])  # type: ignore[attr-defined]
        name = getattr(thing, "__name__", None) or state.get("key")
        if name and _is_frameworks(type(thing).__module__):
            # Of a jit, a custom rule or a Warp function, all else changes with use or version.
            inner = {key: x for key, x in state.items() if inspect.isroutine(x)}
            inner |= {key: state[key] for key in ("__wrapped__",) if key in state}
            return type(thing).__name__, re.sub(r"_\d+$", "", name), self.of(inner)
        return self.of([type(thing), _attributes(thing)])

    def _describe_function(self, function: FunctionType) -> Any:
        code, cells = function.__code__, []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                cells.append(cell.cell_contents)
        parts: list[Any] = [code.co_qualname, cells, function.__defaults__, function.__kwdefaults__]
        # Without a name of its own, an edit cannot be told from another function.
        if code.co_name == "<lambda>" or _has_namesake(code):
            names = {name for each in _codes_in(code) for name in each.co_names}
            scope = function.__globals__
            parts += [_text(code), {n: scope[n] for n in names if n in scope and n.isidentifier()}]
        return self.of([sys.modules.get(function.__globals__.get("__name__", "")), *parts])


def _is_frameworks(module: object) -> bool:
    return str(module).partition(".")[0] in ("numpy", *plugins.packages())


def _attributes(thing: Any) -> dict[str, Any]:
    try:
        _, arguments, *rest = thing.__reduce_ex__(2)
    except Exception:  # its state is hidden in native code
        raise _Opaque from None
    state = rest[0] if rest else None
    if isinstance(state, dict):
        # Each release of torch gives a module more empty tables of hooks.
        empty = [k for k, x in state.items() if x is None or (isinstance(x, dict | set) and not x)]
        state = {key: x for key, x in state.items() if key not in empty}
    return {"arguments": arguments, "state": state, "items": [list(x or ()) for x in rest[1:3]]}


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _tree(code: CodeType) -> ast.Module | None:
    linecache.checkcache(code.co_filename)
    with suppress(SyntaxError):
        if source := "".join(linecache.getlines(code.co_filename)):
            return ast.parse(source)
    return None


def _has_namesake(code: CodeType) -> bool:
    if not (tree := _tree(code)):
        return True
    codes = _codes_in(compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
    return sum(each.co_qualname == code.co_qualname for each in codes) != 1


def _text(code: CodeType) -> object:
    """The source where there is one, since bytecode changes with Python's version."""
    starts = [(a, c) for a, b, c, d in code.co_positions() if c is not None and (a, c) != (b, d)]
    around = [
        node
        for node in ast.walk(_tree(code) or ast.Pass())
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and getattr(node, "name", "<lambda>") == code.co_name
        and all(
            (node.lineno, node.col_offset) <= start < (node.end_lineno, node.end_col_offset)
            for start in starts
        )
    ]
    if starts and around:
        return ast.unparse(around[-1])
    return [
        (each.co_code, each.co_names, [x for x in each.co_consts if not isinstance(x, CodeType)])
        for each in _codes_in(code)
    ]
