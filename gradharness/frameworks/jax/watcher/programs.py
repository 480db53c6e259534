"""What a compiled program does with derivatives, as far as its jaxpr shows."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from jax._src.core import jaxprs_in_params
from jax._src.source_info_util import Transform


class Use(Enum):
    NONE = auto()
    PASSED_ON = auto()  # so a bad one shows in the program's results
    TESTED = auto()  # as by `optax.zero_nans`, so a bad one may leave no sign
    SEARCHED = auto()  # and tested in a loop of its own length, as by a sampler or a line search


class _Equation(NamedTuple):
    equation: Any
    is_differentiated: bool
    is_in_a_while_loop: bool


_known: WeakKeyDictionary[Any, Use] = WeakKeyDictionary()


def use_of_derivatives(jaxpr: Any) -> Use:
    if jaxpr not in _known:
        found, is_searched = Use.NONE, False
        for equation, is_differentiated, is_in_a_while_loop in _equations(jaxpr, False, False):
            if is_differentiated:
                found = Use.PASSED_ON if found is Use.NONE else found
                is_searched |= is_in_a_while_loop
            elif found is not Use.NONE and _tests_for_nan(equation):
                found = Use.TESTED
        _known[jaxpr] = Use.SEARCHED if found is Use.TESTED and is_searched else found
    return _known[jaxpr]


def _equations(jaxpr: Any, is_inside: bool, is_looping: bool) -> Iterator[_Equation]:
    for equation in jaxpr.eqns:
        transforms = (x.name for x in equation.source_info.name_stack.stack if type(x) is Transform)
        is_differentiated = is_inside or any(x in ("jvp", "transpose") for x in transforms)
        yield _Equation(equation, is_differentiated, is_looping)
        is_loop = is_looping or (equation.primitive.name == "while" and not is_differentiated)
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner, is_differentiated, is_loop)


def _tests_for_nan(equation: Any) -> bool:
    name, inputs = equation.primitive.name, equation.invars
    return bool(name == "is_finite" or (name == "ne" and inputs[0] is inputs[1]))
