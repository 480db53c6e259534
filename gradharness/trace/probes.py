"""Proving, once in a process, that a tracer's private hooks fire."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from gradharness.expr import graph as g
from gradharness.floats import FORMATS
from gradharness.safe._hooks import prove
from gradharness.trace.path import Path, Setting

X = g.variable(0)

# Traces a function of the one number `X`, at 2.
Follow = Callable[[Callable[[Any], Any]], Path]


@cache
def prove_tracer(backend: str) -> None:
    run = import_module(f"gradharness.trace.{backend}.tracer").run
    probes = import_module(f"gradharness.trace.{backend}.probes").PROBES

    def follow(function: Callable[[Any], Any]) -> Path:
        path = Path(Setting(FORMATS["float32"], np.array([2.0])), is_trial=True)
        path.results = run(function, path, [np.array([X])], [path.example])
        return path

    prove(backend, {name: partial(probe, follow) for name, probe in probes.items()})


def gives(path: Path, node: g.Node) -> bool:
    return [x for array in path.results or () for x in array.flat] == [node]
