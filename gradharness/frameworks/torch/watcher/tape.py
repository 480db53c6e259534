"""The calls that made each tensor, kept so that a step can be replayed.

It reads no number, and holds no tensor that a call on it made, only the step's inputs. A tensor's
history dies with the tensor or with its backward pass. One without a gradient has no such end, as
in a running mean, so only the latest of those calls are kept, and they keep no weight alive.
"""

import itertools
import re
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C._functorch import is_batchedtensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from gradharness.frameworks.torch.recorder.contents import Layout
from gradharness.frameworks.torch.recorder.kernels import (
    Circumstances,
    among,
    autocast_on,
    is_plain,
    random_state,
)
from gradharness.frameworks.torch.watcher.gauge import is_capturing
from gradharness.frameworks.torch.watcher.places import Place, Places
from gradharness.record.sites import Site

_WRITES = re.compile(r".*[^_]_|__i(add|sub|mul|truediv|pow|mod|and|or)__|__setitem__")
_RANDOM = re.compile(
    "dropout|attention|gumbel|rrelu|lstm|gru|rnn|fractional|apply|graph"
    "|^_?(rand|normal$|normal_|uniform|bernoulli|multinomial|poisson|exponential_|standard_|sample_)"
)
_MOST_CALLS_WITHOUT_A_GRADIENT = 4096
_MOST_BYTES_WITHOUT_A_GRADIENT = 1 << 26  # beyond their largest input
_ORDER = itertools.count()
_is_special: dict[str, bool] = {}  # by their names, whether calls write or are random

_is_grad_enabled, _is_autocast_enabled = torch.is_grad_enabled, torch._C._is_any_autocast_enabled


@dataclass(eq=False, slots=True, weakref_slot=True)
class TapedCall:
    func: Any
    args: Any  # with a Source for each tensor that has a history; None once it is released
    kwargs: dict[str, Any]
    place: Place | Site
    order: int = 0
    grad_enabled: bool = True
    moves: bool = True  # a result has a gradient, or may have one that a transform hides
    is_dual: bool = False  # in forward mode
    is_batched: bool = False  # under `vmap`
    writes: bool = False  # to its first argument
    autocast: tuple[str, torch.dtype] | None = None
    random_state: list[Tensor] | None = None

    @property
    def circumstances(self) -> Circumstances:
        return Circumstances(self.grad_enabled or self.is_dual, self.autocast, self.random_state)


@dataclass(eq=False, slots=True)
class Source:
    call: TapedCall
    output: int
    kept: Tensor | None = None  # one without a gradient, whose history may be released first


@dataclass(eq=False, slots=True)
class Faint:
    """A weight, or a call with a gradient, as a call without one refers to it."""

    referent: weakref.ref[Any]
    output: int | None = None

    def resolved(self) -> Source | Tensor | None:
        found = self.referent()
        return found if found is None or self.output is None else Source(found, self.output)


class Inside(NamedTuple):
    """A call that runs otherwise than it is replayed, as one that has begun does."""

    finish: Callable[[], Any]
    grad_enabled: bool


@cache
def _facts(name: str) -> tuple[bool, bool]:
    is_write = bool(_WRITES.fullmatch(name)) and name not in ("requires_grad_", "detach_")
    return is_write, bool(_RANDOM.search(name))


