"""Reading a backend's bindings from the modules of its `tables` package.

A table module holds a dict `NATIVE`, a dict `IDIOMS`, or both. The key "clip" binds the op's
`native`; "clip.lax" is named `native.lax`, or `idiom.lax` among the idioms. The text of each entry,
and of the imports and definitions that it uses, goes into reproducers.
"""

import ast
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from gradharness.backends import flushing, running
from gradharness.backends.adapters import adapted
from gradharness.backends.base import Backend, Call, Implementation, Stall
from gradharness.backends.traps import PAST_THE_END


@dataclass(frozen=True)
class Only:
    """A native binding that computes only some parameter values, vector lengths or inputs."""

    function: Callable[..., Any]
    params: Mapping[str, float] | None = None
    lengths: tuple[int, ...] | None = None
    stall: Stall | None = None


@dataclass(frozen=True)
class Idiom:
    """What people write by hand. `why` it breaks, and code for `instead` if a swap will not do."""

    function: Callable[..., Any]
    why: str
    params: Mapping[str, float] | None = None
    lengths: tuple[int, ...] | None = None
    instead: str = ""


_IF_COMPUTED = (
    "Rounding can carry a computed input out of the domain, where the safe op is NaN too. "
    "Then write"
)


class TabledBackend(Backend):
    """What our three backends share: tables of bindings, and a probe for flushing."""

    takes_cotangents = takes_tangents = True
    # Replacements, in order, that turn `array_idioms` into this framework's code. None opts out.
    spelling: ClassVar[Mapping[str, str] | None] = None
    adapter_words: ClassVar[Mapping[str, str] | None] = None  # see `adapters`; None opts out
    # Dotted names that the framework's compiler knows, though its module does not hold them.
    builtins: ClassVar[Set[str]] = frozenset()

    def flushes(self, dtype: str, device: str, compiled: bool) -> bool:
        return self._product_flushes("value", dtype, device, compiled)

    def flushes_in(self, call: Call) -> bool:
        setting, passes = (
            (call.dtype, call.device, call.compiled),
            flushing.PASSES.get(call.mode, ()),
        )
        if self.flushes(*setting):
            return True
        if any(self._product_flushes(mode, *setting) for mode in passes):
            return True
        return call.compiled and any(self._op_flushes(call, mode) for mode in ("value", *passes))

    def _op_flushes(self, call: Call, mode: str) -> bool:
        # The function is held, so that no other can come to have its id.
        key = (running.identity_of(call), mode)
        if key not in self._flushing_ops:
            found = flushing.flushes_when_compiled(self, replace(call, mode=mode))
            self._flushing_ops[key] = found, call.implementation
        return self._flushing_ops[key][0]

    @cached_property
    def _flushing_ops(self) -> dict[object, tuple[bool, Implementation]]:
        return {}

    @cached_property
    def _product_flushes(self) -> Callable[[str, str, str, bool], bool]:
        return cache(partial(flushing.flushes_a_product, self))

    def adapted(self, implementation: Implementation, form: str) -> Implementation:
        words = self.adapter_words
        return adapted(implementation, form, self.name, words) if words else implementation

    def implementations(self) -> Sequence[Implementation]:
        return self._implementations

    @cached_property
    def _implementations(self) -> list[Implementation]:
        safe = import_module(f"gradharness.safe.{self.name}")
        preamble = f"import {safe.__name__} as safe"
        found = [
            Implementation(
                op,
                getattr(safe, op),
                "safe",
                "safe",
                f"safe.{op}",
                preamble,
                mend=_advice(_IF_COMPUTED, PAST_THE_END.get(op, ""), self.name),
            )
            for op in safe.__all__
        ]
        for text, file in self._tables():
            found += _read_table(text, file, self.name, self.builtins)
        order = ("native", "safe", "idiom")
        return sorted(found, key=lambda one: (one.op, order.index(one.kind), one.name))

    def _tables(self) -> Iterator[tuple[str, str]]:
        """The text of each table, and its file."""
        package = import_module(f"gradharness.frameworks.{self.name}.tables")
        for entry in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            yield _source(entry.name)
        if self.spelling is not None:
            text, file = _source("gradharness.backends.array_idioms")
            for old, new in self.spelling.items():
                text = text.replace(old, new)
            yield text, file


def _advice(opening: str, code: str, backend: str) -> str:
    return code and f"{opening} `{code}`, after `from gradharness.safe import {backend} as safe`."


def _source(module: str) -> tuple[str, str]:
    found: Any = find_spec(module)
    return Path(found.origin).read_text(encoding="utf-8"), found.origin


def _read_table(text: str, file: str, backend: str, builtins: Set[str]) -> Iterator[Implementation]:
    """Entry by entry, so that an op which this release of the framework lacks is only left out."""
    lines = text.splitlines()
    statements = ast.parse(text).body
    definitions = {name: node for node in statements for name in _defined_by(node)}
    tables = {"NATIVE": "native", "IDIOMS": "idiom"}
    others = [node for node in statements if tables.keys().isdisjoint(_defined_by(node))]
    scope = running.module_scope(f"gradharness.frameworks.{backend}.tables._{Path(file).stem}")
    exec(compile(ast.Module(others, []), file, "exec"), scope)
    for table, kind in tables.items():
        if table not in definitions:
            continue
        literal: Any = definitions[table]
        for key, node in zip(literal.value.keys, literal.value.values, strict=True):
            needed = _needed(node, definitions)
            used = (x for part in (node, *needed) for x in ast.walk(part))
            if any(_is_missing(x, scope) and ast.unparse(x) not in builtins for x in used):
                continue
            entry = eval(compile(ast.Expression(node), file, "eval"), scope)
            if isinstance(entry, Only | Idiom):
                node = node.args[0]
            else:
                entry = Only(entry)
            op, dot, variant = key.value.partition(".")
            why, mend = "", ""
            if isinstance(entry, Idiom):
                why, mend = entry.why, f"Use gradharness.safe.{backend}.{op}."
                mend = _advice("Write", entry.instead, backend) or mend
            yield Implementation(
                op=op,
                function=entry.function,
                name=kind + dot + variant,
                kind=kind,
                source=ast.unparse(node),
                preamble=_preamble(_needed(node, definitions), lines),
                params=entry.params,
                lengths=entry.lengths,
                why=why,
                mend=mend,
                stall=entry.stall if isinstance(entry, Only) else None,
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


def _is_missing(node: ast.AST, scope: Mapping[str, Any]) -> bool:
    """Whether it is a dotted name that its module lacks."""
    if not isinstance(node, ast.Attribute):
        return False
    first, *names = ast.unparse(node).split(".")
    thing = scope.get(first)
    for name in names:
        if not isinstance(thing, ModuleType) or not name.isidentifier():
            return False
        thing = getattr(thing, name, None)
    return thing is None


def _needed(expression: ast.AST, definitions: Mapping[str, ast.stmt]) -> set[ast.stmt]:
    needed: set[ast.stmt] = set()
    pending = [expression]
    while pending:
        for node in ast.walk(pending.pop()):
            definition = definitions.get(node.id) if isinstance(node, ast.Name) else None
            if definition is not None and definition not in needed:
                needed.add(definition)
                pending.append(definition)
    return needed


def _preamble(needed: set[ast.stmt], lines: list[str]) -> str:
    """The statements, as they are written."""
    parts = []
    for node in sorted(needed, key=lambda node: node.lineno):
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        gap = "\n" if isinstance(node, ast.FunctionDef) else ""
        parts.append(gap + "\n".join(lines[first - 1 : node.end_lineno]))
    return "\n".join(parts).strip()
