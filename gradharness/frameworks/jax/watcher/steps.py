"""Watching JAX: each eager derivative, and each call of a program that takes one."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary, WeakSet

import jax
from jax._src import config, core, pjit, stages

from gradharness.diagnosis.attaching import after_import
from gradharness.diagnosis.session import Session
from gradharness.frameworks.jax.watcher.callbacks import CALLING_BACK
from gradharness.frameworks.jax.watcher.compiled import CompiledStep, TracedArguments
from gradharness.frameworks.jax.watcher.gradients import (
    WatchedDerivatives,
    callable_twice,
    is_within_a_derivative,
)
from gradharness.frameworks.jax.watcher.jitted import JittedFunction, key_of, statics_of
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
        stack.enter_context(WatchedDerivatives(session).watched())
        for each in patches:
            stack.enter_context(patch.object(*each))
        after_import(_FLAX, lambda _: callable_twice(sys.modules[_FLAX].GradFn))
        yield


class _Thread(threading.local):
    jit_info: Any = None
    in_loop: list[Use] | None = None  # what the programs of an eager loop do


class _Watcher:
    def __init__(self, session: Session) -> None:
        self._session, self._thread = session, _Thread()
        self._infer, self._execute = pjit._infer_params, pjit._run_python_pjit
        self._programs: dict[Any, JittedFunction] = {}  # the latest
        self._lowered: WeakKeyDictionary[Any, Callable[[Any], JittedFunction]] = WeakKeyDictionary()
        self._steps: WeakSet[CompiledStep] = WeakSet()
        self._loops: dict[Site, int] = {}

    def _is_outermost(self) -> bool:
        is_ours = self._session.is_paused or CALLING_BACK.value or not _WATCHED.value
        is_inner = is_within_a_derivative() or self._thread.in_loop is not None
        return not (is_ours or is_inner) and core.trace_state_clean()

    def infer_params(self, function: Any, jit_info: Any, args: Any, kwargs: Any) -> Any:
        """A program that is known is given to `run_compiled` in place of its parameters."""
        caller, given = sys._getframe(1).f_code.co_name, TracedArguments(args, kwargs)
        is_a_step = caller == "cache_miss" and self._programs and self._is_outermost()
        if is_a_step and (program := self._programs.get(key_of(jit_info, given))):
            return program, None
        result = self._infer(function, jit_info, args, kwargs)
        self._thread.jit_info = jit_info
        if caller == "jit_trace" and self._is_outermost():
            statics = statics_of(jit_info, given)
            make = partial(JittedFunction, self._session, function, jit_info, statics)
            self._lowered[result[0].params["jaxpr"]] = make
        return result

    def run_compiled(self, p: Any, flat: Any, function: Any, args: Any, kwargs: Any) -> Any:
        given, program = TracedArguments(args, kwargs), p
        if not isinstance(p, JittedFunction):
            closed, jit_info = p.params["jaxpr"], self._thread.jit_info
            use = use_of_derivatives(closed.jaxpr) if _WATCHED.value else Use.NONE
            if use is Use.NONE:
                return self._execute(p, flat, function, args, kwargs)
            if not self._is_outermost():
                if self._thread.in_loop is not None:
                    self._thread.in_loop.append(use)
                results = self._execute(p, flat, function, args, kwargs)
                return (*results[:5], None, *results[6:])
            program = JittedFunction(
                self._session, function, jit_info, statics_of(jit_info, given), closed
            )
            self._programs = dict([*self._programs.items()][1 - _MOST_PROGRAMS :])
            self._programs[key_of(jit_info, given)] = program
            self._steps.add(program.step)
        run = partial(program.twin, *args, **kwargs)
        results = self._take_step(program, program.without_statics(given), run, donates=False)
        # Without an executable, the next call comes by here too.
        return results, [], None, [], program.closed, None, None, []

    def _take_step(
        self, program: JittedFunction, own: TracedArguments, run: Callable[[], Any], donates: bool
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
            program, given = getattr(executable, _MARK, None), TracedArguments(args, kwargs)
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
                step.after(TracedArguments((), {}), results)
            return results

        return watched

    def finish(self, _: BaseException | None) -> None:
        for step in list(self._steps):
            step.finish()
