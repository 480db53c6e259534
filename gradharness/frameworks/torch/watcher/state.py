"""What outlives a step: weights, buffers and an optimiser's state, and who wrote each last.

Each is measured where it is written, but read only with the next step's gradients.
"""

import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from gradharness.frameworks.torch.watcher import gauge
from gradharness.frameworks.torch.watcher.places import Place
from gradharness.frameworks.torch.watcher.tape import TapedCall

_WRITES_KEPT = 8  # of one buffer, between two reads


@dataclass
class OptimiserStep:
    """One `step` of an optimiser, with what a diagnosis must know if that is gone by then."""

    optimizer: "weakref.ref[Any]"
    name: str
    place: Place
    groups: list[dict[str, Any]]  # its settings, with ids for the weights
    dtypes: dict[int, torch.dtype]

    def tensor(self, weight: int, slot: str) -> Tensor | None:
        if (optimizer := self.optimizer()) is None:
            return None
        own = next(
            (x for g in optimizer.param_groups for x in g["params"] if id(x) == weight), None
        )
        return optimizer.state.get(own, {}).get(slot) if slot else own


class Key(NamedTuple):
    owner: int  # the id of a weight, or of a module
    slot: str = ""  # `grad`, or the name of a buffer or of a part of an optimiser's state
    is_buffer: bool = False


class Measure(NamedTuple):
    norm: Tensor
    writer: OptimiserStep | TapedCall | None = None


class Spoiled(NamedTuple):
    key: Key
    tensor: Tensor | None  # None if it is gone
    writers: list[OptimiserStep | TapedCall]


