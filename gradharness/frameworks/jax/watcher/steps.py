"""Watching JAX: finding each call of a program that takes a derivative, and each eager derivative."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial, wraps
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary, WeakSet

import jax
import jax.numpy as jnp
from jax._src import config, core, pjit, stages

from gradharness.diagnosis.attaching import after_import
from gradharness.diagnosis.session import Session
from gradharness.frameworks.jax.watcher.callbacks import CALLING_BACK
from gradharness.frameworks.jax.watcher.compiled import Arguments, CompiledStep, parameter_names
from gradharness.frameworks.jax.watcher.gradients import (
    Derivatives,
    callable_twice,
    is_within_a_derivative,
)
from gradharness.frameworks.jax.watcher.probes import prove_watcher
from gradharness.frameworks.jax.watcher.programs import Use, use_of_derivatives
from gradharness.record.sites import Site, here

# With this set, a function that has run leaves the fast path of C++, but is not traced again.
_WATCHED = config.config_ext.Config("gradharness_watch", False, include_in_jit_key=True)
_FLAX = "flax.nnx.transforms.autodiff"
_MOST_PROGRAMS = 16
_MARK = "_gradharness_program"


@contextmanager
def watching(session: Session) -> Iterator[None]:
    with core.eval_context():
        prove_watcher()
    watcher = _Watcher(session)
    patches = [
        (pjit, "_infer_params", watcher.infer_params),
        (pjit, "_run_python_pjit", watcher.run_compiled),
        (stages.Traced, "lower", watcher.marking(stages.Traced.lower)),
        (stages.Lowered, "compile", watcher.marking(stages.Lowered.compile)),
        (stages.Compiled, "__call__", watcher.ahead_of_time(stages.Compiled.__call__)),
    ]
    for name in ("scan", "fori_loop", "while_loop", "map"):
        patches.append((jax.lax, name, watcher.loop(getattr(jax.lax, name))))
    session.at_end.append(watcher.finish)
    with ExitStack() as stack:
        stack.callback(_WATCHED.set_global, False)
        _WATCHED.set_global(True)
        stack.enter_context(Derivatives(session).watched())
        for each in patches:
            stack.enter_context(patch.object(*each))
        after_import(_FLAX, lambda _: callable_twice(sys.modules[_FLAX].GradFn))
        yield


@jax.jit
def _copied(tree: Any) -> Any:
    return jax.tree.map(jnp.copy, tree)


class _Program:
    """A jitted function that takes a derivative, under one choice of its static arguments."""

    def __init__(
        self, session: Session, function: Any, jit_info: Any, given: Arguments, closed: Any
    ) -> None:
        self.function, self.jit_info, self.closed = function, jit_info, closed
        places, words = _statics(jit_info, given)
        self._static_places, self._static_words = places, words
        own = [k for k in range(len(given.args) + 64) if k not in places]
        self._donated = [own.index(k) for k in jit_info.donate_argnums if k in own]

        def whole(args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
            rest = iter(args)
            merged = (
                places[k] if k in places else next(rest) for k in range(len(args) + len(places))
            )
            return tuple(merged), kwargs | words

        def of_arrays(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = whole(args, kwargs)
            return function(*args, **kwargs)

        def program_of(arguments: Arguments) -> Any:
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

    def without_statics(self, given: Arguments) -> Arguments:
        if not (self._static_places or self._static_words):
            return given
        args = (x for k, x in enumerate(given.args) if k not in self._static_places)
        return Arguments(
            tuple(args), {k: x for k, x in given.kwargs.items() if k not in self._static_words}
        )

    def kept(self, given: Arguments) -> Arguments:
        """With copies of the arrays that an executable will use up."""
        places = {k: given.args[k] for k in self._donated if k < len(given.args)}
        words = {k: given.kwargs[k] for k in self.jit_info.donate_argnames if k in given.kwargs}
        if not (places or words):
            return given
        places, words = _copied((places, words))
        return Arguments(tuple(places.get(*x) for x in enumerate(given.args)), given.kwargs | words)


def _statics(jit_info: Any, given: Arguments) -> tuple[dict[int, Any], dict[str, Any]]:
    count = len(given.args)
    places = {k % count: given.args[k] for k in jit_info.static_argnums if -count <= k < count}
    return places, {k: given.kwargs[k] for k in jit_info.static_argnames if k in given.kwargs}


def _key(jit_info: Any, given: Arguments) -> Any:
    if not (jit_info.static_argnums or jit_info.static_argnames):
        return id(jit_info)
    return id(jit_info), *(tuple(x.items()) for x in _statics(jit_info, given))


class _Thread(threading.local):
    jit_info: Any = None
    in_loop: list[Use] | None = None  # what the programs of an eager loop do


class _Watcher:
    def __init__(self, session: Session) -> None:
        self._session, self._thread = session, _Thread()
        self._infer, self._execute = pjit._infer_params, pjit._run_python_pjit
        self._programs: dict[Any, _Program] = {}  # the latest
        self._lowered: WeakKeyDictionary[Any, Callable[[Any], _Program]] = WeakKeyDictionary()
        self._steps: WeakSet[CompiledStep] = WeakSet()
        self._loops: dict[Site, int] = {}

    def _is_outermost(self) -> bool:
        is_ours = self._session.is_paused or CALLING_BACK.value or not _WATCHED.value
        is_inner = is_within_a_derivative() or self._thread.in_loop is not None
        return not (is_ours or is_inner) and core.trace_state_clean()

    def infer_params(self, function: Any, jit_info: Any, args: Any, kwargs: Any) -> Any:
        """A program that is known is given to `run_compiled` in place of its parameters."""
        caller, given = sys._getframe(1).f_code.co_name, Arguments(args, kwargs)
        if caller == "cache_miss" and self._programs and self._is_outermost():
            if program := self._programs.get(_key(jit_info, given)):
                return program, None
        result = self._infer(function, jit_info, args, kwargs)
        self._thread.jit_info = jit_info
        if caller == "jit_trace" and self._is_outermost():
            shapes = Arguments(
                tuple(x if k in _statics(jit_info, given)[0] else None for k, x in enumerate(args)),
                _statics(jit_info, given)[1],
            )
            make = partial(_Program, self._session, function, jit_info, shapes)
            self._lowered[result[0].params["jaxpr"]] = make
        return result

    def run_compiled(self, p: Any, flat: Any, function: Any, args: Any, kwargs: Any) -> Any:
        given, program = Arguments(args, kwargs), p
        if not isinstance(p, _Program):
            closed, jit_info = p.params["jaxpr"], self._thread.jit_info
            use = use_of_derivatives(closed.jaxpr) if _WATCHED.value else Use.NONE
            if use is Use.NONE:
                return self._execute(p, flat, function, args, kwargs)
            if not self._is_outermost():
                if self._thread.in_loop is not None:
                    self._thread.in_loop.append(use)
                results = self._execute(p, flat, function, args, kwargs)
                return (*results[:5], None, *results[6:])
            program = _Program(self._session, function, jit_info, given, closed)
            self._programs = dict([*self._programs.items()][1 - _MOST_PROGRAMS :])
            self._programs[_key(jit_info, given)] = program
            self._steps.add(program.step)
        run = partial(program.twin, *args, **kwargs)
        results = self._take_step(program, program.without_statics(given), run, donates=False)
        # Without an executable, the next call comes by here too.
        return results, [], None, [], program.closed, None, None, []

    def _take_step(
        self, program: _Program, own: Arguments, run: Callable[[], Any], donates: bool
    ) -> Any:
        before = _WATCHED.swap_local(False)
        try:
            program.step.before(own)
            kept = program.kept(own) if donates else own
            results = run()
            program.step.after(kept, results)
            return results
        finally:
            _WATCHED.set_local(before)

    def marking(self, next_stage: Callable[..., Any]) -> Callable[..., Any]:
        """An executable that is made ahead of time learns of its function through each stage."""

        @wraps(next_stage)
        def marked(stage: Any, *args: Any, **kwargs: Any) -> Any:
            result = next_stage(stage, *args, **kwargs)
            with self._session.sheltered():
                program = getattr(stage, _MARK, None)
                closed = stage._params["jaxpr"] if isinstance(stage, stages.Traced) else None
                if (
                    closed
                    and closed in self._lowered
                    and use_of_derivatives(closed.jaxpr) is not Use.NONE
                ):
                    self._steps.add((program := self._lowered[closed](closed)).step)
                setattr(result, _MARK, program)
            return result

        return marked

    def ahead_of_time(self, call: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(call)
        def __call__(executable: Any, *args: Any, **kwargs: Any) -> Any:
            program, given = getattr(executable, _MARK, None), Arguments(args, kwargs)
            if program is None or not self._is_outermost():
                return call(executable, *args, **kwargs)
            return self._take_step(
                program, given, partial(call, executable, *args, **kwargs), donates=True
            )

        return __call__

    def loop(self, run_loop: Callable[..., Any]) -> Callable[..., Any]:
        """Outside `jit`, only here is the Python code of a loop's body at hand."""

        @wraps(run_loop)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if not self._is_outermost():
                return run_loop(*args, **kwargs)
            uses: list[Use] = []
            self._thread.in_loop = uses
            try:
                results = run_loop(*args, **kwargs)
            finally:
                self._thread.in_loop = None
            if uses:
                step = CompiledStep(self._session, partial(run_loop, *args, **kwargs), uses[-1])
                step.calls = self._loops.get(site := here(), 0)
                self._loops[site] = step.calls + 1
                step.after(Arguments((), {}), results)
            return results

        return watched

    def finish(self, _: BaseException | None) -> None:
        for step in list(self._steps):
            step.finish()
