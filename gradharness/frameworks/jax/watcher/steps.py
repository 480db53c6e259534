"""Watching JAX.

A compiled step runs untouched, so that its bits stay the same, and only its results are screened.
If they are not finite, it is traced and run again, with each gradient in it calling back to us.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import api, config, core, pjit
from jax._src.interpreters.batching import BatchTracer

from gradharness.diagnosis.session import Session
from gradharness.frameworks.jax.recorder.kernels import are_finite
from gradharness.frameworks.jax.recorder.trace import record_of
from gradharness.frameworks.jax.watcher.probes import prove_watcher
from gradharness.frameworks.jax.watcher.programs import Gradients, gradients_in, is_of_a_gradient
from gradharness.record.model import Record
from gradharness.record.sites import Site, here

# With this set, a function that has run leaves the fast path of C++, but is not traced again.
_WATCHED = config.config_ext.Config("gradharness_watch", False, include_in_jit_key=True)
_CALLING_BACK = jax.make_user_context(False)


@dataclass
class _Run:
    """The gradients of one call, up to the first that is not finite."""

    count: int = 0
    index: int = 0
    is_bad: bool = False
    make_record: Callable[[], Record] | None = None  # of that one, or else of the last


_run = _Run()  # a program that calls back outlives its watch, in JAX's cache


def _called_back(closed: Any, is_finite: Any, consts: Any, args: Any) -> None:
    if not _run.is_bad:
        _run.index, _run.is_bad = _run.count, not is_finite
        _run.make_record = partial(_record_of_jaxpr, closed, consts, args)
    _run.count += 1


def _is_key(thing: Any) -> bool:
    return bool(jnp.issubdtype(getattr(thing, "dtype", float), jax.dtypes.prng_key))


def _record_of_jaxpr(jaxpr: Any, consts: Any, args: Any) -> Record:
    pairs = zip(consts, jaxpr.constvars, strict=True)
    consts = [
        x if _is_key(v.aval) == _is_key(x) else jax.random.wrap_key_data(x, impl=v.aval.dtype._impl)
        for x, v in pairs
    ]
    return record_of(lambda *leaves: core.eval_jaxpr(jaxpr, consts, *leaves), args)


@contextmanager
def watching(session: Session) -> Iterator[None]:
    with core.eval_context():
        prove_watcher()
    watcher = _Watcher(session)
    with ExitStack() as stack:
        stack.callback(_WATCHED.set_local, _WATCHED.swap_local(True))
        stack.enter_context(patch.object(api, "vjp", watcher.vjp))
        stack.enter_context(patch.object(pjit, "_infer_params", watcher.infer_params))
        stack.enter_context(patch.object(pjit, "_run_python_pjit", watcher.run_compiled))
        for name in ("scan", "fori_loop", "while_loop", "map"):
            stack.enter_context(patch.object(jax.lax, name, watcher.loop(getattr(jax.lax, name))))
        yield


class _Watcher:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._vjp, self._infer, self._execute = api.vjp, pjit._infer_params, pjit._run_python_pjit
        self._jit_info: Any = None
        self._depth = 0  # of gradients, of which only the outermost is a step
        self._in_loop: list[Gradients] | None = None  # what the programs of an eager loop do
        self._calls: Counter[Site] = Counter()
        self._harmless: dict[Site, Any] = {}  # results that are not finite by design

    def infer_params(self, function: Any, jit_info: Any, *rest: Any) -> Any:
        result = self._infer(function, jit_info, *rest)
        self._jit_info = jit_info
        return result

    def _is_outermost(self) -> bool:
        is_ours = self._session.is_paused or _CALLING_BACK.value
        return not is_ours and not self._depth and core.trace_state_clean()

    def run_compiled(self, p: Any, flat: Any, function: Any, args: Any, kwargs: Any) -> Any:
        jaxpr, jit_info = p.params["jaxpr"].jaxpr, self._jit_info
        gradients = gradients_in(jaxpr)
        if gradients is Gradients.NONE:
            return self._execute(p, flat, function, args, kwargs)
        is_step = self._is_outermost() and self._in_loop is None
        if self._in_loop is not None:
            self._in_loop.append(gradients)
        kept = args, kwargs
        if is_step and any(p.params["donated_invars"]):
            donated = {
                id(x) for x, gone in zip(flat, p.params["donated_invars"], strict=True) if gone
            }
            kept = jax.tree.map(lambda x: jnp.copy(x) if id(x) in donated else x, kept)
        results = self._execute(p, flat, function, args, kwargs)
        if is_step:
            if jaxpr.effects:  # they must not happen twice in a sound run
                gradients = Gradients.PASSED_ON
            self._screen(
                results[1],
                gradients,
                lambda: self._execute(*self._infer(function, jit_info, *kept), function, *kept)[1],
            )
        # Without its executable, the next call comes by here too.
        return (*results[:5], None, *results[6:])

    def loop(self, run_loop: Callable[..., Any]) -> Callable[..., Any]:
        """Outside `jit`, only here is the Python code of a loop's body at hand."""

        @wraps(run_loop)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if not self._is_outermost() or self._in_loop is not None:
                return run_loop(*args, **kwargs)
            programs: list[Gradients] = []
            self._in_loop = programs
            try:
                results = run_loop(*args, **kwargs)
            finally:
                self._in_loop = None
            if programs:
                self._screen(results, programs[-1], partial(run_loop, *args, **kwargs))
            return results

        return watched

    def _screen(self, results: Any, gradients: Gradients, run_again: Callable[[], Any]) -> None:
        global _run
        site, is_finite = here(), np.asarray(are_finite(results))
        earlier = self._calls[site]
        self._calls[site] += 1
        if is_finite.all() and gradients is not Gradients.TESTED:
            return
        _run = run = _Run()
        with _CALLING_BACK(True):
            jax.block_until_ready(run_again())
            jax.effects_barrier()
        # The second program may round otherwise, and just miss what the first one hit.
        is_news = not is_finite.all() and not np.array_equal(
            self._harmless.get(site, ()), is_finite
        )
        if run.make_record and (run.is_bad or is_news):
            self._report(site, run.make_record, earlier * run.count + run.index, run.is_bad)
            self._harmless[site] = is_finite

    def _report(
        self, site: Site, make_record: Callable[[], Record], step: int, is_sure: bool
    ) -> None:
        with core.eval_context():
            diagnosis = self._session.diagnose("jax", make_record, site)
        if is_sure or diagnosis.culprit.op != "unknown":
            self._session.report(diagnosis, step)

    def vjp(self, function: Any, *primals: Any, has_aux: bool = False, **options: Any) -> Any:
        is_step = is_of_a_gradient(sys._getframe(1)) and not self._depth
        self._depth += 1
        try:
            loss, pull, *aux = self._vjp(function, *primals, has_aux=has_aux, **options)
        finally:
            self._depth -= 1
        if not is_step or self._session.is_paused:
            return loss, pull, *aux

        def loss_of(*args: Any) -> Any:
            self._depth += 1
            try:
                return function(*args)[0] if has_aux else function(*args)
            finally:
                self._depth -= 1

        def screened_pull(seed: Any) -> Any:
            self._depth += 1
            try:
                gradients = pull(seed)
            finally:
                self._depth -= 1
            self._screen_gradient(loss_of, primals, (loss, gradients))
            return gradients

        return loss, screened_pull, *aux

    def _screen_gradient(self, loss_of: Callable[..., Any], primals: Any, results: Any) -> None:
        if _CALLING_BACK.value:
            _call_back(loss_of, primals, results)
            return
        leaves = jax.tree.leaves(results)
        is_batched = any(isinstance(x, BatchTracer) for x in leaves)
        leaves = [*map(_unbatched, leaves)]
        if any(isinstance(x, core.Tracer) for x in leaves) or core.unsafe_am_i_under_a_jit():
            return
        site = here()
        self._calls[site] += 1
        with core.eval_context():
            if are_finite(leaves).all():
                return
        make_record: Any = partial(record_of, loss_of, primals)
        if is_batched:
            global _run
            _run = _Run()
            _call_back(loss_of, primals, results)
            make_record = _run.make_record
        self._report(site, make_record, self._calls[site] - 1, is_sure=True)


def _unbatched(thing: Any) -> Any:
    return _unbatched(thing.val) if isinstance(thing, BatchTracer) else thing


def _call_back(loss_of: Callable[..., Any], primals: Any, results: Any) -> None:
    closed = jax.make_jaxpr(loss_of)(*primals)
    callback = partial(_called_back, closed.jaxpr)
    jax.debug.callback(callback, are_finite(results).all(), closed.consts, jax.tree.leaves(primals))
