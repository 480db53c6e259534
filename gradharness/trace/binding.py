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
from gradharness.expr.library import Array
from gradharness.floats import Floats
from gradharness.safe._hooks import reaching_into
from gradharness.trace.assertions import Answers, past_assertions
from gradharness.trace.example import Example, is_array, to_numpy
from gradharness.trace.explore import Tracer
from gradharness.trace.path import Path
from gradharness.trace.places import CALLER
from gradharness.trace.probes import prove_tracer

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
    with reaching_into(backend):
        framework = import_module(f"gradharness.trace.{backend}.tracer")
    if backend == "warp":
        return _bind_in_kernel(user, own, example, framework)
    prove_tracer(backend)
    held = [_converted(value, framework.native, backend) for value in example.held]
    names = ", ".join(f"_{k}" for k in range(len(example.args.spaces)))
    definition = framework.BINDING.format(names=names, first="_0", call=f"checked({example.call})")
    scope = {"checked": own.function, "held": held}
    exec(compile(definition, CALLER, "exec"), scope)
    bound: Any = scope["bound"]

    answers: Answers = {}

    def call(*args: Any) -> Any:
        with framework.calling():
            return past_assertions(partial(bound, *args), answers, framework.TRUTHS)

    def tracer(path: Path, args: list[Array], numbers: list[Floats]) -> list[Array]:
        path.answers = answers
        with framework.calling():
            return list(framework.run(bound, path, args, numbers))

    return Binding(UserFunction(call, None, one_sample=True), tracer, held, definition)


def _converted(value: Any, native: Callable[[Any], Any], backend: str) -> Any:
    """Labels and masks go to a function of another framework too."""
    is_own = type(value).__module__.startswith(backend)
    return native(to_numpy(value)) if is_array(value) and not is_own else value


def _bind_in_kernel(
    user: Implementation, own: UserFunction, example: Example, framework: Any
) -> Binding:
    """A kernel passes on the defaults of the parameters after the arrays."""
    count, parameters = len(example.args.spaces), own.parameters
    if not example.leads_with_arrays or not all(isinstance(x, int | float) for x in example.held):
        raise UsageError("on Warp, like holds floating arrays, then perhaps Python numbers")
    if parameters is None:
        names = [f"x{k}" for k in range(count + len(example.held))]
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    held = dict(enumerate(example.held, count))
    filled = [p.replace(default=held[k]) if k in held else p for k, p in enumerate(parameters)]
    function = replace(own, parameters=filled)
    launch = framework.Launch(replace(user, function=function), list(example.args.spaces))
    return Binding(function, partial(framework.run, own.function, example.held, launch), [])
