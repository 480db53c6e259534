"""The programs that one spec stands for: its parameter sets times its lengths."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from gradharness.errors import UsageError, unknown
from gradharness.exact.program.model import Program
from gradharness.exact.spec.lowering import make_program
from gradharness.exact.spec.model import USUAL_LENGTH, Spec


@lru_cache(maxsize=64)
def _program(spec: Spec, params: tuple[tuple[str, float], ...], length: int | None) -> Program:
    return make_program(spec, dict(params), length)


def check_params(spec: Spec, chosen: Mapping[str, float]) -> None:
    for name, value in chosen.items():
        if not spec.params[0]:
            raise UsageError(f"unknown parameter {name!r}: {spec.name} has no parameters")
        if name not in spec.params[0]:
            raise UsageError(f"{spec.name}: {unknown('parameter', name, spec.params[0])}")
        if math.isnan(value):
            raise UsageError(f"parameter {name} must be a number, not nan")


def programs(
    spec: Spec, chosen: Mapping[str, float] | None = None, lengths: Sequence[int] | None = None
) -> list[Program]:
    """With chosen parameters in place of the spec's, and perhaps at other lengths."""
    check_params(spec, chosen := chosen or {})
    sets = [{name: float(chosen.get(name, own[name])) for name in own} for own in spec.params]
    any_length = spec.lengths != (None,)
    return [
        _program(spec, params, length)
        for params in dict.fromkeys(tuple(params.items()) for params in sets)
        for length in (lengths if lengths and any_length else spec.lengths)
    ]


def one_program(spec: Spec, chosen: Mapping[str, float], length: int | None = None) -> Program:
    """The default parameter set; of the lengths, 3 if the spec lists it."""
    if length is None and USUAL_LENGTH in spec.lengths:
        length = USUAL_LENGTH
    return programs(spec, chosen, None if length is None else [length])[0]
