"""Every tensor that a function takes or owns, and a call with other numbers in them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gradharness.frameworks.torch.realsize import layouts, settings
from gradharness.frameworks.torch.realsize.bounds import KernelBounds
from gradharness.frameworks.torch.realsize.graph import AutogradGraph
from gradharness.frameworks.torch.realsize.interpreter import interpreting
from gradharness.frameworks.torch.realsize.state import (
    Modules,
    UndoingWrites,
    owner_of,
    variables_of,
)
from gradharness.frameworks.torch.realsize.trees import (
    STATEFUL,
    TENSORS,
    has_known_dtype,
    results_in,
)
from gradharness.frameworks.torch.recorder.kernels import is_plain, to_array
from gradharness.realsize.memory import refuse_unless_it_fits
from gradharness.realsize.subject import Draw, Leaf, Request, Role, integers_in
from gradharness.record.sites import through_caller


@dataclass
class Placed:
    """The tensors of one call."""

    args: tuple[Any, ...] = ()
    tensors: dict[str, Tensor] = field(default_factory=dict)  # by leaf
    anchors: dict[str, Tensor] = field(default_factory=dict)  # where each one's gradient arrives


class Inventory:
    def __init__(self, request: Request) -> None:
        self._request, self._modules, self._bounds = request, Modules(), KernelBounds()
        self._tensors: dict[str, Tensor] = {}  # the user's own, by leaf
        self._aliases: dict[str, str] = {}  # second names for a tensor within one object
        self.leaves: dict[str, Leaf] = {}
        self.left_out: list[str] = []
        self.is_compiled = request.compiled
        self._find_arguments()
        self._find_owned()

    @property
    def device(self) -> torch.device:
        devices = [x.device for x in self._tensors.values() if x.device.type != "cpu"]
        return torch.device(self._request.device or (devices or ["cpu"])[0])

    @property
    def stated_sizes(self) -> set[int]:
        return integers_in(
            [self._request.args, self._request.function, *self._modules.attributes()]
        )

    def _find_arguments(self) -> None:
        free_axes: dict[str, int] = {}
        for name, argument in zip(self._request.names, self._request.args, strict=True):
            firsts: dict[int, str] = {}
            for place, tensor in TENSORS.arrays(argument, name):
                if not is_plain(tensor) or not has_known_dtype(tensor):
                    self.left_out.append(f"{place.name}: held fixed, since it is no plain tensor")
                elif place.is_rigid and id(tensor) in firsts:
                    self._aliases[place.name] = firsts[id(tensor)]
                else:
                    self._tensors[place.name], firsts[id(tensor)] = tensor, place.name
                    free_axes[place.name] = 0 if place.is_rigid else tensor.ndim
        self._refuse_unless_it_fits()
        for name, x in self._tensors.items():
            self.leaves[name] = Leaf(
                name, to_array(x), Role.ARGUMENT, x.requires_grad, free_axes[name]
            )

    def _refuse_unless_it_fits(self) -> None:
        refuse_unless_it_fits({name: tuple(x.shape) for name, x in self._tensors.items()})

    def _find_owned(self) -> None:
        """A first call meets every module, and each tensor that has a gradient or is written."""
        function = self._request.function
        variables = variables_of(function)
        for name, argument in zip(self._request.names, self._request.args, strict=True):
            variables |= {place.name: x for place, x in STATEFUL.arrays(argument, name)}
        for thing in (owner_of(function), *variables.values()):
            self._modules.add(thing)
        had_compiler = settings.has_compiler()
        graph, written = self._first_call()
        if settings.has_compiler() and not had_compiler:  # the function itself imported it
            graph, written = self._first_call()
        self._modules.add(owner_of(function))  # a lazy one has its weights only now
        names = {id(thing): name for name, thing in variables.items()}
        loose = [*graph.leaves.values(), *written, *variables.values()]
        owned = [*self._modules.tensors(function, names)]
        owned += [(names.get(id(x), f"tensor{k}"), x) for k, x in enumerate(loose, 1)]
        seen: set[int] = set()
        for name, tensor in owned:
            if isinstance(tensor, Tensor) and id(tensor) not in seen:
                seen.add(id(tensor))
                self._add_owned(name, tensor, id(tensor) in graph.earlier_leaves)
        self._refuse_unless_it_fits()

    def _add_owned(self, name: str, tensor: Tensor, is_used_before: bool) -> None:
        if is_used_before or not tensor.is_leaf:
            self.left_out.append(f"{name}: held fixed, since its graph was begun before the call")
        elif is_plain(tensor) and has_known_dtype(tensor) and not tensor.is_inference():
            while name in self.leaves:
                name = f"self.{name}"
            is_weight = tensor.requires_grad or isinstance(tensor, torch.nn.Parameter)
            role = Role.WEIGHT if is_weight else Role.STATE
            self.leaves[name] = Leaf(name, to_array(tensor), role, tensor.requires_grad)
            self._tensors[name] = tensor

    def _first_call(self) -> tuple[AutogradGraph, list[Tensor]]:
        """If it raises, the check will say so in its own time."""
        example = Draw.of_example(self.leaves)
        results: dict[str, Tensor] = {}

        def note_compiled() -> None:
            self.is_compiled = True

        with (
            settings.eagerly(note_compiled),
            self._modules.noting(),
            self.placing(example) as placed,
        ):
            start, writes = (
                torch.autograd._get_sequence_nr(),
                UndoingWrites([*placed.tensors.values()]),
            )
            with suppress(Exception), writes:
                results = results_in(through_caller(self._request.function, placed.args))
            written = writes.undo()
        return AutogradGraph([*results.values()], start), written

    @contextmanager
    def placing(self, draw: Draw, attaches: bool = True) -> Iterator[Placed]:
        """Within this the weights hold the draw's numbers. `attaches` is for reverse mode."""
        with ExitStack() as stack:
            stack.enter_context(settings.calling(draw.seed, self.device, not self.is_compiled))
            self._bounds.is_example = draw.is_example
            stack.enter_context(interpreting(self._bounds))
            stack.callback(self._modules.restore)
            placed = Placed()
            for name, leaf in self.leaves.items():
                tensor = anchor = self.tensor(name, draw)
                if leaf.role is not Role.ARGUMENT:
                    tensor = anchor = _swapped(stack, self._tensors[name], tensor, leaf.moves)
                elif leaf.moves and attaches:
                    tensor = layouts.Attach.apply(anchor := layouts.anchor_for(tensor), [tensor])
                placed.tensors[name] = tensor
                placed.anchors |= {name: anchor} if leaf.moves else {}
            placed.args = self.filled(placed.tensors)
            yield placed

    def tensor(self, name: str, draw: Draw) -> Tensor:
        own, leaf, array = self._tensors[name], self.leaves[name], draw.arrays[name]
        is_as_given = name not in draw.layouts and tuple(own.shape) == array.shape
        # Other numbers do not repeat as those of an expanded example do.
        if is_as_given and (0 not in own.stride() or array.strides == leaf.example.strides):
            strides = own.stride()
        else:
            strides = layouts.strides_for(array.shape, draw.layouts.get(name, "contiguous"))
        return layouts.laid_out(array, strides, self._request.device or own.device, own.numel())

    def filled(self, tensors: dict[str, Tensor]) -> tuple[Any, ...]:
        """The arguments, with these tensors for their leaves."""
        every = tensors | {alias: tensors[name] for alias, name in self._aliases.items()}
        return self._request.filled(TENSORS, every)


def _swapped(undo: ExitStack, owned: Tensor, numbers: Tensor, moves: bool) -> Tensor:
    """The tensor stays the same object, so whatever refers to it gets the new numbers."""
    data, gradient, asks = owned.data, owned.grad, owned.requires_grad

    def put_back() -> None:
        owned.grad, owned.data = None, data
        owned.requires_grad_(asks).grad = gradient

    undo.callback(put_back)
    owned.grad, owned.data = None, numbers
    return owned.requires_grad_(moves)
