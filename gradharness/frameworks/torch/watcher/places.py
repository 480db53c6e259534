"""Where a call of torch stands: its line, and its module. It runs for every call."""

import re
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FrameType
from typing import Any, TypeAlias

from torch import Tensor
from torch.nn import Module

from gradharness.record.sites import Site, is_installed, is_users, site_in

# The module's path; the framework's code that the user's line called; the innermost code outside
# torch, with its instruction; and the user's own, with its.
Place: TypeAlias = tuple[str, CodeType | None, CodeType | None, int, CodeType | None, int]

_MODULE_CALL = Module._call_impl.__code__
_AROUND = "<place>"
_WRAPPERS = re.compile(r"(^|\.)(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\b")
_PARALLEL = ("DistributedDataParallel", "DataParallel")
_FRAMEWORK, _LIBRARY, _OWN = range(3)
_kinds: dict[str, int] = {}


def _kind_of(file: str) -> int:
    _kinds[file] = _FRAMEWORK if not is_users(file) else _LIBRARY if is_installed(file) else _OWN
    return _kinds[file]


def site_of(place: Place | Site) -> Site:
    if isinstance(place, Site):
        return place
    frames = [(code, offset) for code, offset in ((place[1], 0), place[2:4], place[4:]) if code]
    return site_in(frames)._replace(module=place[0])


class Places:
    def __init__(self) -> None:
        self._paths: dict[int, tuple[str, weakref.ref[Module]]] = {}
        self._roots: list[weakref.ref[Module]] = []
        self._weights: dict[int, str] = {}  # kept for a model that is gone when the run ends
        self.known_site: Any = None  # within a compiled graph, whose own frames say nothing
        self.on_new_module: Callable[[Module], None] = lambda _: None

    def here(self) -> Place:
        return self.of(sys._getframe(1))

    def of(self, frame: FrameType | None) -> Place:
        if self.known_site is not None:
            return self.known_site
        callee, inner, inner_offset, own, own_offset = None, None, 0, None, 0
        while frame is not None:
            code = frame.f_code
            if code is _MODULE_CALL:
                around = frame.f_locals.get(_AROUND) or self._around(frame)
                if own is not None:
                    return around[0], callee, inner, inner_offset, own, own_offset
                if inner is not None:
                    return around[0], callee, inner, inner_offset, around[4], around[5]
                return around
            if own is None:
                kind = _kinds.get(code.co_filename)
                if kind is None:
                    kind = _kind_of(code.co_filename)
                if kind == _OWN:
                    own, own_offset = code, frame.f_lasti
                elif inner is None:
                    if kind == _LIBRARY:
                        inner, inner_offset = code, frame.f_lasti
                    else:
                        callee = code
            frame = frame.f_back
        return "", callee, inner, inner_offset, own, own_offset

    def _around(self, call: FrameType) -> Place:
        """The place of a module's call. Its frame keeps that, so no frame is walked past twice."""
        variables = call.f_locals
        if id(module := variables["self"]) not in self._paths:
            self._learn(module)
        outer = self.of(call.f_back)
        place = variables[_AROUND] = (self._paths[id(module)][0], _MODULE_CALL, *outer[2:])
        return place

    def _learn(self, module: Module) -> None:
        """The paths within the outermost running module that holds this one."""
        holders = (x for x in _running_modules() if any(module is y for y in x.modules()))
        root = [module, *(x for x in holders if type(x).__name__ not in _PARALLEL)][-1]
        if type(root).__name__ in _PARALLEL:  # a path starts from the model inside it
            self._note(root, "")
            root = root.get_submodule("module")
        self._roots = [x for x in self._roots if x() is not None] + [weakref.ref(root)]
        self._weights |= {id(weight): _plain(name) for name, weight in root.named_parameters()}
        for path, part in root.named_modules():
            self._note(part, path)

    def _note(self, part: Module, path: str) -> None:
        is_new, forget = id(part) not in self._paths, partial(self._paths.pop, id(part))
        self._paths[id(part)] = _plain(path) or type(part).__name__, weakref.ref(part, forget)
        if is_new:
            self.on_new_module(part)

    def state_names(self) -> dict[int, str]:
        """Of the weights and buffers of each model that has run, by their ids."""
        roots = filter(None, (root() for root in self._roots))
        named = (x for root in roots for x in (*root.named_parameters(), *root.named_buffers()))
        return {id(tensor): _plain(name) for name, tensor in named}

    def former_name(self, weight: int) -> str | None:
        return self._weights.get(weight)


def _plain(path: str) -> str:
    return _WRAPPERS.sub("", path).removeprefix(".")


def _running_modules() -> Iterator[Module]:
    """Innermost first. A trainer calls a model's `training_step`, and not the model."""
    frame: FrameType | None = sys._getframe()
    while frame:
        is_a_call = frame.f_code is _MODULE_CALL or frame.f_code.co_name.endswith("_step")
        if is_a_call and isinstance(module := frame.f_locals.get("self"), Module):
            yield module
        frame = frame.f_back


def is_tensor(thing: Any) -> bool:
    return issubclass(type(thing), Tensor)  # `isinstance` would wake a lazy proxy
