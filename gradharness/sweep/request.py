"""What a sweep is asked to do, and the refusal of what it cannot."""

import math
from dataclasses import dataclass, replace

from gradharness.errors import UsageError
from gradharness.exact.spec.model import Spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS, Format
from gradharness.options import Options
from gradharness.run.selection import validate
from gradharness.run.target import split_target


@dataclass(frozen=True)
class Sweep:
    """With no ops in the options, every op that can be swept."""

    options: Options
    range: tuple[str, str] | None = None  # as typed
    function: str | None = None  # a user's `FILE.py:FUNC`
    audit: bool = False

    def ends(self, fmt: Format) -> tuple[float, float]:
        if self.range is None:
            return -math.inf, math.inf
        lo, hi = map(fmt.parse, self.range)
        if math.isnan(lo) or math.isnan(hi):
            raise UsageError("--range takes numbers, not nan")
        if fmt.rank(lo) > fmt.rank(hi):
            raise UsageError(
                f"--range {' '.join(self.range)}: the first number is above the second"
            )
        return lo, hi


def checked(sweep: Sweep) -> tuple[Sweep, dict[str, Spec]]:
    """The sweep with its defaults filled in, and its specs."""
    options = sweep.options
    specs = validate(options)
    if "float64" in options.dtypes:
        raise UsageError("float64 has too many values to sweep: use float16, bfloat16 or float32")
    if "scaled" in options.modes:
        raise UsageError("a sweep has no mode scaled: `gradharness run` samples it")
    for name, spec in list(specs.items()):
        if reason := _why_not(spec):
            if options.ops:
                raise UsageError(f"{name} cannot be swept: {reason}; `gradharness run` samples it")
            del specs[name]
    if sweep.function:
        split_target(sweep.function)
        if len(specs) > 1 or len(options.backends) > 1 or options.impls:
            raise UsageError("--function takes one op, at most one --backend, and no --impl")
    options = replace(
        options,
        ops=tuple(specs),
        dtypes=options.dtypes or ("float32",),
        modes=options.modes or ("reverse",),
        devices=options.devices or ("cpu",),
        examples=0,
    )
    for dtype in options.dtypes:
        sweep.ends(FORMATS[dtype])
    return replace(sweep, options=options), specs


def _why_not(spec: Spec) -> str | None:
    if len(spec.args) > 1:
        return f"it takes {len(spec.args)} arguments, and a sweep needs an op of one"
    if spec.args[0].axes:
        return "it takes a vector or a matrix, and a sweep needs an op of one number"
    if one_program(spec, {}).result.shape:
        return "its result is not one number"
    if spec.invariants or spec.either_sign:
        return "its spec states `invariants` or `either_sign`"
    return None
