"""Watching torch: every call goes on a tape, and every backward pass is screened."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._functorch import eager_transforms

from gradharness.blame.culprit import quietly
from gradharness.blame.nonfinite import find_origin
from gradharness.blame.wording import gradient_overflows
from gradharness.diagnosis.session import Session, after_import
from gradharness.frameworks.torch.recorder.kernels import among, mapped
from gradharness.frameworks.torch.watcher.backward import Backward, all_finite
from gradharness.frameworks.torch.watcher.compiled import following_graphs
from gradharness.frameworks.torch.watcher.following import Handler, following, outside_the_mode
from gradharness.frameworks.torch.watcher.one_step import taped_loss
from gradharness.frameworks.torch.watcher.opaque import following_opaque_calls
from gradharness.frameworks.torch.watcher.probes import prove_hooks
from gradharness.frameworks.torch.watcher.replay import record_of
from gradharness.frameworks.torch.watcher.tape import Source, Tape, is_whole, release
from gradharness.record.model import Record
from gradharness.record.sites import here


@contextmanager
def watching(session: Session) -> Iterator[None]:
    prove_hooks()
    watcher = _Watcher(session)
    handlers: dict[str, Handler] = {
        **dict.fromkeys(("backward", "grad"), watcher.backward),
        **dict.fromkeys(("isnan", "isfinite"), watcher.test),
        **dict.fromkeys(("item", "__float__"), watcher.read),
    }
    scale = watcher.noting_scale(torch.amp.GradScaler.scale)
    transform = watcher.screening_transform(eager_transforms.grad_and_value_impl)
    session.at_end.append(watcher.report_unused_loss)
    with (
        following(watcher.tape, handlers),
        following_opaque_calls(),
        patch.object(torch.amp.GradScaler, "scale", scale),
        patch.object(eager_transforms, "grad_and_value_impl", transform),
    ):
        after_import("torch._dynamo", lambda own: own.stack.enter_context(following_graphs()))
        yield


def _may_be_loss(thing: Any) -> bool:
    is_real = isinstance(thing, Tensor) and thing.is_floating_point()
    return bool(is_real and thing.requires_grad and thing.numel() == 1)


class _Watcher:
    def __init__(self, session: Session) -> None:
        self.tape, self._session = Tape(), session
        self._step = 0
        self._scaled: tuple[Any, list[Tensor]] | None = None  # a GradScaler, and the losses
        self._unused_loss: Callable[[], None] | None = None

    def _report(self, make_record: Callable[[], Record], site: Any = None) -> None:
        self._unused_loss = None
        with self.tape.blind(), outside_the_mode():
            diagnosis = self._session.diagnose("torch", make_record, site)
        self._session.report(diagnosis, self._step)

    def backward(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._session.is_paused or not inspect.isfunction(func):
            return func(*args, **kwargs)
        call = Backward(func, args, kwargs)
        if not call.is_plain:
            return call.run()
        if call.returns_gradients and call.creates_graph:
            return call.run_on(self.tape)
        sources = [*map(self.tape.source_of, call.roots)]
        wanted = call.inputs and [*map(self.tape.source_of, call.inputs)]
        with self.tape.blind():
            result = call.run()
        scaler, losses = self._scaled or (None, call.losses())
        self._scaled = self._unused_loss = None
        if not all_finite([*losses, *call.gradients(result)]):
            factor = scaler.get_scale() if scaler else 1
            seeds = [(x, seed / factor) for x, seed in zip(sources, call.seeds(), strict=True)]
            make_record = partial(record_of, seeds, wanted)
            if not (scaler and all_finite(losses) and self._is_expected(make_record)):
                self._report(make_record)
        if not call.keeps_graph:
            release(sources)
        self._step += 1
        return result

    def _is_expected(self, make_record: Callable[[], Record]) -> bool:
        """Whether a smaller scale, which the scaler will now try, gives a finite gradient."""
        with self.tape.blind(), quietly(), suppress(Exception):
            record = make_record()
            if origin := find_origin(record):
                return gradient_overflows(record, origin)
        return True

    def noting_scale(self, scale: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(scale)
        def noted(scaler: Any, outputs: Any) -> Any:
            if scaler.is_enabled():
                self._scaled = scaler, [x for x in among(outputs, Tensor) if x.numel() == 1]
            return scale(scaler, outputs)

        return noted

    def _source_of_loss(self, thing: Any) -> Source | None:
        source = None if self._session.is_paused else self.tape.source_of(thing)
        return source if isinstance(source, Source) and is_whole(source) else None

    def test(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A script that tests its loss will not call `backward` on a bad one."""
        loss = args[0] if args else None
        if _may_be_loss(loss) and not all_finite([loss]) and (source := self._source_of_loss(loss)):
            self._unused_loss = self._unused_loss or self._reporter(source, loss)
        return self.tape.call(func, func.__name__, args, kwargs)

    def read(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        number = func(*args, **kwargs)
        is_bad = _may_be_loss(args[0]) and not number < math.inf
        if is_bad and (source := self._source_of_loss(args[0])):
            self._unused_loss = self._unused_loss or self._reporter(source, args[0])
        return number

    def _reporter(self, source: Source, loss: Any) -> Callable[[], None]:
        return partial(
            self._report, partial(record_of, [(source, torch.ones(loss.shape))], None), here()
        )

    def report_unused_loss(self) -> None:
        """A bad number that the script looked at may be a mere statistic, unless it ended there."""
        if self._unused_loss:
            self._unused_loss()

    def screening_transform(self, grad_and_value: Callable[..., Any]) -> Callable[..., Any]:
        """For `torch.func.grad`, whose tensors the tape does not follow."""

        def screened(func: Any, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> Any:
            result = grad_and_value(func, argnums, has_aux, args, kwargs)
            is_inner = torch._C._are_functorch_transforms_active() or torch.compiler.is_compiling()
            if is_inner or self._session.is_paused:
                return result
            with self.tape.blind():
                is_finite = all_finite(among((result[0], among(result[1], Tensor)[0]), Tensor))
            if not is_finite:
                chosen = [k % len(args) for k in among(argnums, int)]
                given = [
                    mapped(x, Tensor, lambda t, k=k: t.detach().requires_grad_(k in chosen))  # type: ignore[misc]
                    for k, x in enumerate(args)
                ]
                self._report(lambda: taped_loss(partial(func, **kwargs), given)[1]())
            self._step += 1
            return result

        return screened
