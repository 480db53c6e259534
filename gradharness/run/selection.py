"""Checking options against the specs, and choosing ops and backends. It imports no framework."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from gradharness import plugins
from gradharness.errors import UsageError, choose
from gradharness.exact.spec.catalogue import Catalogue, is_spec_file, resolve_spec
from gradharness.exact.spec.model import Spec
from gradharness.exact.spec.variants import check_params, programs
from gradharness.options import Options
from gradharness.results.model import Cell, CellKey, grouped
from gradharness.run.target import split_target
from gradharness.vocabulary import KINDS

_DTYPES = ("float32", "float64")
_MODES = ("value", "reverse")
# Each point of a composition costs many times that of an op, and its grid is aimed better.
_TRACED_DEFAULTS = {"sizes": "ordinary", "examples": 24}


def is_target(text: Any) -> bool:
    """Whether it is `FILE.py:NAME`."""
    is_named = isinstance(text, str) and re.search(r":[\w.]+$", text)
    return bool(is_named) and not text.lower().endswith(".toml")


def is_traced(spec: Any, has_example: bool, has_spaces: bool) -> bool:
    """Whether a check goes by a function, as a callable or as `FILE.py:FUNC`, or else by a spec."""
    traced = spec is None or callable(spec) or is_target(spec)
    if traced and not has_example:
        raise UsageError(
            "give one ordinary example of each argument, as in --like 3,4,0 or like=(x, y); "
            "or name a written spec, with --spec"
        )
    if not traced and (has_example or has_spaces):
        raise UsageError(f"{spec} states its own arguments: leave out like and spaces, or the spec")
    return traced


def traced_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    if given.get("param") or given.get("params"):
        raise UsageError("--param sets a spec's parameter; without a spec, put the value in like")
    return _TRACED_DEFAULTS | {name: value for name, value in given.items() if value is not None}


def for_tracing(options: Options, example_dtypes: Iterable[str] = ()) -> Options:
    """The defaults of `check`, and the example's own dtype beside them."""
    dtypes = options.dtypes or tuple(dict.fromkeys([*sorted(example_dtypes), *_DTYPES]))
    return replace(options, dtypes=dtypes, modes=options.modes or _MODES)


def aimed_at(spec: str | PathLike[str], options: Options) -> Options:
    """The options for one function: this spec, and the defaults of `check`."""
    if options.wrt or options.fixed:
        raise UsageError(f"{spec} states its own arguments: leave out wrt and fixed, or the spec")
    source = spec if isinstance(spec, str) else Path(spec)
    return replace(
        options,
        ops=(resolve_spec(source).name,),
        specs=(Path(source).resolve(),) if is_spec_file(source) else (),
        dtypes=options.dtypes or _DTYPES,
        modes=options.modes or _MODES,
    )


def is_in_brief(cell: Cell) -> bool:
    """A safe op meets each dtype in the usual modes, and each mode in float32."""
    is_usual = cell.dtype == "float32", cell.mode in _MODES
    return {"safe": any(is_usual), "idiom": all(is_usual)}.get(cell.kind, True)


def chosen_specs(options: Options) -> dict[str, Spec]:
    catalogue = Catalogue(options.specs)
    specs = map(catalogue.get, options.ops or catalogue.names())
    return {spec.name: spec for spec in specs}


def own_params(options: Options, spec: Spec) -> dict[str, float]:
    return {name: value for name, value in options.params.items() if name in spec.params[0]}


def validate(options: Options) -> dict[str, Spec]:
    """The specs that the options select."""
    for name in options.backends:
        choose("backend", name, plugins.names())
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
        if options.scheduler is None and not plugins.installed(name):  # a cluster has its own
            raise UsageError(f"backend {name!r} is not installed: {plugins.install_hint(name)}")
    names = list(dict.fromkeys(options.backends)) or [*filter(plugins.installed, plugins.names())]
    if not names:
        hints = ", or ".join(map(plugins.install_hint, plugins.names()))
        raise UsageError(f"no framework is installed: {hints}")
    return names


def shard_of(keys: Iterable[CellKey], index: int, count: int) -> set[CellKey]:
    """Part `index`, from 1, of `count`. It depends on the keys alone, so machines agree on it."""
    keys = sorted(keys)
    # The cells of one op and dtype share their truth, so they stay together.
    groups: list[list[CellKey]] = []
    for turn, of_op in enumerate(grouped(keys, lambda key: key.op).values()):
        own = list(grouped(of_op, lambda key: key.dtype).values())
        # Or one shard of four would get every float64, the costliest.
        groups += own[turn % len(own) :] + own[: turn % len(own)]
    if len(groups) < count:
        groups = [[key] for key in keys]
    return {key for group in groups[index - 1 :: count] for key in group}
