"""Each way to a derivative: `vjp`, `linearize` and `jvp`, which all the others are built on.

An eager one is a step. One that is traced is screened with its program, in `compiled`.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import jax
from jax._src import api, core
from jax._src.interpreters import ad

from gradharness.diagnosis.failure import Failure
from gradharness.diagnosis.growth import LOSS, WEIGHTS
from gradharness.diagnosis.session import Session
from gradharness.diagnosis.variables import variable_names
from gradharness.frameworks.jax.recorder.trace import record_of
from gradharness.frameworks.jax.watcher import callbacks, gauge
from gradharness.frameworks.jax.watcher.callbacks import CALLING_BACK
from gradharness.frameworks.jax.watcher.explaining import diagnosis_of
from gradharness.record.allowance import Exhausted
from gradharness.record.model import Record
from gradharness.record.sites import Site, here


class _Thread(threading.local):
    depth = 0  # of derivatives, of which only the outermost is a step


_thread = _Thread()


def is_within_a_derivative() -> bool:
    return bool(_thread.depth)


def _deeper(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    _thread.depth += 1
    try:
        return function(*args, **kwargs)
    finally:
        _thread.depth -= 1


@dataclass
class _Differentiated:
    function: Callable[..., Any]
    primals: Any
    has_aux: bool
    values: Any

    def __call__(self, *args: Any) -> Any:
        result = _deeper(self.function, *args)
        return result[0] if self.has_aux else result


class WatchedDerivatives:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._linearized: WeakKeyDictionary[Any, _Differentiated] = WeakKeyDictionary()
        self._steps: Counter[Site] = Counter()
        self._had_finite_weights = True

    def _is_looking(self) -> bool:
        return not _thread.depth and (CALLING_BACK.value or not self._session.is_paused)

    @contextmanager
    def watched(self) -> Iterator[None]:
        linearize, jvp = ad.linearize, api._jvp
        pull, push = api.VJP.__call__, api._lift_linearized

        def noted_linearize(function: Any, primals: Any, *args: Any, **options: Any) -> Any:
            result = _deeper(linearize, function, primals, *args, **options)
            if self._is_looking() and sys._getframe(1).f_code.co_name in ("vjp", "linearize"):
                own = function, primals.unflatten(), options.get("has_aux", False), list(result[0])
                self._linearized[result[2]] = _Differentiated(*own)
            return result

        def screened_jvp(function: Any, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
            result = _deeper(jvp, function, primals, tangents, has_aux=has_aux)
            self._screen(_Differentiated(function, tuple(primals), has_aux, result[0]), result[1])
            return result

        def screening(linear: Callable[..., Any], program_of: Callable[[Any], Any]) -> Any:
            @wraps(linear)
            def screened(first: Any, *args: Any) -> Any:
                result = _deeper(linear, first, *args)
                self._screen(self._linearized.get(program_of(first)), result)
                return result

            return screened

        with ExitStack() as stack:
            for each in (
                (ad, "linearize", noted_linearize),
                (api, "_jvp", screened_jvp),
                (api.VJP, "__call__", screening(pull, lambda vjp: vjp.jaxpr)),
                (api, "_lift_linearized", screening(push, lambda jaxpr: jaxpr)),
            ):
                stack.enter_context(patch.object(*each))
            yield

    def _screen(self, own: _Differentiated | None, derivatives: Any) -> None:
        if own is None or not self._is_looking():
            return
        losses = [x for x in gauge.floating_leaves(own.values) if not jax.numpy.ndim(x)]
        results = [*losses, *gauge.floating_leaves(derivatives)]
        if CALLING_BACK.value:
            callbacks.call_back(jax.make_jaxpr(own)(*own.primals), own.primals, results)
            return
        weights = [*map(gauge.unbatched, gauge.floating_leaves(own.primals))]
        arrays = [*map(gauge.unbatched, results), *weights]
        if gauge.is_traced(arrays) or core.unsafe_am_i_under_a_jit():
            return
        with self._session.sheltered():
            with core.eval_context():
                sizes, bad = gauge.measure(arrays)
            history = {WEIGHTS: max(sizes[len(results) :], default=0)}
            history |= {LOSS: sizes[0]} if losses else {}
            self._steps[site := here()] += 1
            had_finite_weights = self._had_finite_weights
            self._had_finite_weights = not bad or bad[-1] < len(results)
            if had_finite_weights and not self._had_finite_weights:
                self._session.spoiled(None)  # if the last step failed
            if not bad or bad[0] >= len(results):
                self._session.sound(history)
                return
            failure = None if self._session.is_settled else self._failure(own, results, site)
            self._session.failed(failure, history)

    def _failure(self, own: _Differentiated, results: list[Any], site: Site) -> Failure:
        """The function is traced now, since what it closes over will change."""
        names = callbacks.weight_names(own.primals)
        arrays = {}
        make_record: Any
        try:
            with self._session.paused():
                with callbacks.tracing_again():
                    closed = jax.make_jaxpr(own)(*own.primals)
                leaves, known = jax.tree.leaves(own.primals), variable_names(_is_array)
                arrays = {known[id(x)]: x for x in closed.consts if id(x) in known}
                make_record = partial(
                    callbacks.record_of_program, closed.jaxpr, closed.consts, leaves, names
                )
                if gauge.is_traced((leaves, closed.consts)):  # the callback finds the sample
                    with callbacks.listening() as gradients:
                        callbacks.call_back(closed, own.primals, results)
                    make_record = gradients.make_record
        except Exception:  # it branches on its numbers
            make_record = self._recorded_now(own, names)
        explain = partial(diagnosis_of, self._session, site, [make_record], arrays)
        return Failure(explain, step=self._steps[site] - 1)

    def _recorded_now(self, own: _Differentiated, names: list[str]) -> Callable[[], Record]:
        try:
            with self._session.diagnosing(), core.eval_context():
                record = record_of(own, own.primals, names)
        except (Exception, Exhausted) as error:
            return partial(_raise, error)
        return lambda: record


def _is_array(thing: Any) -> bool:
    return hasattr(type(thing), "__array__")


def _raise(error: BaseException) -> Record:
    raise error


@contextmanager
def callable_twice(gradient_function: Any) -> Iterator[None]:
    """For flax's `GradFn`, which uses up a queue in its one call. A diagnosis makes another."""
    call = gradient_function.__call__

    def __call__(self: Any, *args: Any) -> Any:
        queue = getattr(self, "nondiff_states", [])
        before = list(queue)
        try:
            return call(self, *args)
        finally:
            queue.clear()
            queue.extend(before)

    with patch.object(gradient_function, "__call__", __call__):
        yield
