"""Loading a backend, and telling which one a function is written for."""

import inspect
import pkgutil
import re
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from types import CodeType, ModuleType
from typing import Any

from gradharness import plugins
from gradharness.backends.base import Backend
from gradharness.errors import UsageError, describe


@cache
def load(name: str) -> Backend:
    """The backend of this process."""
    if not plugins.installed(name):
        raise UsageError(f"backend {name!r} is not installed: {plugins.install_hint(name)}")
    try:
        _refuse_old(name)
        return backend_class(name)()
    except _TooOld:
        raise
    except Exception as error:
        raise UsageError(
            f"backend {name!r} cannot be loaded from {plugins.named(name).backend}: "
            f"{describe(error)}"
        ) from error


def backend_class(name: str) -> type[Backend]:
    """This imports its framework, but starts no device."""
    if not name.isidentifier():
        raise ValueError("its name goes into cell ids, so use only letters, digits and _")
    kind = pkgutil.resolve_name(plugins.named(name).backend)
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise TypeError("it is not a subclass of gradharness.backends.base.Backend")
    return kind


class _TooOld(UsageError):
    pass


def _refuse_old(name: str) -> None:
    if not (floor := plugins.named(name).oldest):
        return
    version = str(getattr(import_module(name), "__version__", ""))
    # A nightly counts as its release, and a build with no number gets its chance.
    found, oldest = ([*map(int, re.findall(r"\d+", x))] for x in (version, floor))
    if any(found[:2]) and found < oldest:
        raise _TooOld(
            f"{name} {version} is too old: gradharness needs {floor} or later; "
            "upgrade it, or choose another with --backend"
        )


def guess(function: Any, hints: Sequence[Any] = ()) -> str:
    """The backend that a user's function is written for. Hints, such as its example, help."""
    evidence = [[function], _mentioned(function, depth=1), _mentioned(function, depth=3)]
    evidence.append(list(hints))
    hinted = {name for thing in hints for name in _frameworks_of(thing)}
    if inspect.isfunction(function):
        evidence.append(list(function.__globals__.values()))
    # A library that is built on a framework shows it in its imports.
    homes = filter(None, map(inspect.getmodule, [function, *_mentioned(function, depth=1)]))
    evidence.append([thing for home in homes for thing in vars(home).values()])
    for things in evidence:
        found = sorted({name for thing in things for name in _frameworks_of(thing)})
        found = sorted(hinted.intersection(found)) or found
        if len(found) == 1:
            return found[0]
        if found:
            raise UsageError(f"the function uses {' and '.join(found)}: choose with --backend")
    raise UsageError(
        "cannot tell which framework the function is for: "
        f"pass --backend ({', '.join(plugins.names())})"
    )


def _frameworks_of(thing: Any) -> set[str]:
    if isinstance(thing, ModuleType):
        modules = [thing.__name__]
    else:
        owner = thing.__self__ if inspect.ismethod(thing) or inspect.isbuiltin(thing) else thing
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        modules = [str(getattr(item, "__module__", "")) for item in (thing, *classes)]
    owners = (plugins.owner_of(module.removeprefix("gradharness.safe.")) for module in modules)
    return set(filter(None, owners))


def _mentioned(function: Any, depth: int) -> list[Any]:
    """The objects that a function's code refers to, and those that they refer to in turn."""
    if depth == 0:
        return []
    if isinstance(function, partial):
        things: list[Any] = [function.func]
    elif inspect.isfunction(getattr(function, "__wrapped__", None)):
        things = [function.__wrapped__]
    elif inspect.ismethod(function):
        things = [function.__func__]
    elif inspect.isfunction(function):
        used = _names_in(function.__code__)
        things = [function.__globals__[name] for name in used if name in function.__globals__]
        things += inspect.getclosurevars(function).nonlocals.values()
        things += _members_used(things, used)
        things += [ModuleType(name) for name in used if name in plugins.names()]  # a local import
    elif callable(function) and inspect.isfunction(type(function).__call__):
        things = [type(function).__call__]
    else:
        return []
    return things + [deeper for thing in things for deeper in _mentioned(thing, depth - 1)]


def _members_used(things: list[Any], used: set[str]) -> list[Any]:
    """What `package.module.function` stands for, as when a wrapper calls a library."""
    members: list[Any] = []
    pending = [thing for thing in things if isinstance(thing, ModuleType)]
    seen = set(pending)
    while pending:
        scope = vars(pending.pop())
        for member in (scope[name] for name in used if name in scope):
            if not isinstance(member, ModuleType):
                members.append(member)
            elif member not in seen:
                seen.add(member)
                pending.append(member)
    return members


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)
