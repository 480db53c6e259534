"""Calling a torch function with other numbers in its arguments and weights, and leaving no trace."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils import _pytree

from gradharness.backends.base import NotRun
from gradharness.errors import UsageError
from gradharness.frameworks.torch.realsize import layouts, settings
from gradharness.frameworks.torch.realsize.backward import pull_back
from gradharness.frameworks.torch.realsize.graph import Graph
from gradharness.frameworks.torch.realsize.modules import Modules, owner_of, variables_of
from gradharness.frameworks.torch.realsize.replay import Listener, TorchReplay
from gradharness.frameworks.torch.recorder.calls import Calls
from gradharness.frameworks.torch.recorder.kernels import can_move, is_plain, to_array
from gradharness.inputs.trees import Opened, Trees, open_plain
from gradharness.realsize.memory import refuse_unless_it_fits
from gradharness.realsize.numbers import Arrays, coarsest
from gradharness.realsize.rule import is_close
from gradharness.realsize.subject import (
    RESULT,
    Draw,
    Leaf,
    Request,
    Role,
    Step,
    Subject,
    Write,
    choose_moving,
)
from gradharness.record.model import Record
from gradharness.record.sites import through_caller

_MOST_REPLAYS = 3


def _open(thing: Any) -> Opened | None:
    if isinstance(thing, torch.nn.Module):
        return None
    is_registered = type(thing) in _pytree.SUPPORTED_NODES
    if (plain := open_plain(thing)) and not (plain.is_rigid and is_registered) or not is_registered:
        return plain
    children, structure = _pytree.tree_flatten(thing, is_leaf=lambda x: x is not thing)
    return Opened({f"[{k}]": x for k, x in enumerate(children)}, structure.unflatten)


_TENSORS = Trees(lambda thing: isinstance(thing, Tensor), _open)
_OTHERS = Trees(lambda thing: isinstance(thing, torch.nn.Module | torch.Generator), _open)


@dataclass
class _Call:
    args: tuple[Any, ...] = ()
    tensors: dict[str, Tensor] = field(default_factory=dict)  # by leaf
    anchors: dict[str, Tensor] = field(default_factory=dict)  # where each one's gradient arrives


class TorchSubject(Subject):
    layouts = layouts.LAYOUTS

    def __init__(self, request: Request) -> None:
        self._request, self._eager = request, request.function
        self._modules, self._owned = Modules(), dict[str, Tensor]()
        self._aliases: dict[str, str] = {}  # in one object, as a distribution's `logits` is
        self._repairs: list[Callable[[], object]] = []
        self._replays: dict[object, TorchReplay] = {}
        self.leaves, self.left_out = {}, list[str]()
        self._given = self._arguments()
        devices = [x.device for x in self._given.values() if x.device.type != "cpu"]
        self._device = torch.device(request.device or (devices or ["cpu"])[0])
        self._find_owned()
        choose_moving(self.leaves.values(), request.wrt)
        self.device, self._function = self._device.type, self._eager
        if request.compiled:
            self._function, self.is_compiled = _compiled(self._eager), True

    def _arguments(self) -> dict[str, Tensor]:
        found, firsts = {}, {}
        for name, argument in zip(self._request.names, self._request.args, strict=True):
            for place, tensor in _TENSORS.arrays(argument, name):
                if not is_plain(tensor) or tensor.element_size() == 1 and can_move(tensor):
                    self.left_out.append(f"{place.name} is held fixed, since it is no plain tensor")
                elif place.is_rigid and (name, id(tensor)) in firsts:
                    self._aliases[place.name] = firsts[name, id(tensor)]
                else:
                    found[place.name], firsts[name, id(tensor)] = (place, tensor), place.name
        refuse_unless_it_fits({name: tuple(x.shape) for name, (_, x) in found.items()})
        for name, (place, x) in found.items():
            free_axes = 0 if place.is_rigid else x.ndim
            self.leaves[name] = Leaf(name, to_array(x), Role.ARGUMENT, x.requires_grad, free_axes)
        return {name: tensor for name, (_, tensor) in found.items()}

    def _find_owned(self) -> None:
        """By a first call, which meets every module and every tensor that has a gradient."""
        variables = variables_of(self._eager)
        for name, argument in zip(self._request.names, self._request.args, strict=True):
            variables |= {place.name: x for place, x in _OTHERS.arrays(argument, name)}
        names = {id(thing): name for name, thing in variables.items()}
        for thing in (owner_of(self._eager), *variables.values()):
            self._modules.add(thing)
        had_compiler, graph = settings.has_compiler(), self._first_call()
        if settings.has_compiler() and not had_compiler:
            graph = self._first_call()
        self._modules.add(owner_of(self._eager))  # a lazy one has its weights only now
        owned = [*self._modules.tensors(self._eager, names)]
        reached = graph.leaves.values() if graph else ()
        owned += [(names.get(id(x), f"weight{k}"), x) for k, x in enumerate(reached, 1)]
        seen = set[int]()
        for name, tensor in owned:
            if id(tensor) in seen or not is_plain(tensor):
                continue
            seen.add(id(tensor))
            if graph and id(tensor) in graph.earlier_leaves:
                self.left_out.append(f"{name} is held fixed: something was computed from it before")
                continue
            while name in self.leaves or name in self._owned:
                name = f"self.{name}"
            self._owned[name] = tensor
        every = {**self._given, **self._owned}
        refuse_unless_it_fits({name: tuple(x.shape) for name, x in every.items()})
        for name, tensor in self._owned.items():
            is_weight = tensor.requires_grad or isinstance(tensor, torch.nn.Parameter)
            role = Role.WEIGHT if is_weight else Role.STATE
            self.leaves[name] = Leaf(name, to_array(tensor), role, tensor.requires_grad)
        if not self._given and self._owned and not self._request.device:
            self._device = next(iter(self._owned.values())).device

    def _first_call(self) -> Graph | None:
        """None if it raises, which the check will say in its own time."""
        example = Draw({name: leaf.example for name, leaf in self.leaves.items()}, lambda *_: None)

        def note_compiled() -> None:
            self.is_compiled = True

        try:
            with (
                settings.eagerly(note_compiled),
                self._modules.noting(),
                self._calling(example) as call,
            ):
                start = torch.autograd._get_sequence_nr()
                results = self._results(through_caller(self._eager, call.args))
                graph = Graph([*results.values()], start)
        except Exception:
            return None
        finally:
            self._modules.restore(with_buffers=True)
        return graph

    @contextmanager
    def _calling(self, draw: Draw, attaches: bool = True) -> Iterator[_Call]:
        with ExitStack() as stack:
            stack.enter_context(settings.calling(draw.seed, self._device, not self.is_compiled))
            stack.callback(self._put_back)
            call = _Call()
            for name, array in draw.arrays.items():
                tensor = self._tensor(name, array, draw)
                if (owned := self._owned.get(name)) is not None:
                    _swap(stack, owned, tensor, self.leaves[name].moves)
                    tensor = anchor = owned
                elif self.leaves[name].moves and attaches:
                    tensor = layouts.Attach.apply(anchor := layouts.anchor_for(tensor), [tensor])
                if self.leaves[name].moves and attaches:
                    call.anchors[name] = anchor
                call.tensors[name] = tensor
            call.args = self._filled(call.tensors)
            yield call

    def _put_back(self) -> None:
        for repair in self._repairs:
            repair()
        self._modules.restore()

    def _tensor(self, name: str, array: Any, draw: Draw) -> Tensor:
        own = self._given[name] if name in self._given else self._owned[name]
        layout = draw.layouts.get(name)
        is_as_given = layout is None and tuple(own.shape) == array.shape
        if is_as_given and 0 in own.stride() and array is not self.leaves[name].example:
            is_as_given = False  # other numbers do not repeat as the example's do
        strides = (
            own.stride()
            if is_as_given
            else layouts.strides_for(array.shape, layout or "contiguous")
        )
        device = self._device if self._request.device else own.device
        return layouts.laid_out(array, strides, device, own.numel() if name in self._given else 0)

    def _filled(self, tensors: dict[str, Tensor]) -> tuple[Any, ...]:
        every = tensors | {alias: tensors[name] for alias, name in self._aliases.items()}
        pairs = zip(self._request.args, self._request.names, strict=True)
        return tuple(_TENSORS.filled(argument, name, every) for argument, name in pairs)

    @staticmethod
    def _results(result: Any) -> dict[str, Tensor]:
        found = {id(x): (place.name, x) for place, x in _TENSORS.arrays(result, RESULT)[::-1]}
        is_object = any(place.is_rigid for place, _ in _TENSORS.arrays(result, RESULT))
        pairs = (
            [*found.values()][::-1]
            if is_object
            else [(p.name, x) for p, x in _TENSORS.arrays(result, RESULT)]
        )
        return {name: x for name, x in pairs if can_move(x) and x.numel() and x.element_size() > 1}

    def _call(self, args: tuple[Any, ...]) -> dict[str, Tensor]:
        with settings.compiling() if self.is_compiled else nullcontext():
            return self._results(through_caller(self._function, args))

    def values(self, draw: Draw) -> Arrays:
        """With gradients on, since some modules take another path without."""
        with self._calling(draw) as call:
            return {name: to_array(x) for name, x in self._call(call.args).items()}

    def accepts(self, draw: Draw) -> bool:
        with suppress(Exception), settings.eagerly(), self._calling(draw) as call:
            through_caller(self._eager, call.args)
            return True
        return False

    def step(self, draw: Draw, twice: bool = False) -> Step:
        with self._calling(draw) as call:
            before = {name: _state_of(x) for name, x in call.tensors.items()} if twice else {}
            start = torch.autograd._get_sequence_nr()
            results = self._call(call.args)
            step = Step({name: to_array(x.detach().clone()) for name, x in results.items()})
            step.writes = [Write(name, "forward") for name in self._written(call, before)]
            graph = Graph([*results.values()], start)
            watched = {
                name: call.tensors[name]
                for name in before
                if self.leaves[name].role is not Role.STATE
            }
            with settings.compiling() if self.is_compiled else nullcontext():
                pull_back(
                    step,
                    draw,
                    results,
                    call.anchors,
                    graph,
                    watched if twice else None,
                    not self.is_compiled,
                )
        return step

    def _written(self, call: _Call, before: dict[str, tuple[int, int, Any]]) -> Iterator[str]:
        """torch is told of a write to a differentiated argument by a new node, else by the version."""
        for name, (numbers, version, node) in before.items():
            leaf, tensor = self.leaves[name], call.tensors[name]
            if leaf.role is Role.STATE or layouts.fingerprint(tensor) == numbers:
                continue
            if leaf.moves and leaf.role is Role.ARGUMENT:
                is_told = tensor.grad_fn is not node
            else:  # batch norm updates its statistics unannounced
                is_told = tensor._version != version or (not leaf.moves and bool(self._replays))
            if not is_told:
                yield name

    def tangents(self, draw: Draw, tangents: Arrays) -> Arrays:
        if self.is_compiled:
            raise NotRun("compiled code has none")
        with self._calling(draw) as call:
            start = torch.autograd._get_sequence_nr()
            if lacking := Graph([*self._call(call.args).values()], start).without_jvp():
                raise NotRun(f"{lacking[0]} has no jvp")
        with self._calling(draw, attaches=False) as call, forward_ad.dual_level():
            duals = {
                name: forward_ad.make_dual(
                    call.tensors[name], layouts.viewed(np.array(x)).to(call.tensors[name].device)
                )
                for name, x in tangents.items()
            }
            pairs = {
                k: forward_ad.unpack_dual(x)
                for k, x in self._call(self._filled(call.tensors | duals)).items()
            }
            if all(pair.tangent is None for pair in pairs.values()):
                raise NotRun("no tangent reaches its results")
            return {
                k: to_array(torch.zeros_like(x) if own is None else own)
                for k, (x, own) in pairs.items()
            }

    def _recorded(self, draw: Draw, record: Record) -> tuple[dict[Any, str], Arrays]:
        """The leaves by their values in the record, and the results."""
        with (
            settings.eagerly(),
            settings.in_portable_ops(self._device),
            self._calling(draw) as call,
        ):
            calls = Calls(record)
            leaves = {calls.dispatch.contents.attached(x): name for name, x in call.tensors.items()}
            with calls.recording():
                results = self._results(through_caller(self._eager, call.args))
                calls.finish([*results.values()])
                with (
                    torch._C.DisableTorchFunction(),
                    torch.utils._python_dispatch._disable_current_modes(),
                ):
                    values = {name: to_array(x.detach().clone()) for name, x in results.items()}
            own = {x.untyped_storage()._cdata for x in call.tensors.values()}
            self._repairs = self._repairs or [
                x for x in record.repairs if x.func.__self__.untyped_storage()._cdata not in own
            ]
        return leaves, values

    def replay(self, draw: Draw) -> TorchReplay | None:
        key = *((x.shape, x.dtype) for x in draw.arrays.values()), *draw.layouts.values(), draw.seed
        if key in self._replays and self._replays[key].is_general:
            return self._replays[key]
        record = Record("torch")
        record.guide = listener = Listener(record)
        try:
            leaves, values = self._recorded(draw, record)
            if not self._replays:
                refuse_unless_it_fits(
                    {k: x.shape for k, x in draw.arrays.items()}, 8 * listener.size
                )
            replay = TorchReplay(record, leaves, [*values], self._device)
            del record, listener
            if replay.is_opaque or not self._gives(replay, draw, values):
                return None
        except UsageError:
            raise
        except Exception:
            return None
        self._replays = dict([*self._replays.items()][1 - _MOST_REPLAYS :]) | {key: replay}
        return replay

    def _gives(self, replay: TorchReplay, draw: Draw, values: Arrays) -> bool:
        """A kernel that writes through a pointer leaves no op in the record."""
        with settings.in_portable_ops(self._device):
            again = replay.run(draw.arrays, None, wide=False).values
        share = 4 * coarsest(values.values()).eps
        return all(
            is_close(x, y, share)
            or np.allclose(*(np.asarray(z, complex) for z in (x, y)), share, 0, True)
            for x, y in zip(again.values(), values.values(), strict=True)
        )

    def record(self, draw: Draw) -> Record:
        leaves, _ = self._recorded(draw, record := Record("torch"))
        for value, name in leaves.items():
            value.name, value.unseen_op = name, ""
        record.arguments = [value for value in leaves if value.moves]
        return record

    def arguments(self, draw: Draw) -> tuple[Any, ...]:
        tensors = {name: self._tensor(name, draw.arrays[name], draw) for name in self._given}
        kept = {
            name: x.clone(memory_format=torch.preserve_format) if x.is_contiguous() else x
            for name, x in tensors.items()
        }
        return self._filled(kept)


def _swap(undo: ExitStack, owned: Tensor, numbers: Tensor, moves: bool) -> None:
    """The tensor stays the same object, so whatever refers to it gets the new numbers."""
    data, gradient, asks = owned.data, owned.grad if owned.is_leaf else None, owned.requires_grad

    def put_back() -> None:
        owned.grad, owned.data = None, data
        owned.requires_grad_(asks).grad = gradient

    undo.callback(put_back)
    owned.grad, owned.data = None, numbers
    owned.requires_grad_(moves)


def _state_of(tensor: Tensor) -> tuple[int, int, Any]:
    return layouts.fingerprint(tensor), tensor._version, tensor.grad_fn


def _compiled(function: Callable[..., Any]) -> Any:
    """Around code of its own, so that what is compiled is not kept with the user's."""

    def call(*args: Any) -> Any:
        return function(*args)

    call.__code__ = call.__code__.replace()
    return torch.compile(call)
