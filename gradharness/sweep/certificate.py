"""A finished sweep as a cell of the results file, and in words."""

import math
from collections.abc import Mapping
from dataclasses import replace

from gradharness.floats import FORMATS
from gradharness.results.model import Cell
from gradharness.results.numbers import to_params
from gradharness.sweep.patterns import count_nans, value_of
from gradharness.sweep.request import Sweep
from gradharness.sweep.tally import Tally
from gradharness.vocabulary import OUTCOMES, level_of

_METHOD = (
    "The truth comes from polynomials fitted to mpmath between the edges, or from the spec's "
    "formulas in float64, each with its error. mpmath judged the inputs whose outcome that error "
    "could change, and confirmed the witness and both ends of every finding."
)
_AUDITED = " mpmath then judged every input, and agreed."


def certified(cell: Cell, sweep: Sweep, tally: Tally, params: Mapping[str, float]) -> Cell:
    fmt, worst = FORMATS[cell.dtype], tally.worst
    lo, hi = sweep.ends(fmt)
    whole, measured = (lo, hi) == (-math.inf, math.inf), worst.ulps >= 0
    certificate = {
        "lo": repr(lo),
        "hi": repr(hi),
        "inputs": sum(tally.counts.values()),
        "nans": count_nans(fmt) if whole else 0,
        "whole": whole,
        "params": to_params(params),
        "by_mpmath": tally.by_mpmath,
        "audited": sweep.audit,
        "worst_ulp_at": repr(float(value_of(fmt, worst.pattern))) if measured else None,
        "max_ulp_at_most": repr(max(worst.ulps, worst.at_most)) if measured else None,
        "method": _METHOD + _AUDITED * sweep.audit,
    }
    return replace(
        cell,
        level=level_of(tally.counts),
        counts={word: tally.counts[word] for word in OUTCOMES if word in tally.counts},
        findings=tally.findings,
        max_ulp=repr(worst.ulps) if measured else None,
        sweep=certificate,
    )


def describe_certificate(cell: Cell) -> str:
    fmt, sweep = FORMATS[cell.dtype], cell.sweep or {}
    lo, hi = (fmt.short(float(sweep[end])) for end in ("lo", "hi"))
    scope = f"all but the {sweep['nans']:,} NaNs" if sweep["whole"] else f"from {lo} to {hi}"
    counts = ", ".join(f"{count:,} {word}" for word, count in cell.counts.items())
    lines = [f"{cell.key.id}: {sweep['inputs']:,} inputs, {scope}", f"  {counts}"]
    if cell.max_ulp is not None:
        where = fmt.short(float(sweep["worst_ulp_at"]))
        lines.append(f"  worst error {float(cell.max_ulp):,.8g} ULP, at {where}")
    return "\n".join(lines)
