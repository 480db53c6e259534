"""A user's function with its held arguments put in, ready to be traced and to be run."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

from gradharness.backends.base import Implementation
from gradharness.backends.users import UserFunction
from gradharness.errors import UsageError
from gradharness.trace.example import Example, is_array, to_numpy
from gradharness.trace.explore import Tracer
from gradharness.trace.places import CALLER

TRACED_BACKENDS = ("torch", "jax", "warp")


@dataclass(frozen=True)
class Binding:
    function: UserFunction  # of the varied arrays alone
    tracer: Tracer | None  # None for a third party's backend
    held: list[Any]
    definition: str = ""  # of `bound`, from `checked` and `held`


def bind(backend: str, user: Implementation, example: Example) -> Binding:
    own = user.function
    if backend not in TRACED_BACKENDS or not isinstance(own, UserFunction):
        if example.held:
            raise UsageError(f"on {backend}, like may hold floating arrays only")
        return Binding(own, None, [])  # type: ignore[arg-type]
    framework = import_module(f"gradharness.trace.{backend}.tracer")
    if backend == "warp":
        return _bind_in_kernel(own, example, framework.run)
    held = [_converted(value, framework.native, backend) for value in example.held]
    names = ", ".join(f"_{k}" for k in range(len(example.args.spaces)))
    definition = framework.BINDING.format(names=names, first="_0", call=f"checked({example.call})")
    scope = {"checked": own.function, "held": held}
    exec(compile(definition, CALLER, "exec"), scope)
    function = UserFunction(scope["bound"], None, one_sample=True)  # type: ignore[arg-type]
    return Binding(function, partial(framework.run, scope["bound"]), held, definition)


def _converted(value: Any, native: Callable[[Any], Any], backend: str) -> Any:
    """Labels and masks go to a function of another framework too."""
    is_own = type(value).__module__.startswith(backend)
    return native(to_numpy(value)) if is_array(value) and not is_own else value


def _bind_in_kernel(own: UserFunction, example: Example, run: Callable[..., Any]) -> Binding:
    """A kernel passes on the defaults of the parameters after the arrays."""
    count, parameters = len(example.args.spaces), own.parameters
    if not example.leads_with_arrays or not all(isinstance(x, int | float) for x in example.held):
        raise UsageError("on Warp, like holds floating arrays, then perhaps Python numbers")
    if parameters is None:
        names = [f"x{k}" for k in range(count + len(example.held))]
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    held = dict(enumerate(example.held, count))
    filled = [p.replace(default=held[k]) if k in held else p for k, p in enumerate(parameters)]
    return Binding(replace(own, parameters=filled), partial(run, own.function, example.held), [])
