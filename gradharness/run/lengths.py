"""A catalogue op on long vectors and large matrices, where a kernel takes other paths."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gradharness.audit.auditor import OpCall, auditor_of
from gradharness.audit.judging import judge_call
from gradharness.backends.base import Backend, Implementation
from gradharness.errors import UsageError
from gradharness.exact.expr.library import MAX_LENGTH
from gradharness.exact.spaces.matrix import Matrix
from gradharness.exact.spec.model import Argument, Spec
from gradharness.exact.spec.variants import programs
from gradharness.floats import FORMATS, widen
from gradharness.options import Options
from gradharness.realsize.drawing import generator
from gradharness.realsize.numbers import Array, Arrays
from gradharness.results.findings import error_finding, is_fault
from gradharness.results.model import Cell, CellKey, Witness
from gradharness.results.numbers import to_inputs
from gradharness.results.regions import with_length
from gradharness.run.cell import fill_cell
from gradharness.run.sample import Sample
from gradharness.run.trial import Trial, Watch

_MODES = ("value", "reverse", "forward")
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
    spread = min(1, 6 / math.sqrt(length)) if dtype == "float16" else 1  # whose range is short
    return {arg.name: FORMATS[dtype].cast(_rows(arg, length, spread)) for arg in spec.args}


def _rows(arg: Argument, length: int, spread: float) -> Array:
    """Near 1 in size, or near a diagonal of such, so that a long product stays within range."""
    random, shape = generator(0, arg.name, length), (_ROWS, *_shape(arg, length))
    noise = random.uniform(-0.5, 0.5, shape)
    if arg.axes != (None, None):
        numbers = np.exp(spread * noise) * random.choice([-1, 1], shape)
    else:
        noise = noise if arg.kind is Matrix else (noise + noise.swapaxes(1, 2)) / 2
        numbers = noise / (2 * np.sqrt(length)) + np.diag(np.geomspace(0.5, 2, length))
    return np.round(numbers * 4096) / 4096  # which keeps a script short


@dataclass
class LongArrays:
    """Of one implementation, at one set of parameters."""

    backend: Backend
    options: Options
    spec: Spec
    implementation: Implementation
    params: dict[str, float]
    watch: Watch

    def cells(self, keys: list[CellKey]) -> Iterator[Cell]:
        """A part for each length, of cells that differ in their modes."""
        key, modes = keys[0], [key.mode for key in keys if key.mode in _MODES]
        lengths = lengths_for(self.spec, self.options.lengths_in(key.dtype)) if modes else []
        auditor = auditor_of(key.backend) if lengths else None
        for length in lengths if auditor and auditor.has_long_vectors else ():
            assert auditor
            arrays = example_of(self.spec, length, key.dtype)
            cells = list(judge_call(auditor, self._call(arrays), key, modes, 0, self.watch))
            if "value" in modes and all(x[0].size <= MAX_LENGTH for x in arrays.values()):
                cells += self._by_the_spec(arrays, length, key._replace(mode="value"))
            yield from (_placed(cell, length, self.params) for cell in cells)

    def _call(self, arrays: Arrays) -> OpCall:
        """A symmetric argument is read from one triangle, and its gradient is given for both."""
        own = self.implementation
        words = [
            x.name if x.kind is Matrix or len(x.axes) < 2 else f"({x.name} + {x.name}.mT) / 2"
            for x in self.spec.args
        ]
        words += [f"{name}={x!r}" for name, x in self.params.items()]
        return replace(OpCall.of(own, own.function, words, arrays), has_spec=True)

    def _by_the_spec(self, arrays: Arrays, length: int, key: CellKey) -> list[Cell]:
        """Whole arrays hold a gradient against its own value, and only the spec can fault that."""
        try:
            (program,) = programs(self.spec, self.params, [length])
        except UsageError:  # a formula such as `det` has a limit of its own
            return []
        point = Witness(to_inputs({name: widen(x[0]) for name, x in arrays.items()}), {})
        sample = Sample(self.spec, program, FORMATS[key.dtype], self.options, point)
        trial = Trial(self.backend, self.implementation, key, sample.grader, self.watch)
        return [fill_cell(Cell(*key), [(trial, sample)], ())]


def _placed(cell: Cell, length: int, params: Mapping[str, float]) -> Cell:
    """Its rounding is not listed, since the exact truth says more of that."""
    if cell.mode == "reverse" and cell.not_run:  # and yet it ran on short ones
        cell = replace(cell, counts={"error": 1}, findings=[error_finding(cell.not_run)])
    findings = [
        replace(x, region=with_length(x.region, length, params), width=None)
        for x in cell.findings
        if is_fault(x.outcome)
    ]
    counts = {word: n for word, n in cell.counts.items() if is_fault(word)}
    passes = sum(n for word, n in cell.counts.items() if word not in (*counts, "unspecified"))
    counts |= {"pass": passes} if passes else {}
    return Cell(*cell.key, counts=counts, findings=findings)
