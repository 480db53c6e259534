"""The frameworks that there are backends for, and what is known of each before it is imported.

Ours are the folders of `gradharness.frameworks`. Other packages register theirs as entry points.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec

from gradharness.errors import choose

GROUP = "gradharness.backends"


@dataclass(frozen=True)
class TestStyle:
    """How a framework's own tests are written."""

    imports: str
    heading: str  # of the class
    main: str
    widening: str = ""  # a context within which the name `dtype` may be float64


@dataclass(frozen=True)
class Plugin:
    name: str  # that of its framework's module, if it has one
    backend: str  # MODULE:CLASS
    rank: int = 1000  # its place among the columns of a report
    other_packages: tuple[str, ...] = ()  # whose code is not the user's either
    compound_folders: tuple[str, ...] = ()  # of its classes and functions that stand for many ops
    oldest: str = ""  # the first release that works, as in the extras of pyproject.toml
    array_maker: str = ""  # the function that makes an array of lists, for reproducers
    distribution: str = ""  # that registered it; empty for ours
    gradchecks: tuple[str, str] | None = None  # the module of its gradient checks, and ours
    auditor: str = ""  # MODULE:CLASS, with the calls of its own ops
    audit_command: str = ""  # which is short for `audit` of this backend
    tests: TestStyle | None = None
    before_a_check: Callable[[], None] = lambda: None  # the command's, before any import

    @property
    def is_ours(self) -> bool:
        """Then it has safe ops, and its framework is an extra that may be missing."""
        return not self.distribution


@cache
def plugins() -> dict[str, Plugin]:
    """Every one, installed or not."""
    folder = import_module("gradharness.frameworks")
    found = [
        import_module(f"{folder.__name__}.{module.name}").PLUGIN
        for module in pkgutil.iter_modules(folder.__path__)
    ]
    ours = {plugin.name for plugin in found}
    for entry in entry_points(group=GROUP):
        if entry.name not in ours:
            package = entry.value.partition(":")[0].partition(".")[0]
            distribution = entry.dist.name if entry.dist else entry.name
            found.append(
                Plugin(
                    entry.name, entry.value, other_packages=(package,), distribution=distribution
                )
            )
    return {plugin.name: plugin for plugin in sorted(found, key=lambda x: (x.rank, x.name))}


def names() -> list[str]:
    return list(plugins())


def named(name: str) -> Plugin:
    return plugins()[choose("backend", name, plugins())]


def is_ours(name: str) -> bool:
    return name in plugins() and plugins()[name].is_ours


def packages() -> dict[str, str]:
    """Each top-level package that belongs to a framework, with the name of its backend."""
    return {
        package: plugin.name
        for plugin in plugins().values()
        for package in (plugin.name, *plugin.other_packages)
    }


def owner_of(module: object) -> str | None:
    """The backend whose framework a module belongs to."""
    return packages().get(str(module).partition(".")[0])


def installed(name: str) -> bool:
    """Whether its framework is there. A third party's package depends on its own framework."""
    if not named(name).is_ours:
        return True
    found = find_spec(name)
    # A mere folder of that name on the path is found too, but has no origin.
    return found is not None and found.origin is not None


def install_hint(name: str) -> str:
    plugin = named(name)
    return f"pip install {plugin.distribution or repr(f'gradharness[{name}]')}"
