"""What a function keeps between calls: finding it, naming it, and putting it back."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._python_dispatch import TorchDispatchMode

from gradharness.frameworks.torch.recorder.aten import AtenCall
from gradharness.frameworks.torch.recorder.kernels import among, is_plain


class Modules:
    def __init__(self) -> None:
        self._roots: list[Module] = []
        self._attributes: dict[int, tuple[Module, dict[str, Any]]] = {}
        self._generators: list[tuple[torch.Generator, Tensor]] = []

    def add(self, thing: Any) -> None:
        if isinstance(thing, torch.Generator):
            self._generators.append((thing, thing.get_state()))
        if not isinstance(thing, Module) or id(thing) in self._attributes:
            return
        if any(map(torch.nn.parameter.is_lazy, thing.parameters())):
            return  # its first call gives it weights
        self._roots.append(thing)
        for module in thing.modules():
            if id(module) not in self._attributes:
                self._attributes[id(module)] = (
                    module,
                    {k: _copy(x) for k, x in vars(module).items()},
                )
                for generator in among([*vars(module).values()], torch.Generator):
                    self.add(generator)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Each module that is called, before it can change."""
        hook = torch.nn.modules.module.register_module_forward_pre_hook(lambda x, _: self.add(x))
        try:
            yield
        finally:
            hook.remove()

    def restore(self) -> None:
        """Their attributes, such as a cache or a buffer that was assigned anew."""
        for module, attributes in self._attributes.values():
            own = vars(module)
            for name in own.keys() - attributes.keys():
                del own[name]
            for name, value in attributes.items():
                if type(value) is dict and type(own.get(name)) is dict:
                    own[name].clear()  # in place, since compiled code may hold it
                    own[name].update(value)
                elif type(value) is list and type(own.get(name)) is list:
                    own[name][:] = value
                else:
                    own[name] = _copy(value)
        for generator, state in self._generators:
            generator.set_state(state)

    def attributes(self) -> list[dict[str, Any]]:
        return [attributes for _, attributes in self._attributes.values()]

    def tensors(self, function: Any, variables: dict[int, str]) -> Iterator[tuple[str, Tensor]]:
        """The checked module's own have no prefix."""
        inner = {id(x) for root in self._roots for x in root.modules() if x is not root}
        for root in (root for root in self._roots if id(root) not in inner):
            name = variables.get(id(root), type(root).__name__)
            prefix = "" if root is owner_of(function) else name
            for key, tensor in (*root.named_parameters(prefix), *root.named_buffers(prefix)):
                yield key.replace("_orig_mod.", ""), tensor


def _copy(value: Any) -> Any:
    return copy.copy(value) if type(value) in (dict, list) else value


class UndoingWrites(TorchDispatchMode):
    """Notes each tensor that a call writes to but did not make, and puts its numbers back."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import all of Dynamo

    def __init__(self, own: list[Tensor]) -> None:
        super().__init__()
        self._known = {x.untyped_storage()._cdata for x in own}
        self._before: list[tuple[Tensor, Tensor]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = AtenCall(func, args, kwargs or {})
        if not isinstance(func, torch._ops.OpOverload):
            return call.run()
        for tensor in filter(is_plain, (*call.written, *call.statistics)):
            if tensor.untyped_storage()._cdata not in self._known:
                whole = tensor if tensor._base is None else tensor._base
                self._known.add(tensor.untyped_storage()._cdata)
                self._before.append((whole, whole.detach().clone()))
        result = call.run()
        if not func.is_view or call.name == "lift_fresh":
            self._known |= {
                x.untyped_storage()._cdata for x in among(result, Tensor) if is_plain(x)
            }
        return result

    def undo(self) -> list[Tensor]:
        for tensor, numbers in self._before:
            tensor.data.copy_(numbers)
        return [tensor for tensor, _ in self._before]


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
