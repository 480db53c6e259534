"""A catalogue op on long vectors and large matrices, where a kernel takes other paths."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from gradharness.audit.auditor import Auditor, OpCall
from gradharness.audit.judging import judge_call
from gradharness.backends.base import Implementation
from gradharness.exact.spaces.matrix import Matrix
from gradharness.exact.spec.model import Argument, Spec
from gradharness.floats import FORMATS
from gradharness.realsize.drawing import generator
from gradharness.realsize.numbers import Array
from gradharness.results.findings import error_finding, is_fault
from gradharness.results.model import Cell, CellKey
from gradharness.results.regions import with_length

MODES = ("value", "reverse", "forward")
_MOST_ENTRIES = 65 * 65
_ROWS = 2  # the edges go into the last


def lengths_for(spec: Spec, lengths: Collection[int]) -> list[int]:
    """A matrix takes those as its side that keep it to a few thousand entries."""
    free = [arg for arg in spec.args if None in arg.axes]
    sizes = {n: max((math.prod(_shape(arg, n)) for arg in free), default=math.inf) for n in lengths}
    return [n for n, size in sizes.items() if size <= _MOST_ENTRIES and n not in spec.lengths]


def _shape(arg: Argument, length: int) -> tuple[int, ...]:
    return tuple(axis or length for axis in arg.axes)


def example_of(spec: Spec, length: int, dtype: str) -> dict[str, Array]:
    return {arg.name: FORMATS[dtype].cast(_rows(arg, length)) for arg in spec.args}


def _rows(arg: Argument, length: int) -> Array:
    """Near 1 in size, or near a diagonal of such, so that a long product stays within range."""
    random, shape = generator(0, arg.name, length), (_ROWS, *_shape(arg, length))
    noise = random.uniform(-0.5, 0.5, shape)
    if arg.axes != (None, None):
        numbers = np.exp(noise) * random.choice([-1, 1], shape)
    else:
        noise = noise if arg.kind is Matrix else (noise + noise.swapaxes(1, 2)) / 2
        numbers = noise / (2 * np.sqrt(length)) + np.diag(np.geomspace(0.5, 2, length))
    return np.round(numbers * 4096) / 4096  # which keeps a script short


def long_cells(
    auditor: Auditor,
    spec: Spec,
    implementation: Implementation,
    params: Mapping[str, float],
    length: int,
    key: CellKey,
    modes: Collection[str],
) -> Iterator[Cell]:
    arrays = example_of(spec, length, key.dtype)
    # A symmetric argument is read from one triangle, and its gradient is given for both.
    words = [
        x.name if x.kind is Matrix or len(x.axes) < 2 else f"({x.name} + {x.name}.mT) / 2"
        for x in spec.args
    ]
    words += [f"{name}={x!r}" for name, x in params.items()]
    setup = f"{implementation.preamble}\n\nop = {implementation.source}"
    scope = {"op": implementation.function}
    call = OpCall(f"op({', '.join(words)})", arrays, tuple(arrays), setup, scope, has_spec=True)
    for cell in judge_call(auditor, call, key, modes, seed=0):
        if cell.mode == "reverse" and cell.not_run:  # and yet it ran on short ones
            cell = replace(cell, counts={"error": 1}, findings=[error_finding(cell.not_run)])
        yield placed(cell, length, params)


def placed(cell: Cell, length: int, params: Mapping[str, float]) -> Cell:
    """Its rounding is not listed, since the exact truth says more of that."""
    findings = [
        replace(x, region=with_length(x.region, length, params), width=None)
        for x in cell.findings
        if is_fault(x.outcome)
    ]
    counts = {word: n for word, n in cell.counts.items() if is_fault(word)}
    passes = sum(n for word, n in cell.counts.items() if word not in (*counts, "unspecified"))
    counts |= {"pass": passes} if passes else {}
    return Cell(*cell.key, counts=counts, findings=findings)
