"""The real-size check of the safe matrix ops, at singular matrices and repeated values too."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch

import gradharness
from benchmarks.measuring import Row
from gradharness.safe import jax as safe_jax
from gradharness.safe import torch as safe_torch


def _with_values(values: np.ndarray, columns: int | None = None) -> np.ndarray:
    """It is symmetric, unless it is given a number of columns."""
    draw, rows = np.random.default_rng(0), len(values)
    left = np.linalg.qr(draw.normal(size=(rows, rows)))[0]
    right = left if columns is None else np.linalg.qr(draw.normal(size=(columns, rows)))[0]
    return (left * values @ right.T).astype("float32")


def examples(rows: int) -> Iterator[tuple[str, tuple[np.ndarray, ...]]]:
    """Values repeat wherever the op stays smooth at that."""
    apart, repeated = np.geomspace(0.5, 2, rows), np.repeat([0.5, 2], rows // 2)
    for name in ("det", "slogdet", "inv"):
        yield name, (_with_values(repeated, rows),)
    yield "det", (_with_values(np.append(apart[1:], 0), rows),)
    yield "solve", (_with_values(repeated, rows), apart.astype("float32"))
    for name in ("cholesky", "sqrtm"):
        yield name, (_with_values(repeated),)
    for name in ("polar", "nuclear_norm"):
        yield name, (_with_values(repeated, rows + 7),)
    yield "eigvalsh", (_with_values(apart),)
    yield "svdvals", (_with_values(apart, rows + 7),)
    yield "spectral_norm", (_with_values(np.append(repeated[1:], 3), rows + 7),)
    yield "cumprod", (1 + _with_values(apart),)
    yield "cdist", (_with_values(apart)[:, :32],) * 2


def failures(safe: Any, array: Any, rows: int) -> Iterator[str]:
    for name, arguments in examples(rows):
        try:
            gradharness.assert_conforms(getattr(safe, name), like=tuple(map(array, arguments)))
        except (AssertionError, gradharness.UsageError):
            yield name


def measure() -> Iterator[Row]:
    for name, safe, array in (("torch", safe_torch, torch.tensor), ("JAX", safe_jax, jnp.array)):
        for rows in (64, 512):
            failed, count = list(failures(safe, array, rows)), len(list(examples(rows)))
            result = f"{count - len(failed)} of {count} pass. {' '.join(failed)}"
            yield Row(f"Safe ops on {rows} rows in {name}", result, "all", not failed)
