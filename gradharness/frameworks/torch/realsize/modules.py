"""The modules that a function uses: finding them, naming their tensors, and putting them back."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module


class Modules:
    def __init__(self) -> None:
        self._seen: dict[int, Module] = {}  # with all that they hold
        self._roots: list[Module] = []
        self._states: list[tuple[Module, dict[str, Any]]] = []
        self._buffers: list[tuple[Tensor, Tensor]] = []
        self._generators: list[tuple[torch.Generator, Tensor]] = []

    def add(self, thing: Any) -> None:
        if isinstance(thing, torch.Generator):
            self._generators.append((thing, thing.get_state()))
        if not isinstance(thing, Module) or id(thing) in self._seen:
            return
        if any(map(torch.nn.parameter.is_lazy, thing.parameters())):
            return  # its first call gives it weights
        self._roots.append(thing)
        for module in thing.modules():
            if id(module) not in self._seen:
                self._seen[id(module)] = module
                self._states.append((module, _shallow(vars(module))))
                self._buffers += [(x, x.detach().clone()) for x in module.buffers(recurse=False)]
                for value in vars(module).values():
                    if isinstance(value, torch.Generator):
                        self.add(value)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Each module that is called, before it can change."""
        hook = torch.nn.modules.module.register_module_forward_pre_hook(lambda x, _: self.add(x))
        try:
            yield
        finally:
            hook.remove()

    def restore(self, with_buffers: bool = False) -> None:
        """Their attributes, such as a cache or a buffer that was assigned anew."""
        for module, state in self._states:
            own = vars(module)
            for name in own.keys() - state.keys():
                del own[name]
            for name, value in state.items():
                if type(value) in (dict, list) and type(own.get(name)) is type(value):
                    own[name].clear()  # in place, since compiled code may hold it
                    (own[name].update if isinstance(value, dict) else own[name].extend)(value)
                else:
                    own[name] = _shallow({name: value})[name]
        for generator, state_of_it in self._generators:
            generator.set_state(state_of_it)
        while with_buffers and self._buffers:
            buffer, numbers = self._buffers.pop()
            if not buffer.is_inference() and not torch.equal(buffer, numbers):
                buffer.data.copy_(numbers)

    def tensors(self, function: Any, variables: dict[int, str]) -> Iterator[tuple[str, Tensor]]:
        """The checked module's own have no prefix."""
        inner = {id(x) for root in self._roots for x in root.modules() if x is not root}
        for root in self._roots:
            if id(root) not in inner:
                name = (
                    ""
                    if root is owner_of(function)
                    else variables.get(id(root), type(root).__name__)
                )
                for key, tensor in (*root.named_parameters(name), *root.named_buffers(name)):
                    yield key.replace("_orig_mod.", ""), tensor


def _shallow(state: dict[str, Any]) -> dict[str, Any]:
    return {k: copy.copy(x) if type(x) in (dict, list) else x for k, x in state.items()}


def owner_of(function: Any) -> Any:
    inner = function.func if isinstance(function, partial) else function
    return getattr(inner, "__self__", inner)


def variables_of(function: Callable[..., Any]) -> dict[str, Any]:
    """What its code refers to, by name."""
    inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
    if not inspect.isfunction(inner):
        return {}
    try:
        found = inspect.getclosurevars(inner)
    except ValueError:  # a variable that it closes over has no value yet
        return {}
    return {**found.globals, **found.nonlocals}
