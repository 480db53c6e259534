"""Pairs of a faulty function and its correct twin. The labels are model-labelled.

A pair with a report re-expresses the mechanism of that public bug, in code of our own.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

FAMILIES = ("of_torch", "of_triton", "of_jax", "of_warp")


@dataclass(frozen=True)
class Twin:
    function: Any
    like: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)


Maker = Callable[[bool], Twin]  # from whether it is to be the faulty one


@dataclass(frozen=True)
class Pair:
    make: Maker
    kind: str
    report: str


_PAIRS: dict[str, dict[str, Pair]] = {}


def pair(kind: str, report: str = "") -> Callable[[Maker], Maker]:
    def register(make: Maker) -> Maker:
        family = make.__module__.rpartition(".")[2]
        _PAIRS.setdefault(family, {})[make.__name__] = Pair(make, kind, report)
        return make

    return register


def pairs_of(family: str) -> dict[str, Pair]:
    importlib.import_module(f"{__name__}.{family}")
    return _PAIRS[family]
