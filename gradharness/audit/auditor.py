"""What a framework must offer, so that its own ops can be audited."""

import ast
import hashlib
import linecache
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any

from gradharness import plugins
from gradharness.backends.base import Implementation
from gradharness.errors import choose
from gradharness.inputs.example import Example
from gradharness.realsize.numbers import Arrays
from gradharness.realsize.subject import Request, Subject
from gradharness.recording import recorder_of


@dataclass(frozen=True)
class OpCall:
    """One call as text, so that a script can make the very call that was judged."""

    expression: str
    arrays: Arrays  # by their names in it
    moving: tuple[str, ...]
    setup: str = ""  # the statements that it needs, beyond the auditor's imports
    # What the setup gives, where to run that for each call would be slow.
    scope: Mapping[str, Any] = field(default_factory=dict)
    has_spec: bool = False  # then its derivative is that of its value, whatever it detaches

    @classmethod
    def of(
        cls, own: Implementation, function: Any, words: Sequence[str], arrays: Arrays
    ) -> "OpCall":
        """An implementation's call with these arguments, by all its arrays."""
        setup = f"{own.preamble}\n\nop = {own.source}"
        return cls(f"op({', '.join(words)})", arrays, tuple(arrays), setup, {"op": function})


class Auditor(ABC):
    backend: str
    impl = "audit"
    imports: str
    # Its `native`, `floats`, `values`, `reverse_mode` and `forward_mode`, which scripts quote.
    differentiating: ModuleType
    derivatives: ModuleType | None = None  # its `reverse` and `forward`, for the second order
    modes: Sequence[str] = ("value", "reverse", "forward", "second")
    compiled_modes: Sequence[str] = ()
    compiler = ""  # the function that compiles one, in a script
    test_tools: tuple[str, ...] = ()  # files of wrappers that only its own tests call
    has_long_vectors = True
    seeds_all = False  # whether even a result without a gradient takes a cotangent

    @abstractmethod
    def ops(self) -> Mapping[str, str]:
        """Each op's family, by its name."""

    @abstractmethod
    def calls(self, op: str, dtype: str) -> Sequence[OpCall | str]:
        """In place of a sample that cannot be judged, the reason."""

    def names_for(self, name: str) -> list[str]:
        """The ops that `--op` selects."""
        return [choose("op", name, self.ops())]

    def exact_examples(self, op: str) -> Iterator[tuple[tuple[Any, str, str], Example]]:
        """For the exact truth, the best first. Each has its function, source and preamble."""
        return iter(())

    def definition(self, call: OpCall) -> str:
        """Code that defines `function`."""
        return f"def function({', '.join(call.arrays)}):\n    return {call.expression}\n"

    def subject(self, request: Request) -> Subject:
        subject = (recorder := recorder_of(self.backend)) and recorder.subject(request)
        assert subject
        return subject

    def function_of(self, call: OpCall) -> Callable[..., Any]:
        setup = "" if call.scope else call.setup
        scope = executed(f"{self.imports}\n{setup}\n{self.definition(call)}", call.scope)
        function: Callable[..., Any] = scope["function"]
        return function


def executed(text: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Compilers read its source. It gets no `__name__`, which one of them would import."""
    file = f"<audited_{hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), scope := dict(given))
    return scope


def names_in(expression: str) -> list[str]:
    """Each once, from left to right."""
    names = (x for x in ast.walk(ast.parse(expression)) if isinstance(x, ast.Name))
    return list(dict.fromkeys(x.id for x in sorted(names, key=lambda x: x.col_offset)))


@cache
def auditor_of(backend: str) -> Auditor | None:
    place = plugins.named(backend).auditor if backend in plugins.names() else ""
    return pkgutil.resolve_name(place)() if place else None
