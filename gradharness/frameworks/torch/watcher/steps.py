"""Watching torch: every call goes on a tape, and each gradient is screened with a single read."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import torch
from torch import Tensor

from gradharness.diagnosis.attaching import after_import
from gradharness.diagnosis.failure import Failure
from gradharness.diagnosis.growth import LOSS, WEIGHTS
from gradharness.diagnosis.session import Session
from gradharness.frameworks.torch.recorder.kernels import among
from gradharness.frameworks.torch.watcher import gauge
from gradharness.frameworks.torch.watcher.backward import Backward, running_the_engine_by
from gradharness.frameworks.torch.watcher.compiled import following_graphs
from gradharness.frameworks.torch.watcher.cuda_graphs import Screen, screening_replays
from gradharness.frameworks.torch.watcher.explaining import explanation
from gradharness.frameworks.torch.watcher.following import Handler, announcing_the_rest, following
from gradharness.frameworks.torch.watcher.loose_ends import LooseEnds
from gradharness.frameworks.torch.watcher.optimizers import watching_optimizers
from gradharness.frameworks.torch.watcher.probes import prove_hooks
from gradharness.frameworks.torch.watcher.ranks import Ranks
from gradharness.frameworks.torch.watcher.shards import Shards
from gradharness.frameworks.torch.watcher.state import Spoiled, State
from gradharness.frameworks.torch.watcher.tape import Source, Tape, release
from gradharness.frameworks.torch.watcher.threads import Threads
from gradharness.record.sites import here

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis


@contextmanager
def watching(session: Session) -> Iterator[None]:
    prove_hooks()
    watcher = _Watcher(session)
    session.peers = Ranks()
    session.at_end.append(watcher.finish)
    session.at_fork.append(watcher.start_afresh)
    scale = watcher.noting_scale(torch.amp.GradScaler.scale)
    with ExitStack() as stack:
        stack.enter_context(announcing_the_rest())
        stack.enter_context(watcher.threads.followed())
        stack.enter_context(running_the_engine_by(watcher.backward))
        stack.enter_context(watching_optimizers(watcher.after_an_update))
        stack.enter_context(screening_replays(watcher.captured))
        stack.enter_context(patch.object(torch.amp.GradScaler, "scale", scale))
        after_import("torch._dynamo", lambda _: following_graphs(watcher.compiled_gradient))
        yield


class _Watcher:
    def __init__(self, session: Session) -> None:
        self._session, self._tape, self._state = session, Tape(), State()
        self._tape.on_write = self._state.note_write
        self._tape.places.on_new_module = self._state.see_module
        self._loose = LooseEnds(session, self._tape)
        handlers: dict[str, Handler] = {
            **dict.fromkeys(("isnan", "isinf", "isfinite"), self._loose.test),
            **dict.fromkeys(("item", "__float__"), self._loose.read),
            "_unpack_dual": self._tangent,
            "__set__": self._assignment,
        }
        self.captured: list[Screen] = []
        self.threads = Threads(partial(following, self._tape, handlers))
        self.start_afresh()

    def start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._scaled: tuple[Any, list[Tensor]] | None = None  # a GradScaler, and the losses
        self._nested_leaves: list[Tensor] = []
        self._shards: Shards | None = None  # of a step that failed
        self._largest_gradient = 0.0
        self._had_finite_weights = True
        self._loose.clear()

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        with self._lock, self._session.sheltered(), gauge.unobserved():
            yield

    def _is_idle(self) -> bool:
        return self._session.is_paused or gauge.is_capturing()

    def backward(self, call: Backward) -> Any:
        if self._session.is_paused:
            return call.run()
        with torch._C.DisableTorchFunction():
            is_traced = call.is_traced
            if call.is_nested and not (is_traced or call.returns_gradients):
                self._nested_leaves += call.leaves()
        if is_traced or call.is_nested:
            return call.run()
        follower = self.threads.follower()
        follower.step_back()  # an optimiser's step may have raised, or may run the model itself
        result = call.run_on(follower)
        with self._at_work():
            self._after(call, among(result, Tensor))
        return result

    def _after(self, call: Backward, gradients: list[Tensor]) -> None:
        sources = [*map(self._tape.source_of, call.roots)]
        wanted = call.inputs and [*map(self._tape.source_of, call.inputs)]
        roots = sources, [*map(_plain_seed, call.seeds)], wanted
        nested, self._nested_leaves = self._nested_leaves, []
        if call.is_inner:
            self._loose.inner_gradient(gradients, roots)
            return
        leaves = [*{id(x): x for x in (*call.leaves(), *nested)}.values()]
        given = gradients if call.returns_gradients else None
        if gauge.is_capturing():  # its tensors, and so its tape, hold for every replay
            values = [x.detach() for x in call.roots]
            self.captured.append(partial(self._screen_a_replay, values, given, leaves, roots))
            return
        try:
            self._screen(call.roots, given, leaves, roots)
        finally:
            if not call.keeps_graph:
                release(sources)

    def _screen_a_replay(self, *step: Any) -> None:
        if not self._is_idle() and torch._C._current_graph_task_id() == -1:
            with self._at_work():
                self._screen(*step)

    def _tangent(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Forward mode ends where a tangent is taken out of its tensor."""
        primal, tangent = result = func(*args, **kwargs)
        if tangent is not None and not self._is_idle():
            with self._at_work():
                roots = [self._tape.source_of(args[0])], [None], None
                self._screen([primal], [tangent], [], roots)
        return result

    def compiled_gradient(self, results: Any, run_eagerly: Callable[[Any], object]) -> None:
        """For a graph that takes a gradient within. Run eagerly, it comes by the engine."""
        if self._is_idle():
            return
        with self._at_work():
            tensors = [x for x in among(results, Tensor) if x.is_floating_point()]
            (sizes,) = gauge.read(gauge.norms(tensors))
            if all(map(math.isfinite, sizes)) or all(map(gauge.is_finite, tensors)):
                self._session.sound()
                return
        run_eagerly(self._tape.places)

    def _screen(
        self, values: list[Tensor], gradients: list[Tensor] | None, leaves: list[Tensor], roots: Any
    ) -> None:
        """Without gradients, they are in the `.grad` of the leaves."""
        session, state, shards = self._session, self._state, Shards.of(leaves)
        weights = shards.weights if shards else leaves
        if gradients is None:
            gradients = [x.grad for x in weights if x.grad is not None]
        scaler, losses = self._scaled or (None, [x for x in values if x.numel() == 1])
        self._scaled, screened = None, [*losses, *gradients]
        own = gauge.norms(screened)
        elsewhere = (
            [shards.on_any_rank(~gauge.joined(own).isfinite().all())] if shards and own else []
        )
        sizes, flags, of_state, loose = gauge.read(
            own, elsewhere, state.measure(weights), self._loose.before_a_step()
        )
        self._loose.settle(loose, roots[0])
        spoiled = state.settle(of_state, weights)
        is_bad = any(flags) or not all(map(math.isfinite, sizes))
        if is_bad:
            is_bad = not all(map(gauge.is_finite, screened))
            is_bad = bool(shards.on_any_rank(is_bad)) if shards else is_bad
        self._largest_gradient = math.inf if is_bad else max(sizes[len(losses) :], default=0)
        history = {WEIGHTS: state.largest_weight} | ({LOSS: sizes[0]} if losses else {})
        self._shards = shards if is_bad else None
        if spoiled and not spoiled.key.is_buffer:  # by the last step's update
            self._spoil(spoiled, roots[0])
            spoiled = None
        is_suspect = (is_bad or session.is_failing) and not session.is_settled
        are_finite = not is_suspect or all(map(gauge.is_finite, weights))
        if self._had_finite_weights and not are_finite and not shards:
            session.spoiled(None)  # if the last step failed
        self._had_finite_weights = are_finite
        if not is_bad:
            session.sound(history)
            if spoiled:
                self._spoil(spoiled, roots[0])
            return
        session.failed(self._failure(roots, screened, leaves, scaler, losses), history)
        if spoiled or any(_is_a_nan_weight(x) for x in weights if not are_finite):
            session.spoiled(None)

    def _failure(
        self, roots: Any, screened: list[Tensor], leaves: list[Tensor], scaler: Any, losses: Any
    ) -> Failure | None:
        if self._session.is_settled and not self._shards:
            return None
        explain = explanation(
            *(self._session, self._tape, roots, here()),
            leaves=leaves,
            shards=self._shards,
            sample=gauge.failing_sample(screened),
            factor=scaler.get_scale() if scaler else 1,
        )
        if scaler and all(map(gauge.is_finite, losses)):
            return Failure(partial(_without_the_scale, explain), is_scaled=True)
        return Failure(explain)

    def _spoil(self, spoiled: Spoiled, step: Sequence[Any] = ()) -> None:
        from gradharness.frameworks.torch.watcher.state_faults import diagnosis_of

        self._session.spoiled(partial(diagnosis_of, spoiled, self._session, self._tape, step))

    def after_an_update(self, optimizer: Any) -> None:
        if self._is_idle():
            return
        with self._at_work():
            self._state.note_update(optimizer, self._tape.places.here(), self._largest_gradient)
            if self._session.is_failing:  # now, before a checkpoint is written
                self._read_the_state()

    def _read_the_state(self) -> None:
        shards, self._shards = self._shards, None
        spoiled = self._state.settle(*gauge.read(self._state.measure()))
        is_spoiled_anywhere = shards and shards.on_any_rank(spoiled is not None)
        if spoiled:
            self._spoil(spoiled)
        elif is_spoiled_anywhere:
            self._session.spoiled(None)

    def _assignment(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """As of `weight.data` or `weight.grad`."""
        slot = getattr(func.__self__, "__name__", "")
        if slot in ("data", "grad") and isinstance(args[1], Tensor):
            with self._at_work():
                target = args[0].grad if slot == "grad" else args[0]
                source = self._tape.source_of(args[1])
                self._tape.forget(args[0])
                if target is not None and isinstance(source, Source):
                    self._state.note_write(target, source.call, args[1])
        return func(*args, **kwargs)

    def noting_scale(self, scale: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(scale)
        def noted(scaler: Any, outputs: Any) -> Any:
            if scaler.is_enabled():
                self._scaled = scaler, [x for x in among(outputs, Tensor) if x.numel() == 1]
            return scale(scaler, outputs)

        return noted

    def finish(self, error: BaseException | None) -> None:
        with self._lock, gauge.unobserved():
            self._shards = None  # the other ranks may have ended
            self._read_the_state()
            self._loose.finish(error)


def _plain_seed(seed: Tensor | None) -> Tensor | None:
    """Ones stand for a batch of seeds, such as the rows of a Jacobian."""
    own, levels = (None, []) if seed is None else gauge.unbatched(seed)
    return None if own is None or levels else own.detach()


def _is_a_nan_weight(tensor: Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) and bool(gauge.numbers_of(tensor).isnan().any())


def _without_the_scale(explain: "Callable[[], Diagnosis]") -> "Diagnosis":
    """A step that is finite without its loss scale has merely overflowed."""
    from gradharness.diagnosis.model import Reach

    found = explain()
    found.is_overflow = found.is_overflow or found.reach >= Reach.NOWHERE
    return found
