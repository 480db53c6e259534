"""What a compiled program does with gradients, as far as its jaxpr shows."""

from collections.abc import Iterator
from enum import Enum, auto
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from jax._src.core import jaxprs_in_params


class Gradients(Enum):
    NONE = auto()
    PASSED_ON = auto()  # so a bad one shows in the program's results
    TESTED = auto()  # as by `optax.zero_nans`, so a bad one may leave no sign


_known: WeakKeyDictionary[Any, Gradients] = WeakKeyDictionary()


def is_of_a_gradient(frame: FrameType) -> bool:
    """For the caller of `vjp`, which may also be a user or a Jacobian."""
    return frame.f_code.co_name == "value_and_grad_f"


def gradients_in(jaxpr: Any) -> Gradients:
    if jaxpr not in _known:
        found = Gradients.NONE
        for equation, is_differentiated in _equations(jaxpr, False):
            if "transpose" in str(equation.source_info.name_stack):
                found = Gradients.PASSED_ON
            elif (
                found is Gradients.PASSED_ON and not is_differentiated and _tests_for_nan(equation)
            ):
                found = Gradients.TESTED
        _known[jaxpr] = found
    return _known[jaxpr]


def _equations(jaxpr: Any, is_inside: bool) -> Iterator[tuple[Any, bool]]:
    for equation in jaxpr.eqns:
        is_differentiated = is_inside or "jvp" in str(equation.source_info.name_stack)
        yield equation, is_differentiated
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner, is_differentiated)


def _tests_for_nan(equation: Any) -> bool:
    name, inputs = equation.primitive.name, equation.invars
    return bool(name == "is_finite" or (name == "ne" and inputs[0] is inputs[1]))
