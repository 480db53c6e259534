"""What a sweep is asked to do, and the refusal of what it cannot."""

import math
from dataclasses import dataclass, replace

from gradharness.errors import UsageError
from gradharness.floats import FORMATS, Format
from gradharness.run.request import Request
from gradharness.run.selection import validate
from gradharness.run.target import split_target
from gradharness.spec.model import Spec
from gradharness.spec.variants import one_problem


@dataclass(frozen=True)
class Sweep:
    """With no ops in the request, every op that can be swept."""

    request: Request
    range: tuple[str, str] | None = None  # as typed
    function: str | None = None  # a user's `FILE.py:FUNC`
    scheduler: str | None = None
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
    request = sweep.request
    specs = validate(request)
    if "float64" in request.dtypes:
        raise UsageError("float64 has too many values to sweep: use float16, bfloat16 or float32")
    for name, spec in list(specs.items()):
        if reason := _why_not(spec):
            if request.ops:
                raise UsageError(f"{name} cannot be swept: {reason}; `gradharness run` samples it")
            del specs[name]
    if sweep.function:
        split_target(sweep.function)
        if len(specs) > 1 or len(request.backends) > 1 or request.impls:
            raise UsageError("--function takes one op, at most one --backend, and no --impl")
    if sweep.scheduler is not None and request.jobs is not None:
        raise UsageError("--jobs counts local workers, so it does not go with --scheduler")
    request = replace(
        request,
        ops=tuple(specs),
        dtypes=request.dtypes or ("float32",),
        modes=request.modes or ("reverse",),
        devices=request.devices or ("cpu",),
    )
    for dtype in request.dtypes:
        sweep.ends(FORMATS[dtype])
    return replace(sweep, request=request), specs


def _why_not(spec: Spec) -> str | None:
    if len(spec.args) > 1:
        return f"it takes {len(spec.args)} arguments, and a sweep needs an op of one"
    if spec.args[0].is_vector:
        return "it takes a vector, and a sweep needs an op of one number"
    if one_problem(spec, {}).result_shape:
        return "its result is not one number"
    if spec.invariants or spec.either_sign:
        return "its spec states `invariants` or `either_sign`"
    return None
