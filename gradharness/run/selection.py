"""Checking options against the specs, and choosing ops and backends. It imports no framework."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from gradharness.backends import registry
from gradharness.errors import UsageError, choose
from gradharness.options import Options
from gradharness.run.target import split_target
from gradharness.spec.catalogue import Catalogue, is_spec_file, resolve_spec
from gradharness.spec.model import Spec
from gradharness.spec.variants import check_params, programs
from gradharness.vocabulary import KINDS


def aimed_at(spec: str | PathLike[str], options: Options) -> Options:
    """The options for one function: this spec, and the defaults of `check`."""
    source = spec if isinstance(spec, str) else Path(spec)
    return replace(
        options,
        ops=(resolve_spec(source).name,),
        specs=(Path(source).resolve(),) if is_spec_file(source) else (),
        dtypes=options.dtypes or ("float32", "float64"),
        modes=options.modes or ("value", "reverse"),
    )


def chosen_specs(options: Options) -> dict[str, Spec]:
    catalogue = Catalogue(options.specs)
    specs = map(catalogue.get, options.ops or catalogue.names())
    return {spec.name: spec for spec in specs}


def own_params(options: Options, spec: Spec) -> dict[str, float]:
    return {name: value for name, value in options.params.items() if name in spec.params[0]}


def validate(options: Options) -> dict[str, Spec]:
    """The specs that the options select."""
    for name in options.backends:
        choose("backend", name, registry.names())
    specs = chosen_specs(options)
    for name, value in options.params.items():
        takers = [spec for spec in specs.values() if name in spec.params[0]]
        nearest = takers or [spec for spec in specs.values() if spec.params[0]] or [*specs.values()]
        check_params(nearest[0], {name: value})
    for spec in specs.values() if options.where is not None else ():
        programs(spec, own_params(options, spec))[0].precondition(options.where)
    return specs


def check_impls(options: Options, offered: Iterable[str]) -> None:
    for impl in options.impls:
        choose("impl", impl, [*KINDS, *offered])


def chosen_backends(options: Options, function: Any = None) -> Sequence[str | None]:
    """None stands for the one that a user's function turns out to be written for."""
    if isinstance(function, str):
        split_target(function)
    if function is not None and len(set(options.backends)) > 1:
        raise UsageError("a function is written for one framework: give --backend once")
    if function is not None and not options.backends:
        return [None]
    for name in options.backends:
        if not registry.installed(name):
            raise UsageError(f"backend {name!r} is not installed: {registry.install_hint(name)}")
    names = list(dict.fromkeys(options.backends)) or [*filter(registry.installed, registry.names())]
    if not names:
        hints = ", or ".join(map(registry.install_hint, registry.names()))
        raise UsageError(f"no framework is installed: {hints}")
    return names
