"""A graph of `torch.compile` runs as compiled, and is replayed eagerly."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

from gradharness.frameworks.torch.watcher.following import taped
from gradharness.frameworks.torch.watcher.stand_ins import Composite
from gradharness.record.sites import Site, is_users
from gradharness.safe._hooks import prove, reaching_into

_TAKING_GRADIENTS = ("_grad_increment_nesting", "_jvp_increment_nesting")


def _site_of(node: Any) -> Site | None:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [Site(file, int(line)) for file, line in frames if is_users(file)]
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    # Dynamo spells a path as code, such as `L['self']._modules['fc']`.
    names = re.findall(r"\w+", paths[-1].partition("]")[2]) if paths else []
    module = ".".join(name for name in names if name not in ("_modules", "_orig_mod"))
    return own[-1]._replace(module=module) if own else None


class _Eager(torch.fx.Interpreter):
    """A `with` block is two nodes of the graph, so after an exception the rest must still run."""

    def replay(self, follower: Any, *args: Any) -> Any:
        """The follower is told of each op's line, as its `known_site`."""
        self._follower, self.extra_traceback = follower, False
        self._raised: dict[Any, BaseException] = {}  # by each node that has no value
        try:
            results = self.run(*args)
        finally:
            follower.known_site = None
        for error in self._raised.values():
            raise error
        return results

    def run_node(self, node: Any) -> Any:
        if lacking := [x for x in node.all_input_nodes if x in self._raised]:
            self._raised[node] = self._raised[lacking[0]]
            return None
        self._follower.known_site = _site_of(node)
        try:
            return super().run_node(node)
        except BaseException as error:
            self._raised[node] = error
            return None


def _calls_itself(kind: type, name: str) -> bool:
    methods = filter(inspect.isfunction, vars(kind).values())
    return any(name in inspect.unwrap(method).__code__.co_names for method in methods)


@contextmanager
def following_graphs(on_gradient: Callable[..., None] | None = None) -> Iterator[None]:
    """Dynamo guards on the stack of modes, so even a function that has run compiles again.

    For a graph that takes a gradient, `on_gradient` gets the results and a way to run it eagerly.
    """
    with reaching_into("torch"):
        from torch._dynamo.output_graph import OutputGraph

        compile_graph = OutputGraph.call_user_compiler
    # To compile something would take seconds, and every optimiser imports Dynamo.
    prove("torch", {"torch.compile": lambda: _calls_itself(OutputGraph, "call_user_compiler")})

    def call_user_compiler(self: Any, module: Any, *rest: Any) -> Any:
        graph = Composite(
            compile_graph(self, module, *rest), lambda *args: _Eager(module).replay(*args)
        )
        names = {getattr(node.target, "__name__", "") for node in module.graph.nodes}
        takes_a_gradient = not names.isdisjoint(_TAKING_GRADIENTS)

        def run(*args: Any) -> Any:
            results = taped(graph, "graph", args, {})
            if on_gradient and takes_a_gradient:
                on_gradient(results, lambda places: graph.op_by_op(places, *args))
            return results

        return run

    with patch.object(OutputGraph, "call_user_compiler", call_user_compiler):
        yield
