"""A jitted function that takes a derivative, apart from its static and donated arguments."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import pjit

from gradharness.diagnosis.session import Session
from gradharness.frameworks.jax.watcher.compiled import (
    CompiledStep,
    TracedArguments,
    parameter_names,
)
from gradharness.frameworks.jax.watcher.programs import Use, use_of_derivatives

Statics = tuple[dict[int, Any], dict[str, Any]]  # by their places, and by their keywords


@jax.jit
def _copied(tree: Any) -> Any:
    return jax.tree.map(jnp.copy, tree)


class JittedFunction:
    """Under one choice of its static arguments."""

    def __init__(
        self, session: Session, function: Any, jit_info: Any, statics: Statics, closed: Any
    ) -> None:
        self.function, self.jit_info, self.closed = function, jit_info, closed
        places, words = statics
        self._static_places, self._static_words = places, words
        self._donated = [k - sum(j < k for j in places) for k in jit_info.donate_argnums]

        def whole(args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
            rest = iter(args)
            merged = (
                places[k] if k in places else next(rest) for k in range(len(args) + len(places))
            )
            return tuple(merged), kwargs | words

        def of_arrays(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = whole(args, kwargs)
            return function(*args, **kwargs)

        def program_of(arguments: TracedArguments) -> Any:
            return pjit._infer_params(function, jit_info, *whole(*arguments))[0].params["jaxpr"]

        use = use_of_derivatives(closed.jaxpr)
        use = Use.PASSED_ON if closed.jaxpr.effects else use  # none may happen twice in a sound run
        names = [x for k, x in enumerate(parameter_names(function)) if k not in places]
        self.step = CompiledStep(session, of_arrays, use, names, program_of)

    @cached_property
    def twin(self) -> Any:
        """The same function, whose fast path stays open. It uses up no argument."""
        keeping = self.jit_info._replace(donate_argnums=(), donate_argnames=())
        return pjit._cpp_pjit(self.function, keeping)

    def without_statics(self, given: TracedArguments) -> TracedArguments:
        if not (self._static_places or self._static_words):
            return given
        args = (x for k, x in enumerate(given.args) if k not in self._static_places)
        return TracedArguments(
            tuple(args), {k: x for k, x in given.kwargs.items() if k not in self._static_words}
        )

    def kept(self, given: TracedArguments) -> TracedArguments:
        """With copies of the arrays that an executable will use up."""
        places = {k: given.args[k] for k in self._donated if k < len(given.args)}
        words = {k: given.kwargs[k] for k in self.jit_info.donate_argnames if k in given.kwargs}
        if not (places or words):
            return given
        places, words = _copied((places, words))
        return TracedArguments(
            tuple(places.get(*x) for x in enumerate(given.args)), given.kwargs | words
        )


def statics_of(jit_info: Any, given: TracedArguments) -> Statics:
    count = len(given.args)
    places = {k % count: given.args[k] for k in jit_info.static_argnums if -count <= k < count}
    return places, {k: given.kwargs[k] for k in jit_info.static_argnames if k in given.kwargs}


def key_of(jit_info: Any, given: TracedArguments) -> Any:
    if not (jit_info.static_argnums or jit_info.static_argnames):
        return id(jit_info)
    return id(jit_info), *(tuple(x.items()) for x in statics_of(jit_info, given))