class Tape:
    def __init__(self) -> None:
        self.places = Places()
        self._known: dict[int, tuple[Source, int, weakref.ref[Tensor]]] = {}
        self._recent: deque[tuple[weakref.ref[TapedCall], int]] = deque()
        self._recent_bytes = self._largest_input = 0
        # Told of each write that has no gradient, with its target.
        self.on_write: Callable[[Tensor, TapedCall], None] = lambda *_: None

    def _current(self, tensor: Tensor) -> Source | None:
        known = self._known.get(id(tensor))
        is_current = known and known[0].call.args is not None and known[1] == tensor._version
        return known[0] if known and is_current else None

    def _remember(self, tensor: Tensor, source: Source) -> None:
        key = id(tensor)
        forget = partial(self._known.pop, key)
        self._known[key] = source, tensor._version, weakref.ref(tensor, forget)

    def forget(self, tensor: Tensor) -> None:
        self._known.pop(id(tensor), None)

    def source_of(self, tensor: Tensor) -> Source | Tensor:
        """The tensor itself, if it is an input of the step."""
        known = self._known.get(id(tensor))
        if known is not None and known[1] == tensor._version:
            source = known[0]
            call = source.call
            if call.args is not None:
                if tensor.requires_grad:
                    return source if call.moves else tensor
                is_hidden = call.is_dual or call.is_batched
                return source if is_hidden else Source(call, source.output, tensor)
        if type(tensor) is Parameter or not tensor.requires_grad:
            return tensor
        # A view changes with its base.
        base = tensor._base
        if base is not None and (whole := self._current(base)) and whole.call.moves:
            view = partial(Layout.of(base).read, Layout.of(tensor))
            return Source(TapedCall(view, [whole], {}, self.places.here(), next(_ORDER)), 0)
        return tensor

    def _sources(self, things: Iterable[Any], tensors: list[Tensor]) -> list[Any]:
        own = []
        for thing in things:
            kind = type(thing)
            if kind is Parameter:
                tensors.append(thing)
            elif kind is tuple or kind is list:
                thing = kind(self._sources(thing, tensors))
            elif kind is Tensor or (kind is not int and isinstance(thing, Tensor)):
                tensors.append(thing)
                thing = self.source_of(thing)
            own.append(thing)
        return own

    def call(
        self,
        func: Any,
        name: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        inside: Inside | None = None,
    ) -> Any:
        """Run it, and keep it. If keeping it fails, its results become inputs of the step."""
        tensors: list[Tensor] = []
        call: TapedCall | None
        try:
            place, own = self.places.of(sys._getframe(2)), self._sources(args, tensors)
            call = TapedCall(func, own, kwargs, place, next(_ORDER), _is_grad_enabled())
            is_special = _is_special.get(name, True) or _is_autocast_enabled()
            if kwargs or inside or is_special or not tensors or forward_ad._current_level >= 0:
                call = self._completed(call, name, args, tensors, inside)
        except Exception:
            call = None
        result = inside.finish() if inside else func(*args, **kwargs)
        if call is None:
            return result
        try:
            if call.writes:
                self._end_write(call, args[0])
            elif type(result) is Tensor and result.requires_grad and not result.is_leaf:
                # By far the commonest case. A call such as `to` may return what it was given.
                if result is not tensors[0] and result is not tensors[-1]:
                    self._remember(result, Source(call, 0))
            else:
                self._end(call, result, tensors, bool(inside))
        except Exception:
            pass
        return result

    def _completed(
        self,
        call: TapedCall,
        name: str,
        args: Sequence[Any],
        tensors: list[Tensor],
        inside: Inside | None,
    ) -> TapedCall | None:
        """With its keywords and its circumstances. None if it cannot be replayed."""
        writes, is_random = _facts(name)
        _is_special[name] = writes or is_random
        if kwargs := call.kwargs:
            call.kwargs = dict(zip(kwargs, self._sources(kwargs.values(), tensors), strict=True))
            writes = writes or bool(kwargs.get("inplace"))
            if kwargs.get("generator") is not None or kwargs.get("out") is not None:
                return None  # a replay would advance the one, and overwrite the other
        if not (tensors or is_random) or (writes and not isinstance(args[0], Tensor)):
            return None
        if inside:
            call.grad_enabled = inside.grad_enabled
        if is_random and not is_capturing():
            call.random_state = random_state()
        if tensors:
            call.autocast = autocast_on(tensors[0])
        if forward_ad._current_level >= 0:
            earlier = among((call.args, call.kwargs), Source)
            call.is_dual = name == "_make_dual" or any(x.call.is_dual for x in earlier)
        if writes:
            self._begin_write(call, tensors)
        return call

    def _end(self, call: TapedCall, result: Any, tensors: list[Tensor], has_begun: bool) -> None:
        # Autograd gives the results of a custom function their gradient only later.
        moves = has_begun and call.grad_enabled and any(x.requires_grad for x in tensors)
        given, is_kept = [*map(id, tensors)], False
        for index, output in enumerate(among(result, Tensor)):
            if id(output) not in given:
                moves = moves or (output.requires_grad and not output.is_leaf)
                call.is_batched = call.is_batched or is_batchedtensor(output)
                self._remember(output, Source(call, index))
                is_kept = True
        if is_kept and not (moves or call.is_dual or call.is_batched):
            self.loosen(call)

    def loosen(self, call: TapedCall) -> None:
        """For a call that has no gradient."""
        sizes: list[int] = []
        call.moves, call.args = False, _loosened(call.args, sizes)
        if call.kwargs:
            call.kwargs = dict(
                zip(call.kwargs, _loosened(call.kwargs.values(), sizes), strict=True)
            )
        size, recent = sum(sizes), self._recent
        recent.append((weakref.ref(call), size))
        self._recent_bytes += size
        self._largest_input = max(self._largest_input, size)
        while (
            len(recent) > _MOST_CALLS_WITHOUT_A_GRADIENT
            or self._recent_bytes > _MOST_BYTES_WITHOUT_A_GRADIENT + self._largest_input
        ):
            oldest, size = recent.popleft()
            self._recent_bytes -= size
            if (old := oldest()) is not None:
                _release(old)

    def _begin_write(self, call: TapedCall, tensors: list[Tensor]) -> None:
        """It is kept as a call that returns a changed copy."""
        target, base = tensors[0], tensors[0]._base
        earlier = among((call.args, call.kwargs), Source)
        call.writes, call.is_batched = True, any(x.call.is_batched for x in earlier)
        has_gradient = call.grad_enabled and any(x.requires_grad for x in tensors)
        is_inner = target.requires_grad and not target.is_leaf
        call.moves = has_gradient or is_inner or call.is_dual or call.is_batched
        if call.moves:
            call.args[0] = self._before_write(target)
            if base is not None and is_plain(base) and not call.is_batched:
                call.kwargs = {**call.kwargs, _BASE: self._before_write(base)}

    def _end_write(self, call: TapedCall, target: Tensor) -> None:
        if not call.moves:
            if isinstance(call.args[0], Source) and target._base is None:
                self._remember(target, Source(call, 0))
            self.loosen(call)
            self.on_write(target, call)
            return
        self._remember(target, Source(call, 0))
        if _BASE in call.kwargs:  # another call puts the view back in its base
            base, parts = target._base, [call.kwargs.pop(_BASE), Source(call, 0)]
            write = partial(Layout.of(base).write, Layout.of(target))
            self._remember(base, Source(TapedCall(write, parts, {}, call.place, next(_ORDER)), 0))

    def _before_write(self, tensor: Tensor) -> Source | Tensor:
        source = self.source_of(tensor)
        if isinstance(source, Source) and source.kept is None:
            return source
        return tensor.detach().clone().requires_grad_(tensor.requires_grad)


