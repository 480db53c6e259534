"""A user's function under a cotangent that differs from point to point.

The exact truth gives all the points of a batch one seed, which hides a rule that mixes them.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gradharness.audit.auditor import Auditor, OpCall, auditor_of
from gradharness.audit.judging import judge_call
from gradharness.backends.base import Implementation
from gradharness.backends.users import UserFunction
from gradharness.realsize.numbers import Array
from gradharness.realsize.rule import are_alike, imprecise_share
from gradharness.results.findings import is_fault
from gradharness.results.model import Cell, CellKey
from gradharness.run.sample import Sample
from gradharness.run.trial import Watch

_FACTORS = np.array([1, -4, 0.5, 2, -1])  # powers of two, which change no digit


def mixed_cotangents(
    implementation: Implementation, sample: Sample, key: CellKey, watch: Watch
) -> Iterator[Cell]:
    """Nothing if it keeps them apart, or takes no batch."""
    own = implementation.function
    if not isinstance(own, UserFunction) or "batch" not in own.forms.values():
        return
    if not (auditor := auditor_of(key.backend)) or not auditor.has_long_vectors:
        return
    if len(points := _plain_points(sample)) < len(_FACTORS):
        return
    arrays = sample.program.args.split(sample.fmt.cast(points))
    params = {name: float(x) for name, x in sample.program.params.items()}
    positional, keywords = own.place(len(arrays), params)
    words = [*arrays, *map(repr, positional), *(f"{k}={x!r}" for k, x in keywords.items())]
    call = OpCall.of(implementation, own.function, words, arrays)
    with watch():
        if _is_linear_in_each(auditor, call, sample):
            return
    (cell,) = judge_call(auditor, call, key, ["reverse"], 0, watch)
    for finding in [x for x in cell.findings if is_fault(x.outcome)][:1]:
        finding.message = "its rule mixes the cotangents of a batch"
        yield Cell(*key, counts={finding.outcome: 1}, findings=[finding])


def _plain_points(sample: Sample) -> Array:
    sizes = np.abs(sample.grid)
    points = sample.grid[((sizes > 0.01) & (sizes < 100)).all(axis=1)]
    points = points[sample.grader.oracle.truth(points, 1).locations == 0] if len(points) else points
    nearest = np.argsort(np.abs(np.log(np.abs(points))).max(axis=1, initial=0), kind="stable")
    nearer = points[nearest[: len(nearest) // 2 + len(_FACTORS)]]
    return nearer[:: max(len(nearer) // len(_FACTORS), 1)][: len(_FACTORS)]


def _is_linear_in_each(auditor: Auditor, call: OpCall, sample: Sample) -> bool:
    own, arrays, dtype = auditor.differentiating, list(call.arrays.values()), sample.fmt.name
    function, moving = partial(own.floats, auditor.function_of(call)), list(range(len(arrays)))

    def scaled(array: Array) -> Array:
        return (array.T * _FACTORS).T

    try:
        results = own.values(function, arrays, dtype)
        # Not all ones, under which a softmax has no gradient.
        seeds = [np.ones(y.shape) + np.arange(y[0].size).reshape(y.shape[1:]) % 3 for y in results]
        plain, varied = (
            own.reverse_mode(function, arrays, dtype, moving, x)
            for x in (seeds, [*map(scaled, seeds)])
        )
    except Exception:  # the cell has said so
        return True
    expected = {str(k): scaled(plain[k]) for k in moving}
    return are_alike({str(k): varied[k] for k in moving}, expected, imprecise_share(sample.fmt))
