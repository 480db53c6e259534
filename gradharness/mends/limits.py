"""Whether a mend gives the original's limit at the failing input, by the oracle and the judge."""

import itertools
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from gradharness.blame.wording import format_of
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.program.model import Formulas, Program, variables
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.results import space_of
from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.lowering.arrays import sum_of
from gradharness.mends.entrywise import Entrywise
from gradharness.mends.matching import Candidate, kernel_of
from gradharness.record.model import Array, Op, Record, Value, nonfinite, pull_back, run_again
from gradharness.vocabulary import Outcome

_MOST_NEIGHBOURS = 16
_ULPS = 2
_SUMS = ("sum", "mean", "var", "dot", "matmul", "einsum", "cumsum")


class Agreement(Enum):
    EXACT = auto()
    UNSEEN = auto()  # it has a flaw that no gradient of the step shows, so another is better
    NONE = auto()


def _judged(
    objective: Node, point: Floats, fmt: Format, value: float, gradient: Floats
) -> tuple[bool, Floats | None]:
    """Whether the answers are admissible. If only the gradient is not, also the right one."""
    args = Arguments({f"x{k}": space_of(()) for k in range(len(point))})
    program = Program("mend", args, space_of(()), Formulas([objective], {}, args.n), example=point)
    grader, points = Grader(program, fmt, persistent=False), point[None]
    truth = grader.oracle.truth(points, 0)
    limit, claim = truth.numbers[0, 0], truth.claims[0, 0]
    # Near a vertical tangent, an ULP of the input moves the value by the root of that.
    is_near = abs(value - limit) <= 4 * fmt.eps**0.5 * max(1, abs(limit))
    if not ((claim == Claim.SMOOTH and is_near) or claim == Claim.UNDEFINED):
        return False, None
    verdicts = grader.judge(points, "reverse", Answers(gradient.reshape(1, 1, -1)))
    return bool(verdicts.outcomes[0] <= Outcome.CONVENTION), verdicts.expected.ravel()


class EntrywiseTrial:
    """For a mend of entrywise ops."""

    def __init__(self, chain: Entrywise, mended: Record, mends: Sequence[Op]) -> None:
        self._window, self._mended, self._mends = chain, mended, mends
        # A result that the mend has taken into itself no longer reaches the loss.
        reached = (x for x in chain.results if x in mended.cotangents)
        weights = {x: float(mended.cotangents[x][chain.place(x)]) for x in reached}
        weights = {x: w if np.isfinite(w) else 1.0 for x, w in weights.items() if w}
        largest = max(map(abs, weights.values()), default=1)
        self._weights = {x: float(chain.fmt.round(w / largest)) for x, w in weights.items()}

    def _answers(self, chain: Entrywise, point: Floats | None = None) -> tuple[float, Floats]:
        mended = self._mended
        ops = [op for op in mended.ops if op in chain.ops or op in self._mends]
        changed = {} if point is None else self._filled(chain, chain.variables, point, np.array)
        numbers = run_again(ops, mended.numbers, changed)
        seeds = self._filled(chain, [*self._weights], [*self._weights.values()], np.zeros_like)
        cotangents = pull_back(ops, numbers, seeds)
        value = sum(w * float(numbers[x][chain.place(x)]) for x, w in self._weights.items())
        slopes = [cotangents[x][chain.place(x)] if x in cotangents else 0 for x in chain.variables]
        return value, np.array(slopes, np.float64)

    def _filled(
        self, chain: Entrywise, values: Sequence[Value], numbers: Array, start: Array
    ) -> dict[Value, Array]:
        arrays = {value: start(self._mended.numbers[value]) for value in values}
        for (value, array), number in zip(arrays.items(), numbers, strict=True):
            array[chain.place(value)] = number
        return arrays

    def is_finite_nearby(self) -> bool:
        chain = self._window
        point = np.array(chain.point)
        signs = itertools.product((1, -1), repeat=len(point))
        patterns = np.array([*itertools.islice(signs, 1 << 10)])
        patterns = np.random.RandomState(0).permutation(patterns)[:_MOST_NEIGHBOURS]
        for pattern in patterns:
            # A zero or a mask stays what it is, whatever the rounding.
            stays = (point == 0) | ~np.isfinite(point)
            moved = np.where(stays, point, chain.fmt.step(point, _ULPS * pattern))
            value, slopes = self._answers(chain, moved)
            if not np.isfinite([value, *slopes]).all():
                return False
        return True

    def agreement(self, at_the_edge: Entrywise) -> Agreement:
        if not self._weights:  # nothing of this element reaches the loss
            return Agreement.EXACT
        chain = at_the_edge
        if self._has_underflowed(chain):
            return Agreement.NONE
        objective = sum_of(g.as_number(chain.node(x)) * w for x, w in self._weights.items())
        value, slopes = self._answers(chain)
        is_right, expected = _judged(objective, np.array(chain.point), chain.fmt, value, slopes)
        if is_right:
            return Agreement.EXACT
        if expected is None or not np.isfinite(expected - slopes).all():
            return Agreement.NONE
        return Agreement.UNSEEN if self._vanishes(chain, expected - slopes) else Agreement.NONE

    def _has_underflowed(self, chain: Entrywise) -> bool:
        """A sum of tiny squares rounds to 0, but unlike a true 0 it keeps a tiny gradient."""
        mended, pairs = self._mended, zip(chain.variables, chain.point, strict=True)
        zeros = [x for x, number in pairs if number == 0 and x in mended.producers]
        seeds = self._filled(chain, zeros, np.ones(len(zeros)), np.zeros_like)
        reaching = pull_back(mended.ops, mended.numbers, seeds) if zeros else {}
        sizes = [float(np.abs(reaching[x]).max()) for x in mended.arguments if x in reaching]
        is_squares = any(mended.producers[x].name in _SUMS for x in zeros)
        return is_squares and 0 < max(sizes, default=0) < 4 * chain.fmt.smallest_normal**0.5

    def _vanishes(self, chain: Entrywise, errors: Floats) -> bool:
        """As on the diagonal of a matrix of distances, which no embedding moves."""
        mended = self._mended
        seeds = self._filled(chain, chain.variables, errors, np.zeros_like)
        reaching = pull_back(mended.ops, mended.numbers, seeds)
        noise = 64 * chain.fmt.eps * np.abs(errors).max()
        return all(
            np.abs(reaching[x]).max() <= noise * np.abs(mended.numbers[x]).max()
            for x in mended.arguments
            if x in reaching
        )