_BASE = "the base of its target"


def _loosened(things: Iterable[Any], sizes: list[int]) -> list[Any]:
    own = []
    for thing in things:
        kind = type(thing)
        if kind is Source:
            if thing.call.moves:
                thing = Faint(weakref.ref(thing.call), thing.output)
            elif (
                thing.kept is not None and thing.kept.ndim
            ):  # a single number costs nothing to keep
                thing = Source(thing.call, thing.output)
        elif kind is Parameter:
            thing = Faint(weakref.ref(thing))
        elif kind is tuple or kind is list:
            thing = kind(_loosened(thing, sizes))
        elif isinstance(thing, Tensor):
            sizes.append(thing.numel() * thing.itemsize)
            # With its graph, it would keep every activation of its step.
            thing = thing.detach() if thing.requires_grad and not thing.is_leaf else thing
        own.append(thing)
    return own


def calls_behind(sources: Iterable[Any]) -> set[TapedCall]:
    """Those through which a gradient may pass."""
    found: set[TapedCall] = set()
    pending = list(sources)
    for thing in pending:
        if type(thing) is Source:
            call = thing.call
            if call.moves and call not in found:
                found.add(call)
                pending += call.args or ()
                pending += call.kwargs.values()
        elif type(thing) is tuple or type(thing) is list:
            pending += thing
    return found


def _release(call: TapedCall) -> None:
    call.args, call.kwargs, call.random_state = None, {}, None


def release(sources: Iterable[Any]) -> None:
    """As autograd frees its buffers, so that a kept loss holds no batch."""
    for call in calls_behind(sources):
        _release(call)
