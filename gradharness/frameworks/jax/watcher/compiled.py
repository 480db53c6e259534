"""A compiled step. It runs untouched, so that its bits stay the same, and its results are screened.

If they are not finite, it is traced and run again, with each gradient in it calling back to us.
"""

import inspect
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax._src import core

from gradharness.diagnosis.failure import Failure
from gradharness.diagnosis.growth import LOSS, WEIGHTS
from gradharness.diagnosis.session import Session
from gradharness.diagnosis.settings import StopRule, say
from gradharness.frameworks.jax.watcher import callbacks, gauge
from gradharness.frameworks.jax.watcher.callbacks import Gradients
from gradharness.frameworks.jax.watcher.explaining import diagnosis_of, whole_step
from gradharness.frameworks.jax.watcher.programs import Use
from gradharness.record.sites import Site, here

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis


class TracedArguments(NamedTuple):
    """Without the static ones."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Rerun(NamedTuple):
    gradients: Gradients
    closed: Any  # None if it could not be traced again
    is_finite: bool


class _Suspicion(NamedTuple):
    """Results that were not finite. If they come back as arguments, they are state."""

    arrays: "dict[int, weakref.ref[Any]]"  # by their places
    explain: "Callable[[int], Diagnosis] | None"  # None if the step itself has failed
    like_an_argument: list[int]


class CompiledStep:
    def __init__(
        self,
        session: Session,
        function: Callable[..., Any],
        use: Use,
        names: Sequence[str] = (),
        program_of: Callable[[TracedArguments], Any] | None = None,
    ) -> None:
        """The names are those of its parameters. `program_of` gives its jaxpr as compiled."""
        self._session, self._use, self._names, self._program_of = session, use, names, program_of
        # A function of its own, so that nothing is donated and no cache is shared.
        self._again = jax.jit(lambda *args, **kwargs: function(*args, **kwargs))
        self.calls = 0
        self._had_finite_weights = True  # at its last failure
        self._harmless: set[int] = set()  # the places of results that are not finite by design
        self._suspicion: _Suspicion | None = None
        self._unchecked: tuple[TracedArguments, Site] | None = None

    def before(self, given: TracedArguments) -> None:
        self._unchecked = None
        if not (suspicion := self._suspicion):
            return
        self._suspicion = None
        with self._session.sheltered():
            names = {id(x): name for name, x in self._named(given).items()}
            carried = {
                k: names.get(id(ref())) for k, ref in suspicion.arrays.items() if ref() is not None
            }
            if place := next(((k, name) for k, name in carried.items() if name), None):
                self._spoil(suspicion, *place)
            elif suspicion.explain:
                self._harmless.update(suspicion.arrays)
                say(f"step {self.calls - 1} is sound: those are no gradients, and are not fed back")

    def _spoil(self, suspicion: _Suspicion, place: int, name: str | None) -> None:
        def explain() -> "Diagnosis":
            assert suspicion.explain
            found = suspicion.explain(place)
            found.parameter = name
            found.culprit.edge += (
                f"; that has reached {name or 'the state'}, though the gradients were finite"
            )
            return found

        self._session.spoiled(explain if suspicion.explain else None)

    def after(self, given: TracedArguments, results: Any) -> None:
        with self._session.sheltered():
            arrays = gauge.floating_leaves(results)
            sizes, bad = gauge.measure(arrays)
            self.calls += 1
            history = _history(arrays, sizes)
            if self._session.is_failing and self._has_lost_its_weights(given):
                self._session.spoiled(None)
            if bad and not self._harmless.issuperset(bad):
                self._examine(given, arrays, [k for k in bad if k not in self._harmless], history)
            elif self._is_due():
                self._look_within(given, here(), history)
            else:
                self._unchecked = (given, here()) if self._use is Use.TESTED else None
                self._session.sound(history)

    def _has_lost_its_weights(self, given: TracedArguments) -> bool:
        """An update outside the program may have spoiled them. A bad batch does not count."""
        has_bad_arguments = (
            self._had_finite_weights and gauge.measure(gauge.floating_leaves(given))[1]
        )
        return bool(has_bad_arguments) and not self._rerun(given).gradients.has_finite_weights

    def _is_due(self) -> bool:
        """A step that hides its NaN must run twice for that to show, so only some do."""
        if self._use is Use.PASSED_ON or self._session.is_settled:
            return False
        is_sampled = self._session.is_failing or self.calls.bit_count() == 1
        return self._session.stop is StopRule.FIRST or (self._use is Use.TESTED and is_sampled)

    def _look_within(self, given: TracedArguments, site: Site, history: Any) -> None:
        gradients = self._rerun(given).gradients
        is_first = self._session.stop is StopRule.FIRST and gradients.first_bad is not None
        if gradients.ends_badly or is_first:
            self._session.failed(self._failure(given, site, gradients, None), history)
        else:
            self._session.sound(history)

    def _examine(
        self, given: TracedArguments, arrays: list[Any], bad: list[int], history: Any
    ) -> None:
        session, site = self._session, here()
        if session.is_settled:
            session.failed(None)
            return
        session.announce(
            f"step {self.calls - 1} returns numbers that are not finite", session.counts[0]
        )
        gradients, closed, is_finite = self._rerun(given)
        closed = closed or (self._program_of and self._program_of(given))
        names = self._named(given)
        whole = partial(whole_step, closed, [*names.values()], [*names])
        refs = {k: weakref.ref(arrays[k]) for k in bad}
        # The second program may round otherwise, and just miss what the first one hit.
        if gradients.first_bad is None and gradients.count and not is_finite:
            shapes = {(jnp.shape(x), jnp.result_type(x)) for x in gauge.floating_leaves(given)}
            alike = [
                k for k in bad if arrays[k].ndim and (arrays[k].shape, arrays[k].dtype) in shapes
            ]
            alike = [
                k for k in alike if jnp.isnan(arrays[k]).any() or jnp.isposinf(arrays[k]).any()
            ]
            self._suspicion = _Suspicion(
                refs, lambda k: diagnosis_of(session, site, [partial(whole, k)]), alike
            )
            session.sound(history)
            return
        self._suspicion = _Suspicion(refs, None, [])
        self._had_finite_weights = gradients.had_finite_weights
        session.failed(self._failure(given, site, gradients, partial(whole, None)), history)
        if gradients.had_finite_weights and not gradients.has_finite_weights:
            session.spoiled(None)
        elif gradients.first_bad is not None and not gradients.ends_badly:
            session.recovered()

    def _failure(
        self, given: TracedArguments, site: Site, gradients: Gradients, whole: Any
    ) -> Failure:
        ways = [x for x in (gradients.make_record, whole) if x]
        explain = partial(diagnosis_of, self._session, site, ways, self._named(given))
        step = (self.calls - 1) * max(gradients.count, 1) + (gradients.first_bad or 0)
        return Failure(explain, step=step)

    def _rerun(self, given: TracedArguments) -> _Rerun:
        with suppress(Exception), self._session.paused(), core.eval_context():
            args, kwargs = given
            with callbacks.listening() as gradients:
                closed = self._again.trace(*args, **kwargs).jaxpr
                results = jax.block_until_ready(self._again(*args, **kwargs))
            bad = gauge.measure(gauge.floating_leaves(results))[1]
            return _Rerun(gradients, closed, self._harmless.issuperset(bad))
        return _Rerun(Gradients(), None, False)

    def _named(self, given: TracedArguments) -> dict[str, Any]:
        """Its leaves, in the order of its jaxpr."""
        found: dict[str, Any] = {}
        for (kind, place, *path), leaf in jax.tree.flatten_with_path(tuple(given))[0]:
            own = (
                *self._names,
                *(f"argument {k}" for k in range(len(self._names), len(given.args))),
            )
            name = (place.key if kind.idx else own[place.idx]) + jax.tree_util.keystr(tuple(path))
            found[name if name not in found else f"{name} {len(found)}"] = leaf
        return found

    def finish(self) -> None:
        suspicion, self._suspicion = self._suspicion, None
        if suspicion and suspicion.like_an_argument:
            self._spoil(suspicion, suspicion.like_an_argument[0], None)
        unchecked, self._unchecked = self._unchecked, None
        if unchecked and (gradients := self._rerun(unchecked[0]).gradients).ends_badly:
            self._session.counts[0] -= 1  # it was counted as a sound one
            self._session.failed(self._failure(*unchecked, gradients, None))


def parameter_names(function: Any) -> list[str]:
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        return [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return []


def _history(arrays: list[Any], sizes: list[float]) -> dict[str, float]:
    """The first single number among the results is taken for the loss."""
    found = {WEIGHTS: 0.0}
    for array, size in zip(arrays, sizes, strict=True):
        if not array.aval.shape:
            found.setdefault(LOSS, size)
        elif size > found[WEIGHTS]:
            found[WEIGHTS] = size
    return found