class State:
    def __init__(self) -> None:
        self.unread: dict[Key, Measure] = {}
        self.largest_weight = math.nan
        self._was_finite: dict[Key, bool] = {}
        self._first_sight: dict[Key, Tensor] = {}
        self._modules: dict[int, weakref.ref[Module]] = {}
        self._by_storage: dict[int, Key] = {}
        self._writes: dict[Key, list[TapedCall]] = {}
        self._optimizers: weakref.WeakSet[Any] = weakref.WeakSet()

    def see_module(self, module: Module) -> None:
        """Before it first runs, since a buffer may hold infinities by design."""
        if (buffers := _buffers_of(module)) and not gauge.is_capturing():
            self._modules[id(module)] = weakref.ref(module, partial(self._modules.pop, id(module)))
            with gauge.unobserved():
                self._first_sight |= zip(buffers, gauge.norms([*buffers.values()]), strict=True)
                self._by_storage |= {_storage(x): key for key, x in buffers.items()}

    def buffers(self) -> dict[Key, Tensor]:
        modules = filter(None, [module() for module in list(self._modules.values())])
        return {key: x for module in modules for key, x in _buffers_of(module).items()}

    def note_write(self, target: Tensor, call: TapedCall, written: Tensor | None = None) -> None:
        """`written` is what the target now holds, if that has other memory."""
        if (key := self._by_storage.get(_storage(target))) is None or gauge.is_capturing():
            return
        if key.is_buffer:
            self._writes[key] = [*self._writes.get(key, ())[1 - _WRITES_KEPT :], call]
        elif key.slot != "grad" or _is_the_users(call):
            with gauge.unobserved():  # by a norm that cannot overflow, as the tensor is not kept
                numbers = gauge.numbers_of(target if written is None else written)
                norm = torch.linalg.vector_norm(numbers, math.inf if numbers.numel() else 2)
            self.unread[key] = Measure(norm, call)

    def note_update(self, optimizer: Any, place: Place, largest_gradient: float) -> None:
        groups = optimizer.param_groups
        weights = [x for group in groups for x in group["params"] if x.requires_grad]
        settings = [group | {"params": [*map(id, group["params"])]} for group in groups]
        dtypes = {id(x): x.dtype for x in weights}
        update = OptimiserStep(
            weakref.ref(optimizer), type(optimizer).__name__, place, settings, dtypes
        )
        written = {key for key, x in self.unread.items() if isinstance(x.writer, TapedCall)}
        tensors = {Key(id(x)): x for x in weights if Key(id(x)) not in written}
        # Its state follows from the gradients, so it can overflow only if their squares are large.
        limit = min((torch.finfo(x).max for x in set(dtypes.values())), default=0) ** 0.5 / 4
        if not largest_gradient < limit or optimizer not in self._optimizers:
            self._optimizers.add(optimizer)
            for weight in weights:
                parts = optimizer.state.get(weight, {}).items()
                tensors |= {Key(id(weight), str(name)): x for name, x in parts if _is_floating(x)}
        for key, norm in zip(tensors, gauge.norms([*tensors.values()]), strict=True):
            self.unread[key] = Measure(norm, update)

    def measure(self, weights: Sequence[Tensor] = ()) -> list[Tensor]:
        """The norms for `settle`. The weights are the step's, if one has just been taken."""
        buffers = self.buffers()
        rest = {Key(id(x)): x for x in weights if Key(id(x)) not in self.unread} | buffers
        self.unread |= zip(rest, map(Measure, gauge.norms([*rest.values()])), strict=True)
        if weights:
            self._by_storage = {_storage(x): key for key, x in buffers.items()}
            for weight in (x for x in weights if x.is_leaf):
                self._by_storage[_storage(weight)] = Key(id(weight))
                if weight.grad is not None:
                    self._by_storage[_storage(weight.grad)] = Key(id(weight), "grad")
        return [*self._first_sight.values(), *(x.norm for x in self.unread.values())]

    def settle(self, sizes: Iterable[float], weights: Sequence[Tensor] = ()) -> Spoiled | None:
        """The first that was finite, and is no longer."""
        sizes, spoiled = iter(sizes), []
        before = self._was_finite | {key: math.isfinite(next(sizes)) for key in self._first_sight}
        now = dict(zip(self.unread, sizes, strict=False))
        unread, writes = self.unread, self._writes
        self.unread, self._writes, self._first_sight = {}, {}, {}
        is_finite = {key: math.isfinite(size) for key, size in now.items()}
        self.largest_weight = max((x for key, x in now.items() if not key.slot), default=math.nan)
        live = {} if all(is_finite.values()) else {Key(id(x)): x for x in weights} | self.buffers()
        for key in (key for key in now if not is_finite[key] and key.slot != "grad"):
            writer = unread[key].writer
            tensor = writer.tensor(*key[:2]) if isinstance(writer, OptimiserStep) else live.get(key)
            if tensor is not None:
                is_finite[key] = gauge.is_finite(tensor)
            elif isinstance(writer, OptimiserStep) and writer.dtypes[key.owner] != torch.float16:
                is_finite[key] = not math.isnan(now[key])  # an infinity may be the norm's own
            # A mere leaf may be a batch, at the address of an earlier one.
            is_state = writer is not None or key.is_buffer or isinstance(tensor, Parameter)
            is_news = before.get(key, writer is not None and bool(key.slot or math.isnan(now[key])))
            if is_state and is_news and not is_finite[key]:
                gradient = key._replace(slot="grad")
                earlier = [unread[gradient].writer] if not is_finite.get(gradient, True) else []
                writers = [*earlier, *writes.get(key, ()), writer]
                spoiled.append(Spoiled(key, tensor, [x for x in writers if x is not None]))
        # Weights of another model, as of a GAN's other half, are known again at their own step.
        kept = {key: x for key, x in before.items() if len(before) < 16 * len(now) or not x}
        self._was_finite = kept | is_finite
        return next((x for x in spoiled if not _is_a_mask(x)), None)


def _is_a_mask(spoiled: Spoiled) -> bool:
    """As a buffer of minus infinity is, or one that is reset to an infinity."""
    if not spoiled.key.is_buffer or (tensor := spoiled.tensor) is None or tensor.isnan().any():
        return False
    names = [getattr(x.func, "__name__", "") for x in spoiled.writers if isinstance(x, TapedCall)]
    return not tensor.isposinf().any() or any("fill" in name for name in names)


def _is_floating(thing: Any) -> bool:
    return isinstance(thing, Tensor) and thing.is_floating_point()


def _buffers_of(module: Module) -> dict[Key, Tensor]:
    named = module._buffers.items()
    lazy = torch.nn.parameter.UninitializedBuffer
    return {
        Key(id(module), k, True): x for k, x in named if _is_floating(x) and type(x) is not lazy
    }


def _storage(tensor: Tensor) -> int:
    try:
        return int(tensor.untyped_storage()._cdata)
    except (RuntimeError, NotImplementedError):  # a sparse tensor, or a transform's wrapper
        return id(tensor)


def _is_the_users(call: TapedCall) -> bool:
    """Not the scaling by which torch clips gradients, which makes no NaN."""
    return getattr(call.func, "__name__", "") not in ("mul_", "zero_")
