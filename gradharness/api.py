"""Certifying a function from Python, in the caller's process."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from gradharness.cli.gate import Conclusion, Gate
from gradharness.errors import UsageError, choose
from gradharness.results.model import Results
from gradharness.run.engine import run_function
from gradharness.run.request import DEFAULT_EXAMPLES, Request
from gradharness.spec.catalogue import is_spec_file, resolve_spec

Names = str | Iterable[str]
Place = str | PathLike[str]


class Options(TypedDict, total=False):
    """Each means what the option of that name means to `gradharness check`."""

    backend: str | None
    dtype: Names
    mode: Names
    device: Names
    compiled: bool
    level: str | None
    seed: int
    examples: int
    params: Mapping[str, float]
    where: str | None
    rtol: float
    atol: float
    baseline: Place | None
    update_baseline: bool
    strict_baseline: bool
    out: Place | None
    junit: Place | None


def check(function: Any, spec: Place, **options: Unpack[Options]) -> Results:
    """Judge a function against a spec, given by name or path, and return the results.

    Raises `UsageError` for a wrong call, and if no point could be judged.
    """
    return _certify(function, spec, options)[0]


def assert_conforms(function: Any, spec: Place, **options: Unpack[Options]) -> Results:
    """Like `check`, but raise `AssertionError` with the findings where the command exits 1."""
    __tracebackhide__ = True
    results, conclusion = _certify(function, spec, options)
    if not conclusion.conforms:
        raise AssertionError(conclusion.text)
    return results


def aimed_at(spec: Place, request: Request) -> Request:
    """The request for one function: this spec, and the defaults of `check`."""
    source = spec if isinstance(spec, str) else Path(spec)
    return replace(
        request,
        ops=(resolve_spec(source).name,),
        spec_paths=(Path(source).resolve(),) if is_spec_file(source) else (),
        dtypes=request.dtypes or ("float32", "float64"),
        modes=request.modes or ("value", "reverse"),
    )


def names_in(names: Names) -> tuple[str, ...]:
    """One name or several. A dtype object, such as `torch.float32`, stands for its name."""
    several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return tuple(str(getattr(name, "__name__", name)).rpartition("torch.")[2] for name in several)


def path_of(place: Place | None) -> Path | None:
    return None if place is None else Path(place)


def _certify(function: Any, spec: Place, options: Options) -> tuple[Results, Conclusion]:
    _refuse_slips(dict(options))
    if not callable(function) or not isinstance(spec, str | PathLike):
        raise UsageError("pass the function first, then the name or path of its spec")
    gate = Gate(
        baseline=path_of(options.get("baseline")),
        update=options.get("update_baseline", False),
        strict=options.get("strict_baseline", False),
        level=options.get("level"),
        out=path_of(options.get("out")),
        junit=path_of(options.get("junit")),
    )
    request = Request(
        dtypes=names_in(options.get("dtype", ())),
        modes=names_in(options.get("mode", ())),
        devices=names_in(options.get("device", ())),
        compiled=options.get("compiled", False),
        level=options.get("level"),
        seed=options.get("seed", 0),
        examples=options.get("examples", DEFAULT_EXAMPLES),
        params=options.get("params", {}),
        where=options.get("where"),
        rtol=options.get("rtol", 0.0),
        atol=options.get("atol", 0.0),
        witnesses=gate.witnesses,
    )
    results = run_function(aimed_at(spec, request), function, options.get("backend"))
    return results, gate.conclude(results)


def _refuse_slips(options: Mapping[str, Any]) -> None:
    """What the command line's parser would catch."""
    for name, value in options.items():
        choose("option", name, Options.__annotations__)
        if name in ("rtol", "atol") and not isinstance(value, Real):
            raise UsageError(f"{name} must be a number")
        if name in ("seed", "examples") and not isinstance(value, int):
            raise UsageError(f"{name} must be a whole number")
        if name in ("backend", "level", "where") and not isinstance(value, str | None):
            raise UsageError(f"{name} must be a string, as on the command line")
    params = options.get("params", {})
    if not isinstance(params, Mapping) or not all(isinstance(x, Real) for x in params.values()):
        raise UsageError('params must be a dict of numbers, such as {"eps": 1e-6}')
