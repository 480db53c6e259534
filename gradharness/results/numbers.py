"""Floats as results files write them: strings that `float()` reads back exactly."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from gradharness.floats import Floats
from gradharness.results.model import Numbers


def to_numbers(values: Floats) -> Numbers:
    """One number stands alone; several make a flat list."""
    texts = [repr(x) for x in np.ravel(values).tolist()]
    return texts[0] if len(texts) == 1 else texts


def from_numbers(numbers: Numbers) -> list[float]:
    return [float(text) for text in ([numbers] if isinstance(numbers, str) else numbers)]


def to_inputs(args: Mapping[str, Floats]) -> dict[str, Numbers]:
    return {
        name: [repr(x) for x in value.tolist()] if value.ndim else repr(float(value))
        for name, value in args.items()
    }


def to_params(params: Mapping[str, float | Fraction]) -> dict[str, str]:
    return {name: repr(float(value)) for name, value in params.items()}
