"""Compiling a small program for the CPU quickly, since it will run only a few times."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import jax

_QUICK = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
}


@cache
def _known_options() -> dict[str, Any]:
    """They come and go with XLA's releases."""
    known: dict[str, Any] = {}
    for name, value in _QUICK.items():
        with suppress(Exception):
            jax.jit(lambda x: x + x, compiler_options=known | {name: value})(1)
            known[name] = value
    return known


def quick_jit(function: Callable[..., Any]) -> Any:
    return jax.jit(function, compiler_options=_known_options())
