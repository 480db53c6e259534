"""The forms that compute what a region does. Numbers decide, so its spelling does not matter."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gradharness.blame.wording import format_of
from gradharness.exact.arithmetic.plain import Plain
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.floats import Format
from gradharness.mends.forms import Form, all_forms, compiled, safe_ops_of
from gradharness.mends.regions import Region
from gradharness.record.model import Array, Kernel, Op, Record, Value, run_again
from gradharness.recording import recorder_of

# A factor that is not among these may be a setting that changes, and must not be frozen in a mend.
_FACTORS = (1, 2, 4, 0.5, 0.25, 1 / math.log(2))
_RANGES = ((0.05, 0.95), (-3, 3), (1.5, 6))
_TINY = (-1e-9, 1e-9)  # where a small constant that is added to a norm shows
_PERIOD = 211
_POINTS = 8  # for each range


@dataclass(frozen=True, eq=False)
class Candidate:
    region: Region  # with its cuts in the order of the form's arguments
    form: Form
    template: str  # the form's, with its factor, its axis and any literal argument
    axis: int | None = None  # None if the vectors are flattened arrays

    def kernel(self, backend: str) -> Kernel:
        return kernel_of(backend, self.template)

    def as_op(self, backend: str) -> Op:
        root = self.region.root
        return Op("mend", root.site, self.kernel(backend), self.region.cuts, root.outputs)


@lru_cache(maxsize=512)
def kernel_of(backend: str, template: str) -> Kernel:
    recorder = recorder_of(backend)
    assert recorder and recorder.kernel
    return recorder.kernel(compiled(template, safe_ops_of(backend)))


def can_mend(backend: str) -> bool:
    recorder = recorder_of(backend)
    return bool(recorder and recorder.kernel)


def ordinary_inputs(record: Record, region: Region, tiny: bool = False) -> Iterator[list[Array]]:
    draw, arrays = np.random.RandomState(0), record.arrays(region.cuts)
    repeats = -(-_POINTS // max(record.numbers[region.result].size, 1))
    for low, high in (*_RANGES, _TINY) if tiny else _RANGES:
        for _ in range(repeats):
            yield [
                np.resize(draw.uniform(low, high, _PERIOD).astype(x.dtype), x.shape) for x in arrays
            ]


def run_region(record: Record, region: Region, inputs: Sequence[Array]) -> dict[Value, Array]:
    return run_again(region.ops, record.numbers, dict(zip(region.cuts, inputs, strict=True)))


def agree(got: Array, wanted: Array, fmt: Format, floor: float = 0.1) -> bool:
    """Wherever the wanted numbers are finite."""
    got, wanted = (np.asarray(x, np.float64) for x in (got, wanted))
    tolerance = max(64 * fmt.eps, 1e-9) if fmt.bits > 16 else 8 * fmt.eps
    is_near = np.abs(got - wanted) <= tolerance**0.75 * (np.abs(wanted) + floor)
    return got.shape == wanted.shape and bool((is_near | ~np.isfinite(wanted)).all())


def candidates_for(record: Record, region: Region) -> list[Candidate]:
    result, cuts = record.numbers[region.result], record.arrays(region.cuts)
    if not result.size or any(x.dtype != result.dtype for x in cuts):
        return []
    is_entrywise = all(op.formula or op.name in ("broadcast_in_dim", "expand") for op in region.ops)
    with suppress(Exception):  # its ops refuse ordinary numbers
        samples = [
            (inputs, run_region(record, region, inputs)[region.result])
            for inputs in ordinary_inputs(record, region, tiny=not is_entrywise)
        ]
        if is_entrywise or len(region.ops) == 1:
            ordinary = [x for x in samples if np.abs(x[0][0]).max() > _TINY[1]]
            if found := list(_scalar_candidates(record, region, ordinary)):
                return found
        return [] if is_entrywise else list(_vector_candidates(record, region, samples))
    return []


Samples = list[tuple[list[Array], Array]]


def _scalar_candidates(record: Record, region: Region, samples: Samples) -> Iterator[Candidate]:
    shape, fmt = samples[0][1].shape, format_of(record, region.result)
    if any(x.size > math.prod(shape) for x in samples[0][0]):
        return
    columns = [
        np.concatenate([np.broadcast_to(inputs[k], shape).flat[:_POINTS] for inputs, _ in samples])
        for k in range(len(region.cuts))
    ]
    wanted = np.concatenate([result.flat[:_POINTS] for _, result in samples]).astype(np.float64)
    if (kept := np.isfinite(wanted)).sum() < 4:
        return
    known = {f"{{{k}}}": x[kept].astype(np.float64) for k, x in enumerate(columns)}
    orders = [*itertools.permutations(known)]
    if len(known) == 1:
        for text in _literal_operands(record, region, fmt):
            known[text] = np.full(kept.sum(), float(text))
            orders += [("{0}", text), (text, "{0}")]
    for form, order in itertools.product(all_forms(), orders):
        if form.length is None and form.count == len(order):
            points = np.stack([known[name] for name in order], 1).tolist()
            if (prefix := _fitting_factor(form, points, wanted[kept], fmt)) is not None:
                yield Candidate(region, form, prefix + form.template.format(*order))


def _literal_operands(record: Record, region: Region, fmt: Format) -> Iterator[str]:
    """Such as the exponent of a lone power."""
    formula = region.root.formula
    for operand in formula.operands if formula and len(region.ops) == 1 else ():
        if not isinstance(operand, Value):
            yield from map(repr, filter(math.isfinite, [operand]))
        elif operand.is_literal and np.ptp(record.numbers[operand].astype(float)) == 0:
            yield fmt.short(float(record.numbers[operand].flat[0]))


def _fitting_factor(
    form: Form, points: list[list[float]], wanted: Array, fmt: Format
) -> str | None:
    """As code to put before the form. Most forms fail at the first point."""
    factors = [sign * factor for factor in _FACTORS for sign in (1, -1)]
    for point, number in zip(points, wanted, strict=True):
        value = Interpreter(Plain(), point)(form.on_variables.item())
        factors = [x for x in factors if math.isfinite(value) and agree(x * value, number, fmt)]
        if not factors:
            return None
    return {1.0: "", -1.0: "-"}.get(factors[0], f"{factors[0]!r} * ")


def _vector_candidates(record: Record, region: Region, samples: Samples) -> Iterator[Candidate]:
    shapes, shape = [x.shape for x in samples[0][0]], samples[0][1].shape
    fmt = format_of(record, region.result)
    if len(set(shapes)) > 1 or sum(np.isfinite(result).sum() for _, result in samples) < 4:
        return
    for form in all_forms():
        if form.length is None or form.count != len(shapes):
            continue
        for template, axis in _placements(form, shapes[0], shape, record.backend):
            # Of one number, many reductions are alike.
            is_named = any(f"safe.{op.name}(" in template for op in region.ops)
            if axis is not None and shapes[0][axis] == 1 and not is_named:
                continue
            kernel = kernel_of(record.backend, template)
            for prefix, sign in (("", 1), ("-", -1)):
                if all(
                    agree(sign * kernel.run(inputs)[0], result, fmt, _floor(inputs, result))
                    for inputs, result in samples
                ):
                    yield Candidate(region, form, prefix + template, axis)


def _floor(inputs: list[Array], result: Array) -> float:
    return 0.1 * float(np.abs(result[np.isfinite(result)]).max(initial=0))


def _placements(
    form: Form, given: tuple[int, ...], wanted: tuple[int, ...], backend: str
) -> Iterator[tuple[str, int | None]]:
    """Each choice of axis by which the form gives the wanted shape."""
    recorder, own = recorder_of(backend), form.on_variables.shape
    assert recorder
    axis_word, keep_word = recorder.axis_words
    if form.length:
        if given[-1:] == (form.length,) and given[:-1] + own == wanted:
            yield form.template, -1
        return
    for axis in reversed(range(len(given))):
        words = "" if axis == len(given) - 1 else f", {axis_word}={axis}"
        before, after = given[:axis], given[axis + 1 :]
        options = {before + after: words, (*before, 1, *after): f"{words}, {keep_word}=True"}
        if (keywords := ({given: words} if own else options).get(wanted)) is not None:
            yield form.template.replace("{axis}", keywords), axis
    if not own and not wanted and len(given) > 1:
        yield form.template.format("{0}.reshape(-1)", "{1}.reshape(-1)", axis=""), None
