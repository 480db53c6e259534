"""One recipe: call the function, find the truth, and judge each array."""

from collections.abc import Collection
from dataclasses import replace

from gradharness.backends.base import NotRun
from gradharness.errors import describe, is_validation
from gradharness.floats import FORMATS, Format
from gradharness.realsize import domain, rule
from gradharness.realsize.comparing import Comparer, Standard, result_at
from gradharness.realsize.drawing import Drawer
from gradharness.realsize.evidence import ArrayEvidence
from gradharness.realsize.flaws import Examined, Flaw, FlawKind
from gradharness.realsize.forward import forward_flaws, tangents_for
from gradharness.realsize.numbers import Arrays, largest
from gradharness.realsize.pairing import Reference, other_results
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.reverse import NO_GRADIENT, Reverse
from gradharness.realsize.sources import Sources
from gradharness.realsize.subject import Draw, Step, Subject
from gradharness.realsize.truths import ArrayTruth, Replayed
from gradharness.results.findings import is_fault


class Examiner:
    def __init__(
        self,
        subject: Subject,
        reference: Reference | None,
        drawer: Drawer,
        sources: Sources,
        standard: Standard,
    ) -> None:
        self._subject, self._reference, self._drawer = subject, reference, drawer
        self._sources, self._standard = sources, standard
        self._scales: dict[str, float] = {}  # by mode, at the example
        self._latest: tuple[object, ArrayTruth] | None = None

    def examine(self, recipe: Recipe, dtype: str, modes: Collection[str]) -> Examined:
        """In `value` and `reverse`, and in `forward` if the modes hold that."""
        draw, found = self._drawer.draw(recipe, dtype), Examined()
        may_be_rejected = recipe.shapes or recipe.edge or recipe.integers != "example"
        if self._reference and may_be_rejected and not self._reference.accepts(draw):
            return Examined(is_rejected=True)
        if self._latest and self._latest[0] != _numbers_of(recipe, dtype):
            self._latest = None  # before more memory is taken
        try:
            got = self._subject.step(draw, twice=True)
        except Exception as error:
            return _after_raising(recipe, error)
        found.results = {name: x.ndim for name, x in got.values.items()}
        found.rules, found.suspicion = got.rules, got.suspicion
        try:
            truth, is_new = self._truth(recipe, draw, dtype, got)
            mismatch = other_results(got.values, truth.centre.values)
        except Exception:
            if recipe.is_example:
                raise
            return Examined(is_rejected=True)
        if mismatch and not (recipe.is_example or self._reference or self._subject.is_compiled):
            return Examined(
                is_rejected=True
            )  # its shapes turn on its numbers, and the truth's differ
        if mismatch:
            return _with_error(replace(found, truth=truth.name), mismatch)
        found.truth, found.outcomes = truth.name, {"value": "pass", "reverse": "pass"}
        fmt = _coarsest_in(truth, dtype)
        evidence = ArrayEvidence(draw, truth, fmt, lambda: self._sources.widest(dtype))
        if domain.is_outside(truth.centre.values):
            domain.judge_outside(recipe, got, evidence, found)
        elif domain.overflows(truth.centre.values, got.values):
            found.has_no_value = True
            if recipe.is_example:
                raise NotRun(f"the example's result overflows {dtype}")
        else:
            self._values(recipe, got, evidence, found)
            scale = self._scale("reverse", recipe, truth.centre.gradients)
            reverse = Reverse(recipe, got, evidence, self._standard, self._reference, found)
            reverse.judge(scale, by_differences=is_new and recipe.is_smooth)
            if "forward" in modes:
                self._tangents(draw, evidence, found, is_smooth=not recipe.edge)
        # Expanded rows are an edge that nobody meant to plant. And in half precision a sound
        # formula may lose at an edge what the plain one keeps.
        if recipe.layout == "expanded" or (recipe.edge and rule.is_half(fmt)):
            _excuse_rounding(found)
        return found

    def _truth(self, recipe: Recipe, draw: Draw, dtype: str, got: Step) -> tuple[ArrayTruth, bool]:
        """Recipes that differ in layout alone share theirs."""
        if self._latest and not self._sources.is_random:
            return self._latest[1], False
        truth = self._sources.truth(draw, dtype, got, recipe.is_smooth)
        self._latest = _numbers_of(recipe, dtype), truth
        return truth, True

    def _scale(self, mode: str, recipe: Recipe, arrays: Arrays) -> float:
        """An edge may leave next to nothing of what the example has."""
        own = max(map(largest, arrays.values()), default=0.0)
        if recipe.is_example:
            self._scales[mode] = own
        return max(own, self._scales.get(mode, 0.0))

    def _values(self, recipe: Recipe, got: Step, evidence: ArrayEvidence, found: Examined) -> None:
        scale = self._scale("value", recipe, evidence.truth.centre.values)
        for place, (name, array) in enumerate(got.values.items()):
            own = Comparer("value", name, array, result_at(place), evidence, self._standard, scale)
            found.add(own.flaw(is_value_finite=True))

    def _tangents(
        self, draw: Draw, evidence: ArrayEvidence, found: Examined, is_smooth: bool
    ) -> None:
        curved = {k: x for k, x in self._drawer.surfaces.items() if x == "symmetric"}
        tangents = tangents_for(self._subject, draw, {**curved, **self._drawer.declared})
        try:
            if not tangents:
                raise NotRun("forward mode needs an argument to differentiate by")
            if found.not_run.get("reverse") == NO_GRADIENT:
                raise NotRun(NO_GRADIENT)
            got = self._subject.tangents(draw, tangents)
        except Exception as error:
            why = str(error) if isinstance(error, NotRun) else describe(error)
            found.not_run["forward"] = f"no forward mode: {why}"
            return
        found.outcomes["forward"] = "pass"
        is_right = not is_fault(found.outcomes.get("reverse", "error"))
        for flaw in forward_flaws(got, tangents, evidence, self._standard, is_right, is_smooth):
            found.add(flaw)


def _numbers_of(recipe: Recipe, dtype: str) -> object:
    """What decides the truth."""
    return dtype, Recipe(shapes=recipe.shapes) if recipe.keeps_numbers else recipe


def _coarsest_in(truth: ArrayTruth, dtype: str) -> Format:
    inner = truth.replay.dtypes if isinstance(truth, Replayed) else ()
    return max((FORMATS[name] for name in (dtype, *inner)), key=lambda fmt: fmt.eps)


def _after_raising(recipe: Recipe, error: Exception) -> Examined:
    """It may refuse a shape, a layout or an index in any way, but a value only by validation."""
    if recipe.is_example:
        raise error
    if recipe.varied != "values" or is_validation(error) or isinstance(error, NotRun):
        return Examined(is_rejected=True)
    return _with_error(Examined(), f"it raises {describe(error)}")


def _with_error(found: Examined, message: str) -> Examined:
    for mode in ("value", "reverse"):
        found.add(Flaw(mode, "error", "forward", FlawKind.BEHAVIOUR, message, is_in_forward=True))
    return found


def _excuse_rounding(found: Examined) -> None:
    found.revise(
        replace(flaw, outcome="imprecise") if flaw.kind is FlawKind.ROUNDING else flaw
        for flaw in found.flaws
    )
