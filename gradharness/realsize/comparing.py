"""One array against its truth: a pass, rounding, or a fault."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradharness.floats import Format
from gradharness.judge.rule import Tolerance
from gradharness.realsize import rule, surfaces
from gradharness.realsize.error_maps import map_of
from gradharness.realsize.evidence import ArrayEvidence
from gradharness.realsize.flaws import Flaw, FlawKind
from gradharness.realsize.numbers import Array, dot, format_of, is_finite, largest, wide
from gradharness.realsize.subject import Step
from gradharness.results.findings import is_fault

_LOST = 8  # eps of the whole gradient's size


@dataclass(frozen=True)
class Standard:
    """What all the arrays of a cell are held to."""

    tolerance: Tolerance
    example: Format  # the dtype that the function was written for
    curved: dict[str, str]  # the surfaces that the user declared


@dataclass
class Comparer:
    """For one array of one draw."""

    mode: str
    name: str
    got: Array
    pick: Callable[[Step], Array | None]  # the same array of another step
    evidence: ArrayEvidence
    standard: Standard
    scale: float  # the size of all the values, or of the whole gradient
    may_be_edge: bool = False

    def __post_init__(self) -> None:
        self._fmt = max(self.evidence.fmt, format_of(self.got), key=lambda fmt: fmt.eps)
        self._share = rule.rounding_of(self._fmt)
        self._truth = self._of(self.evidence.truth.centre)
        self.got = self._along(self.got)

    def _along(self, array: Array) -> Array:
        surface = self.standard.curved.get(self.name) if self.mode == "reverse" else None
        return surfaces.along(surface, self.evidence.draw.arrays.get(self.name), array)

    def _of(self, step: Step) -> Array:
        if (array := self.pick(step)) is None:
            return np.broadcast_to(0.0, self.got.shape)
        return self._along(array.reshape(self.got.shape))

    def flaw(self, is_value_finite: bool) -> Flaw | None:
        if is_finite(self.got) or self.mode == "value":
            # A rule may be wrong at an edge alone, in the truth as well.
            beside = self.evidence.beside if self.may_be_edge else None
            truths = [self._truth, *([self._of(beside)] if beside else [])]
            if all(rule.is_close(self.got, truth, self._share) for truth in truths):
                return None
        got, truth = wide(self.got), wide(self._truth)
        return self._nonfinite(got, truth, is_value_finite) or self._finite(got, truth)

    def _flaw(self, outcome: str, cause: FlawKind, badness: Array, truth: Array) -> Flaw:
        index = int(np.argmax(badness))
        got, expected = (wide(x.flat[index]).item() for x in (self.got, truth))
        found = Flaw(self.mode, outcome, self.name, cause, "", self.got.shape, index, got)
        found.expected = expected if np.isfinite(expected) else None
        found.error_map = map_of(badness) if is_fault(outcome) else None
        if outcome == "wrong" and (wrong := np.flatnonzero(badness)).size > 1:
            middle = wrong.size // 2
            index = int(wrong[np.argpartition(badness.flat[wrong], middle - 1)[middle - 1]])
            found.usual = index, wide(self.got.flat[index]).item(), wide(truth.flat[index]).item()
        return found

    def _nonfinite(self, got: Array, truth: Array, is_value_finite: bool) -> Flaw | None:
        broken = ~np.isfinite(got)
        if (owed := broken & (np.abs(truth) <= format_of(self.got).largest)).any():
            return self._flaw("nonfinite", FlawKind.NONFINITE, owed, truth)
        broken &= ~np.isfinite(truth)
        if self.mode == "value" or not is_value_finite or not broken.any():
            return None
        has_slope = self.evidence.has_slope(lambda step: wide(self._of(step))[broken])
        outcome = "nonfinite" if has_slope else "hazard"
        return self._flaw(outcome, FlawKind.NONFINITE, broken, np.full(got.shape, np.nan))

    def _finite(self, got: Array, truth: Array) -> Flaw | None:
        evidence, tolerance, fmt = self.evidence, self.standard.tolerance, self._fmt
        by = evidence.draw.arrays[self.name] if self.mode == "reverse" else None
        for pairs in (1, 2):
            spread = rule.Spread.of([*map(self._of, evidence.samples(pairs))], self._share, by)
            if (np.abs(got - spread.middle) <= spread.reach).all():
                return None
        is_near = ~(np.abs(got - spread.middle) > spread.reach)
        if self.may_be_edge and evidence.beside and not spread.has_jump:
            # The truth's own rules may be wrong at the edge alone.
            beside = wide(self._of(evidence.beside))
            slack = spread.reach + rule.LARGEST_SHARE * np.abs(beside)
            truth = np.where(np.abs(truth - beside) <= slack, truth, beside)
        errors, sizes = np.abs(got - truth), rule.sizes_of(truth)
        least = 2 * fmt.smallest if fmt.name == "float16" else fmt.smallest_normal
        allowed = self._share * sizes + least + tolerance.atol + tolerance.rtol * np.abs(truth)
        errors = np.where(is_near | ~np.isfinite(errors) | (errors <= allowed), 0, errors)
        if not (worst := float(errors.max(initial=0))):
            return None
        is_plain_alike = worst <= rule.SPREADS * self._error_of(evidence.plain, self._truth)
        if is_plain_alike and rule.is_half(fmt):
            return None
        share = rule.imprecise_share(fmt, self.standard.example)
        is_small = (errors <= share * sizes).all() or self._is_rounding_of_a_half(got, truth, sizes)
        if is_small or worst <= _LOST * min(fmt.eps, 2**-23) * self.scale:
            return self._flaw("imprecise", FlawKind.ROUNDING, errors, truth)
        is_rounding = is_plain_alike or 0 <= self._error_of(evidence.wider, truth) < worst / 16
        if not is_rounding:
            return self._flaw("wrong", FlawKind.LOGIC, errors, truth)
        # A function that is constant has no size but that of its cotangent.
        slight = rule.LARGEST_SHARE * self.scale if self.scale > self._share else self._share
        is_excused = worst <= slight or self._is_ill_conditioned(worst)
        return self._flaw("imprecise" if is_excused else "wrong", FlawKind.ROUNDING, errors, truth)

    def _is_ill_conditioned(self, error: float) -> bool:
        if rule.is_half(self._fmt):  # whose rounding of the largest entry wipes out the rest
            return False
        return error <= rule.SPREADS * self._error_of(self.evidence.normwise, self._truth)

    def _error_of(self, step: Step | None, truth: Array) -> float:
        """Negative if it is not known."""
        if step is None or step.error or (array := self.pick(step)) is None:
            return -1.0
        return largest(wide(self._of(step)) - wide(truth)) if array.size == truth.size else -1.0

    def _is_rounding_of_a_half(self, got: Array, truth: Array, sizes: Array) -> bool:
        """A kernel for half precision may keep its arrays in that, whatever dtype it is given."""
        example = self.standard.example
        if not rule.is_half(example) or rule.is_half(self._fmt):
            return False
        errors, numbers = np.nan_to_num(got - truth), np.nan_to_num(truth, posinf=0, neginf=0)
        is_unbiased = abs(dot(errors, numbers)) <= example.eps / 4 * dot(numbers, numbers)
        return is_unbiased and bool((np.abs(errors) <= 8 * example.eps * sizes).all())


def result_at(place: int) -> Callable[[Step], Array]:
    return lambda step: [*step.values.values()][place]