def agrees_on_a_row(record: Record, candidate: Candidate) -> bool:
    """For a mend that mixes entries. The region computes the form, so it has the form's limit."""
    region, form = candidate.region, candidate.form
    fmt, rows = format_of(record, region.result), _failing_rows(record, candidate)
    if len(rows) != form.count:
        return False
    args = Arguments({f"x{k}": space_of(row.shape) for k, row in enumerate(rows)})
    results = form.mathematics(*map(np.asarray, variables(args).values()))
    kernel = kernel_of(record.backend, form.template.replace("{axis}", ""))
    (values,) = kernel.run(rows)
    # The mend may rightly keep a mask.
    weights = np.isfinite(values) * (1 + np.arange(values.size).reshape(values.shape) % 3) / 4
    objective = sum_of(x * w for x, w in zip(results.flat, weights.flat, strict=True) if w)
    shares: list[Array] = kernel.pull(rows, [weights.astype(values.dtype)])
    slopes = np.concatenate(shares, axis=None)
    value = float(np.sum(np.where(weights, values, 0) * weights))
    point = np.concatenate(rows, axis=None).astype(np.float64)
    return _judged(objective, point, fmt, value, slopes.astype(np.float64))[0]


def _failing_rows(record: Record, candidate: Candidate) -> list[Array]:
    """Of a long vector, the entries that tell most."""
    cuts, axis, length = candidate.region.cuts, candidate.axis, candidate.form.length
    arrays = np.broadcast_arrays(*record.arrays(cuts))
    spoiled = np.zeros(arrays[0].shape, bool)
    for cut in cuts:
        spoiled |= ~np.isfinite(record.cotangents.get(cut, np.zeros(())))

    def as_rows(array: Array) -> Array:
        if length is None or axis is None:
            return array.reshape(-1) if length is None else array.reshape(1, -1)
        return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])

    row = int(as_rows(spoiled).reshape(len(as_rows(spoiled)), -1).any(1).argmax())
    rows = [as_rows(array)[row, ...] for array in arrays]
    if length == 0 and rows[0].size > 4:
        telling = [k for x in rows for k in (x.argmax(), x.argmin(), *nonfinite(x)[:1])]
        rows = [x[sorted({0, 1, *telling})] for x in rows]
    return [np.array(x) for x in rows]
