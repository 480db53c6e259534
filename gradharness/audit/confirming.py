"""Before a framework is blamed, the finding's own script must show the fault without us."""

import contextlib
import io
import math
from dataclasses import replace
from typing import Any

import numpy as np

from gradharness.audit.auditor import executed
from gradharness.audit.scripts import Checked
from gradharness.floats import FORMATS, Format
from gradharness.realsize.drawing import generator
from gradharness.realsize.findings import to_show
from gradharness.realsize.flaws import WRITE, Flaw
from gradharness.realsize.numbers import Array, is_floating, largest, signed
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.rule import LARGEST_SHARE, SPREADS, are_alike
from gradharness.realsize.subject import Draw
from gradharness.results.faults.baselines import lies_outside

_PAIRS = 3
_UNSETTLED = "plain differences do not bear it out"
Script = dict[str, Any]  # what one defines


def reviewed(checked: Checked, recipe: Recipe, draw: Draw, flaw: Flaw) -> Flaw:
    """Where no one answer is shown to be owed, a NaN is a hazard and a number is not judged."""
    found = _at_its_entry(checked, recipe, draw, flaw)
    if found.message != _UNSETTLED or not flaw.usual:
        return found
    # The worst entry may lie beside a pole, and must not excuse the others.
    index, got, expected = flaw.usual
    usual = replace(flaw, index=index, got=got, expected=expected)
    return _at_its_entry(checked, recipe, draw, usual)


def _at_its_entry(checked: Checked, recipe: Recipe, draw: Draw, flaw: Flaw) -> Flaw:
    if flaw.outcome not in ("wrong", "nonfinite"):
        return flaw
    if checked.route and flaw.array.startswith(WRITE):  # only a record knows if it is meant
        return replace(flaw, outcome="unspecified", message="the first order judges its writes")
    flaw.locate()
    text, arrays = checked.written(draw, to_show(recipe, flaw), not checked.call.scope)
    if not text:
        is_vague = flaw.got is not None and flaw.index is None  # as where differences met kinks
        return replace(flaw, outcome="unspecified") if is_vague else flaw
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            script = executed(text, {**checked.call.scope, **arrays})
        got = float(printed.getvalue().split()[-1])
        doubt = _doubt(script, got, FORMATS[checked.dtype])
        for name in arrays:  # which its functions would keep until the next collection
            del script[name]
    except Exception:  # as where the op has no float64, and so no baseline
        return flaw
    if not doubt:
        return replace(flaw, got=got, is_confirmed=not arrays)  # or nobody could run it again
    if flaw.outcome == "nonfinite":
        return replace(flaw, outcome="hazard", expected=None, message=doubt)
    return replace(flaw, outcome="unspecified", message=doubt)


def _doubt(script: Script, got: float, fmt: Format) -> str:
    bounds = [x for x in script["baseline"]() if math.isfinite(x)]
    # At the domain's end one side shows that a slope exists, but not which ones are allowed.
    if len(bounds) < (2 if math.isfinite(got) else 1) or not lies_outside(got, bounds):
        return _UNSETTLED
    if _is_reordered(script, fmt):
        return "its results come in another order or sign in float64"
    wide, size = script["answer"]("float64"), max(map(abs, bounds))
    error = min(abs(got - x) for x in bounds)
    if lies_outside(wide, bounds):  # so it is no matter of precision
        nearby = _answers_nearby(script, fmt)
        if _spread(nearby) > LARGEST_SHARE * size:  # then the differences are one answer of many
            nearby += bounds
        return "other answers are right at this kink" if SPREADS * _spread(nearby) > error else ""
    if error <= LARGEST_SHARE * max(size, 1):
        return "it is right in float64, and rounding explains it"
    spread = _spread([wide, *_answers_nearby(script, fmt)])
    is_unsteady = SPREADS * spread > (min(error, size) if math.isfinite(error) else size) > 0
    return "the point is ill-conditioned" if is_unsteady else ""


def _spread(answers: list[float]) -> float:
    finite = [x for x in answers if math.isfinite(x)]
    return float(np.ptp(finite)) if finite else 0.0


def _answers_nearby(script: Script, fmt: Format) -> list[float]:
    """In float64, with each entry moved by the rounding of its array's largest."""
    arrays, answers = script["ARRAYS"], []
    for pair in range(_PAIRS):
        random = generator(0, "spread", pair)
        noise = [
            4 * fmt.eps * (largest(x) or 1) * signed(random, x) if is_floating(x) else None
            for x in arrays
        ]
        for sign in (1, -1):
            pairs = zip(arrays, noise, strict=True)
            script["ARRAYS"] = [x if d is None else np.asarray(x + sign * d) for x, d in pairs]
            with contextlib.suppress(Exception):
                answers.append(script["answer"]("float64"))
    script["ARRAYS"] = arrays
    return answers


def _is_reordered(script: Script, fmt: Format) -> bool:
    """As eigenvalues may be, and then no entry can be held against its namesake."""
    own, wide = (
        script["values"](script["plain"], script["ARRAYS"], x) for x in (fmt.name, "float64")
    )

    def is_alike(first: Array, second: Array, share: float) -> bool:
        return are_alike({"": first}, {"": second}, share)

    return any(
        not is_alike(x, y, LARGEST_SHARE)
        and is_alike(np.sort(np.abs(x), None), np.sort(np.abs(y), None), LARGEST_SHARE / 10)
        for x, y in zip(own, wide, strict=True)
    )
