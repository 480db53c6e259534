"""Before a framework is blamed, the finding's own script must show the fault without us."""

import contextlib
import io
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gradharness.audit.auditor import executed
from gradharness.audit.scripts import Checked
from gradharness.realsize.findings import to_show
from gradharness.realsize.flaws import Flaw
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.subject import Draw
from gradharness.results.faults.baselines import lies_outside


def reviewed(checked: Checked, recipe: Recipe, draw: Draw, flaw: Flaw) -> Flaw:
    """Where plain differences show no slope, a NaN is a hazard and a number cannot be judged."""
    if flaw.outcome not in ("wrong", "nonfinite"):
        return flaw
    flaw.locate()
    script = checked.script(draw, to_show(recipe, flaw), with_setup=not checked.call.scope)
    if not script:
        return flaw
    try:
        is_shown = shows_a_fault(script, checked.call.scope)
    except Exception:  # as where the op has no float64, and so no baseline
        return flaw
    if is_shown:
        return replace(flaw, is_confirmed=True)
    if flaw.outcome == "nonfinite":
        return replace(flaw, outcome="hazard", expected=None)
    return replace(flaw, outcome="unspecified", message="plain differences do not bear it out")


def shows_a_fault(script: str, given: Mapping[str, Any]) -> bool:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        scope = executed(script, given)
    bounds = [x for x in scope["baseline"]() if math.isfinite(x)]
    got = float(printed.getvalue().split()[-1])
    # At the domain's end one side shows that a slope exists, but not which ones are allowed.
    return len(bounds) >= (2 if math.isfinite(got) else 1) and lies_outside(got, bounds)
