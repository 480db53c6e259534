"""Reading a backend's bindings from the modules of its `tables` package.

A table module holds a dict `NATIVE`, a dict `IDIOMS`, or both. The key "clip" binds the op's
`native`; "clip.lax" is named `native.lax`, or `idiom.lax` among the idioms. The text of each entry,
and of the imports and definitions that it uses, goes into reproducers.
"""

import ast
import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from gradharness.backends.base import Implementation


@dataclass(frozen=True)
class Only:
    """A native binding that computes only some parameter values or vector lengths."""

    function: Callable[..., Any]
    params: Mapping[str, float] | None = None
    lengths: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Idiom:
    """What people write by hand. `why` says how it breaks; the mend is the safe op by default."""

    function: Callable[..., Any]
    why: str
    params: Mapping[str, float] | None = None
    lengths: tuple[int, ...] | None = None
    mend: str = ""


def implementations_of(backend: str) -> list[Implementation]:
    """Everything in a backend's tables, and its safe ops."""
    package = import_module(f"gradharness.backends.{backend}.tables")
    found = list(_safe_ops(backend))
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        found += read_table(import_module(module.name), backend)
    order = ("native", "safe", "idiom")
    return sorted(found, key=lambda one: (one.op, order.index(one.kind), one.name))


def _safe_ops(backend: str) -> Iterator[Implementation]:
    name = f"gradharness.safe.{backend}"
    if find_spec("gradharness.safe") is None or find_spec(name) is None:
        return
    module = import_module(name)
    for op in module.__all__:
        yield Implementation(
            op, getattr(module, op), "safe", "safe", f"safe.{op}", f"import {name} as safe"
        )


def read_table(module: ModuleType, backend: str) -> Iterator[Implementation]:
    text = inspect.getsource(module)
    lines = text.splitlines()
    statements = ast.parse(text).body
    definitions = {name: node for node in statements for name in _defined_by(node)}
    for table, kind in (("NATIVE", "native"), ("IDIOMS", "idiom")):
        if table not in definitions:
            continue
        literal: Any = definitions[table]
        for key, node in zip(literal.value.keys, literal.value.values, strict=True):
            entry = getattr(module, table)[key.value]
            if isinstance(entry, Only | Idiom):
                node = node.args[0]
            else:
                entry = Only(entry)
            op, dot, variant = key.value.partition(".")
            why, mend = "", ""
            if isinstance(entry, Idiom):
                why, mend = entry.why, entry.mend or f"Use gradharness.safe.{backend}.{op}."
            yield Implementation(
                op=op,
                function=entry.function,
                name=kind + dot + variant,
                kind=kind,
                source=ast.unparse(node),
                preamble=_preamble(node, definitions, lines),
                params=entry.params,
                lengths=entry.lengths,
                why=why,
                mend=mend,
            )


def _defined_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name.split(".")[0] for alias in aliases]
        case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=[ast.Name(id=name)]):
            return [name]
    return []


def _preamble(expression: ast.AST, definitions: Mapping[str, ast.stmt], lines: list[str]) -> str:
    """The statements that an expression needs, as they are written."""
    needed: set[ast.stmt] = set()
    pending = [expression]
    while pending:
        for node in ast.walk(pending.pop()):
            definition = definitions.get(node.id) if isinstance(node, ast.Name) else None
            if definition is not None and definition not in needed:
                needed.add(definition)
                pending.append(definition)
    parts = []
    for node in sorted(needed, key=lambda node: node.lineno):
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        gap = "\n" if isinstance(node, ast.FunctionDef) else ""
        parts.append(gap + "\n".join(lines[first - 1 : node.end_lineno]))
    return "\n".join(parts).strip()
