"""The calls that made each differentiated tensor, kept so that a step can be replayed.

It holds no tensor that a call on it made, only the step's inputs, and it dies with the autograd
graph. A result without a gradient keeps its history only if it is a test, or is not finite.
"""

import itertools
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from math import isfinite
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gradharness.frameworks.torch.recorder.contents import Layout
from gradharness.frameworks.torch.recorder.kernels import (
    Circumstances,
    among,
    autocast_on,
    is_plain,
    mapped,
    random_state,
)
from gradharness.record.sites import Site, here

_PLAIN = (Tensor, torch.nn.Parameter)
_WRITES = re.compile(r".*[^_]_|__i(add|sub|mul|truediv|pow|mod|and|or)__|__setitem__")
_RANDOM = re.compile("dropout|attention|gumbel|rrelu|lstm|gru|rnn|fractional|apply|graph")
_ORDER = itertools.count()


@dataclass(eq=False, slots=True)
class TapedCall:
    func: Any
    args: Any  # with a Source for each tensor that has a history; None once its backward has run
    kwargs: dict[str, Any]
    site: Site
    writes: bool = False  # to its first argument
    grad_enabled: bool = True
    autocast: tuple[str, torch.dtype] | None = None
    random_state: list[Tensor] | None = None
    order: int = 0

    @property
    def circumstances(self) -> Circumstances:
        return Circumstances(self.grad_enabled, self.autocast, self.random_state)


class Source(NamedTuple):
    call: TapedCall
    output: int
    kept: Tensor | None = None  # one without a gradient, whose history may be released first


class Inside(NamedTuple):
    """A call that runs otherwise than it is replayed, as one that has begun does."""

    finish: Callable[[], Any]
    grad_enabled: bool


def may_be_nonfinite(tensor: Tensor) -> bool:
    """A sum is the cheapest screen, though it may overflow by itself."""
    return tensor.is_floating_point() and tensor.itemsize > 1 and not isfinite(tensor.sum().item())


@cache
def _facts(name: str) -> tuple[bool, bool]:
    return bool(_WRITES.fullmatch(name)), bool(_RANDOM.search(name))


class Tape:
    def __init__(self) -> None:
        self._known: dict[int, tuple[Source, int, weakref.ref[Tensor]]] = {}
        self.is_blind = False

    @contextmanager
    def blind(self) -> Iterator[None]:
        before, self.is_blind = self.is_blind, True
        try:
            yield
        finally:
            self.is_blind = before

    def _current(self, tensor: Tensor) -> Source | None:
        known = self._known.get(id(tensor))
        is_current = known and known[0].call.args is not None and known[1] == tensor._version
        return known[0] if known and is_current else None

    def _remember(self, tensor: Tensor, source: Source) -> None:
        forget = partial(self._known.pop, id(tensor))
        self._known[id(tensor)] = source, tensor._version, weakref.ref(tensor, forget)

    def source_of(self, tensor: Tensor) -> Source | Tensor:
        """The tensor itself, if it is an input of the step."""
        if source := self._current(tensor):
            return source if tensor.requires_grad else source._replace(kept=tensor)
        # A view changes with its base.
        base = tensor._base if tensor.requires_grad else None
        if base is not None and (source := self._current(base)):
            view = partial(Layout.of(base).read, Layout.of(tensor))
            read = TapedCall(view, (source,), {}, here(), order=next(_ORDER))
            return Source(read, 0)
        return tensor

    def call(
        self,
        func: Any,
        name: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        inside: Inside | None = None,
    ) -> Any:
        tensors = among((args, kwargs), Tensor)
        if not tensors or self.is_blind or not _is_followed(tensors):
            return inside.finish() if inside else func(*args, **kwargs)
        writes, is_random = _facts(name)
        writes = writes or bool(kwargs.get("inplace"))
        if writes and not (args and isinstance(args[0], Tensor)):
            return func(*args, **kwargs)
        has_gradient = any(tensor.requires_grad for tensor in tensors)
        if writes and (not has_gradient or (args[0].requires_grad and args[0].is_leaf)):
            return func(*args, **kwargs)
        own, keywords = mapped((args, kwargs), Tensor, self.source_of)
        call = TapedCall(func, own, keywords, Site(), writes)
        call.grad_enabled = inside.grad_enabled if inside else torch.is_grad_enabled()
        call.random_state = random_state() if is_random else None
        if writes:
            return self._write(call, args, kwargs)
        result = inside.finish() if inside else func(*args, **kwargs)
        will_move = bool(inside) and has_gradient and call.grad_enabled
        outputs = among(result, Tensor)
        is_new = [all(output is not tensor for tensor in tensors) for output in outputs]
        if any(
            new and (is_plain(x) if will_move else self._matters(x, name, tensors))
            for x, new in zip(outputs, is_new, strict=True)
        ):
            self._keep(call, tensors[0])
            for index, output in enumerate(outputs):
                if is_new[index] and (output.requires_grad or not output.is_inference()):
                    self._remember(output, Source(call, index))
        return result

    def _matters(self, output: Tensor, name: str, tensors: list[Tensor]) -> bool:
        if output.grad_fn is not None:
            return is_plain(output)
        if output.dtype == torch.bool:
            return output.requires_grad or any(x.requires_grad or self._current(x) for x in tensors)
        return name != "__get__" and is_plain(output) and may_be_nonfinite(output)

    def _keep(self, call: TapedCall, first: Tensor) -> None:
        call.site, call.order, call.autocast = here(), next(_ORDER), autocast_on(first)

    def _write(self, call: TapedCall, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """As a call that returns a changed copy, and another that puts a view back in its base."""
        target, base = args[0], args[0]._base
        call.args = (self._before_write(target), *call.args[1:])
        whole = None if base is None else self._before_write(base)
        result = call.func(*args, **kwargs)
        self._keep(call, target)
        self._remember(target, Source(call, 0))
        if base is not None:
            parts = (whole, Source(call, 0))
            write = partial(Layout.of(base).write, Layout.of(target))
            put = TapedCall(write, parts, {}, call.site, order=next(_ORDER))
            self._remember(base, Source(put, 0))
        return result

    def _before_write(self, tensor: Tensor) -> Source | Tensor:
        source = self.source_of(tensor)
        if isinstance(source, Source):
            return source
        return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def _is_followed(tensors: list[Tensor]) -> bool:
    if torch.is_inference_mode_enabled() or torch._C._are_functorch_transforms_active():
        return False
    return all(type(tensor) in _PLAIN for tensor in tensors) and not torch._C._is_tracing()


def calls_behind(sources: Iterable[Any]) -> list[TapedCall]:
    """In the order in which they ran."""
    pending, found = [source.call for source in among(list(sources), Source)], set()
    while pending:
        if (call := pending.pop()) not in found:
            found.add(call)
            pending += [source.call for source in among((call.args, call.kwargs), Source)]
    return sorted(found, key=lambda call: call.order)


def is_whole(source: Source) -> bool:
    """Whether no backward pass has run through a part of its history."""
    return all(call.args is not None for call in calls_behind([source]))


def release(sources: Iterable[Any]) -> None:
    """As autograd frees its buffers, so that a kept loss holds no batch."""
    for call in calls_behind(sources):
        call.args, call.kwargs, call.random_state = None, {}, None
