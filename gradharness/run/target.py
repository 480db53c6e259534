"""A user's function: finding it from `FILE.py:FUNC`, and making an implementation of it."""

import importlib
import importlib.util
import inspect
import re
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gradharness.backends import registry
from gradharness.backends.base import Backend, Implementation
from gradharness.errors import UsageError, describe, unknown
from gradharness.results.baseline.model import Row
from gradharness.results.baseline.owners import row_for
from gradharness.run.identity import identity
from gradharness.run.quoting import BY_PATH, import_lines, package_root, quote

if TYPE_CHECKING:
    from gradharness.run.runner import Job


def split_target(target: str) -> tuple[str, str]:
    place, _, attribute = target.rpartition(":")
    if not place or not all(part.isidentifier() for part in attribute.split(".")):
        raise UsageError(f"{target!r} names no function: write FILE.py:FUNC or package.module:FUNC")
    if _is_file(place) and not Path(place).is_file():
        raise UsageError(f"{place}: no such file")
    return place, attribute


def _is_file(place: str) -> bool:
    return place.endswith(".py") or not all(part.isidentifier() for part in place.split("."))


@cache  # a worker is asked for it with every task
def load_target(target: str, op: str, backend: str | None) -> tuple[Backend, Implementation]:
    function, module, attribute = find_target(target)
    preamble = "\n".join(import_lines(module, "module"))
    return _adopt(function, op, backend, attribute, f"module.{attribute}", preamble)


def identity_of_target(target: Any, folder: Path) -> str:
    """Of a callable, or of `FILE.py:FUNC`."""
    if callable(target):
        return identity(target, folder)
    function, module, attribute = find_target(target)
    return identity(function, folder, (module, attribute))


@cache
def find_target(target: str) -> tuple[Any, ModuleType, str]:
    place, attribute = split_target(target)
    try:
        module = _import_file(Path(place)) if _is_file(place) else _import_module(place)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{place}: cannot import it: {describe(error)}") from None
    function: Any = module
    for part in attribute.split("."):
        if not hasattr(function, part):
            names = [name for name in dir(function) if callable(getattr(function, name, None))]
            raise UsageError(f"{place}: {unknown('function', part, names)}")
        function = getattr(function, part)
    return function, module, attribute


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """As Python would run it: its neighbours, or its package, can be imported."""
    path = path.resolve()
    root = package_root(path)
    parts = [part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"]
    sys.path.insert(0, str(root))
    name = ".".join(parts)
    if all(map(str.isidentifier, parts)) and parts[0] not in sys.modules and path.suffix == ".py":
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(BY_PATH, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[BY_PATH] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def adopt_function(function: Any, op: str, backend: str | None) -> tuple[Backend, Implementation]:
    """A callable of this process."""
    inner = getattr(function, "func", function)  # of a partial, or of a Warp function
    name = str(getattr(inner, "__name__", None) or type(function).__name__)
    if inspect.ismethod(function) and isinstance(function.__self__, type):
        name = f"{function.__self__.__name__}.{name}"
    return _adopt(function, op, backend, name, *quote(function))


def load(function: Any, op: str, backend: str | None) -> tuple[Backend, Implementation]:
    return (adopt_function if callable(function) else load_target)(function, op, backend)


def in_baseline(
    job: "Job", backend: Backend, user: Implementation
) -> tuple[Implementation, str | None]:
    """Under the name of its own rows, and with its identity."""
    if job.name or not job.options.baseline:
        return replace(user, name=job.name or user.name), None
    folder = job.options.baseline.resolve().parent
    owner = identity_of_target(job.function, folder)
    row = row_for(Row(user.op, backend.name, user.name), owner, job.owners, folder)
    return replace(user, name=row.impl), owner


def _adopt(
    function: Any, op: str, backend: str | None, name: str, source: str, preamble: str
) -> tuple[Backend, Implementation]:
    if not callable(function):
        raise UsageError(f"{name} is not a function but a {type(function).__name__}")
    loaded = registry.load(backend or registry.guess(function))
    label = re.sub(r"[^A-Za-z0-9_.]", "", name) or "function"
    return loaded, loaded.adopt(op, function, label, source, preamble)
