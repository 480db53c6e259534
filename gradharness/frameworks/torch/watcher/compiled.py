"""A graph of `torch.compile` runs as compiled, and is replayed eagerly."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

from gradharness.frameworks.torch.watcher.following import Composite, taped
from gradharness.record.sites import Site, is_users
from gradharness.safe._hooks import prove, reaching_into


class _Eager(torch.fx.Interpreter):
    def replay(self, recorder: Any, *args: Any) -> Any:
        self._recorder = recorder
        return self.run(*args)

    def run_node(self, node: Any) -> Any:
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        own = [Site(file, int(line)) for file, line in frames if is_users(file)]
        self._recorder.known_site = own[-1] if own else None
        return super().run_node(node)


def _calls_itself(kind: type, name: str) -> bool:
    methods = filter(inspect.isfunction, vars(kind).values())
    return any(name in inspect.unwrap(method).__code__.co_names for method in methods)


@contextmanager
def following_graphs() -> Iterator[None]:
    """Dynamo guards on the stack of modes, so even a function that has run compiles again."""
    with reaching_into("torch"):
        from torch._dynamo.output_graph import OutputGraph

        compile_graph = OutputGraph.call_user_compiler
    # To compile something would take seconds, and every optimiser imports Dynamo.
    prove("torch", {"torch.compile": lambda: _calls_itself(OutputGraph, "call_user_compiler")})

    def call_user_compiler(self: Any, module: Any, *rest: Any) -> Any:
        graph = Composite(
            compile_graph(self, module, *rest), lambda *args: _Eager(module).replay(*args)
        )
        return lambda *args: taped(graph, "graph", args, {})

    with patch.object(OutputGraph, "call_user_compiler", call_user_compiler):
        yield
