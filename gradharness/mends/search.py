"""The first candidate that passes its trial, for each origin of a step in turn."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradharness.blame.element import element_of
from gradharness.blame.nonfinite import Kind, Origin, find_origin
from gradharness.blame.wording import format_of
from gradharness.mends.entrywise import Entrywise
from gradharness.mends.limits import Agreement, EntrywiseTrial, agrees_on_a_row
from gradharness.mends.matching import (
    Candidate,
    agree,
    can_mend,
    candidates_for,
    ordinary_inputs,
    run_region,
)
from gradharness.mends.regions import regions_around, repeats
from gradharness.mends.writing import Edit, written
from gradharness.record.model import Op, Record, is_inexact, nonfinite, pull_back

_MOST_EDITS = 4
_MOST_TRIALS = 24
_NEAR = 12  # lines


def mend_for(record: Record, origin: Origin) -> tuple[str | None, list[Edit]]:
    """Only if the whole step is finite with it. One fault may hide another, which is mended too."""
    chosen: list[tuple[Record, Candidate]] = []
    next_origin: Origin | None = origin
    while next_origin and len(chosen) < _MOST_EDITS and can_mend(record.backend):
        if not (found := _first_to_pass(record, next_origin)):
            break
        chosen.append((record, found[0]))
        record = found[1]
        next_origin = find_origin(record)
    return (None, []) if next_origin else written(chosen)


def candidates_around(record: Record, guilty: Op) -> list[Candidate]:
    """Best first: of one argument, taking in most of what goes wrong, simplest, and nearest."""
    found: dict[object, Candidate] = {}
    for region in regions_around(record, guilty):
        for candidate in candidates_for(record, region):
            found.setdefault((candidate.template, region.cuts, region.result), candidate)

    def rank(candidate: Candidate) -> tuple[int, ...]:
        region, template = candidate.region, candidate.template
        has_factor = not template.startswith(("safe.", "{"))
        spoiling = sum(_spoils(record, op) for op in region.ops)
        file, line = region.root.site[:2]
        is_spread = any(x.site.file != file or abs(x.site.line - line) > _NEAR for x in region.ops)
        return len(region.cuts), is_spread, -spoiling, template.count("safe.") + has_factor

    return sorted(found.values(), key=rank)[:_MOST_TRIALS]


def _spoils(record: Record, op: Op) -> bool:
    """Whether it makes the first infinity, or the first NaN."""
    before, after = (
        max(
            (
                bool(nonfinite(x).size) + bool(np.isnan(x).any())
                for x in record.arrays(own)
                if is_inexact(x)
            ),
            default=0,
        )
        for own in (op.inputs, op.outputs)
    )
    return after > before


def applied(candidate: Candidate, of: Record, to: Record) -> tuple[Record, list[Op]]:
    """Wherever its expression ran."""
    regions = list(repeats(candidate.region, of, to))
    mends = {region.root: replace(candidate, region=region).as_op(to.backend) for region in regions}
    return to.with_ops(mends), list(mends.values())


def _first_to_pass(record: Record, origin: Origin) -> tuple[Candidate, Record] | None:
    if origin.op is None or origin.kind is Kind.INPUT:
        return None
    second_best = None
    for candidate, mended, agreement in _trials(record, origin, origin.op):
        if agreement is Agreement.EXACT:
            return candidate, mended
        if agreement is Agreement.UNSEEN:
            second_best = second_best or (candidate, mended)
    return second_best


def _trials(
    record: Record, origin: Origin, guilty: Op
) -> Iterator[tuple[Candidate, Record, Agreement]]:
    index = element_of(record, guilty, origin.position).index
    for candidate in candidates_around(record, guilty):
        # What cannot be tried is not offered.
        with suppress(Exception):
            if not is_unchanged_elsewhere(record, candidate):
                continue
            mended, mends = applied(candidate, record, record)
            if _is_cured(mended, mends, guilty):
                agreement = _agreement(record, candidate, guilty, index, mended, mends)
                if (
                    agreement is Agreement.EXACT
                    and nonfinite(mended.numbers[candidate.region.result]).size
                ):
                    agreement = Agreement.UNSEEN
                yield candidate, mended, agreement


def _agreement(
    record: Record,
    candidate: Candidate,
    guilty: Op,
    index: tuple[int, ...],
    mended: Record,
    mends: Sequence[Op],
) -> Agreement:
    if candidate.form.length is not None or not guilty.formula:
        return Agreement.EXACT if agrees_on_a_row(record, candidate) else Agreement.NONE
    chain = Entrywise(record, guilty, index)
    trial = EntrywiseTrial(chain, mended, mends)
    if not trial.is_finite_nearby():
        return Agreement.NONE
    takes_its_input = not set(guilty.inputs).isdisjoint(candidate.region.cuts)
    return trial.agreement(chain.at_the_edge() if takes_its_input else chain)


def _is_cured(mended: Record, mends: Sequence[Op], guilty: Op) -> bool:
    """An origin that remains must be another fault: not in the mend, nor a step further on."""
    origin = find_origin(mended)
    if origin is None:
        return True
    follows = origin.op and any(mended.producers.get(value) in mends for value in origin.op.inputs)
    return origin.op not in (*mends, guilty) and not follows


def is_unchanged_elsewhere(record: Record, candidate: Candidate) -> bool:
    """In value and gradient at ordinary inputs, and in value wherever this step's is finite."""
    region, kernel = candidate.region, candidate.kernel(record.backend)
    fmt = format_of(record, region.result)
    for inputs in ordinary_inputs(record, region):
        numbers = run_region(record, region, inputs)
        result = numbers[region.result]
        seed = np.resize(np.array([1, 0.5, 0.75], result.dtype), result.shape)
        seed = np.where(np.isfinite(result), seed, np.zeros_like(seed))
        own = pull_back(region.ops, numbers, {region.result: seed})
        pairs = zip(region.cuts, kernel.pull(inputs, [seed]), strict=True)
        for cut, got in pairs:
            wanted = own.get(cut, np.zeros_like(got))
            size = (
                np.abs(wanted[np.isfinite(wanted)].astype(float)).mean()
                if np.isfinite(wanted).any()
                else 0
            )
            if cut.moves and not agree(got, wanted, fmt, floor=10 * max(size, 0.1)):
                return False
        if not agree(kernel.run(inputs)[0], result, fmt):
            return False
    got, result = kernel.run(record.arrays(region.cuts))[0], record.numbers[region.result]
    # Beside its edge the original has lost digits, or all of them, so only a NaN would tell.
    return not (np.isfinite(result) & ~np.isfinite(got)).any()
