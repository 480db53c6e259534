"""Confirming an alarm without the tracer or the oracle.

Its reproducer must print what was reported. The function's own float64 values, and their difference
quotients, must then speak for the harness and against that answer. Where float64 fails too, a
textbook form in mpmath must.
"""

import io
import re
import runpy
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mpmath import mp

from benchmarks.real import Real
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.results import space_of
from gradharness.exact.spaces.surfaces import SURFACES
from gradharness.floats import FORMATS, Floats
from gradharness.results.findings import is_fault
from gradharness.results.model import Cell, Finding, Results
from gradharness.results.numbers import from_numbers, to_array
from gradharness.results.wording import describe, heading

Function = Callable[[Floats], Floats]

_STEPS = (1e-3, 1e-5, 1e-7, 1e-9)


def doubts_about(results: Results, real: Real) -> Iterator[str]:
    """For each exact finding that makes a check fail: why it is not confirmed, or nothing."""
    for cell in results.cells:
        for finding in cell.findings:
            if is_fault(finding.outcome) and finding.truth == "exact":
                doubt = _doubt(cell, finding, real)
                yield doubt and f"{doubt}: {heading(cell)} {describe(cell, finding)}"


def _doubt(cell: Cell, finding: Finding, real: Real) -> str:
    if finding.got is None:
        return "no answer"
    if not reproduces(finding, scope := {}):
        return "not reproduced"
    surfaces = real.options.get("spaces", {})
    spaces = {
        name: (SURFACES[surfaces[name]] if name in surfaces else space_of)(to_array(x).shape)
        for name, x in finding.inputs.items()
    }
    function = in_float64(cell, finding, scope, real.plain)
    args, size = Arguments(spaces), len(from_numbers(finding.got))
    point = np.concatenate([to_array(x) for x in finding.inputs.values()], axis=None)
    point = np.where(np.isinf(point), -300.0 - 50 * np.arange(len(point)) % 150, point)
    with np.errstate(all="ignore"):
        if is_borne_out(
            cell, finding, point, _estimates(cell, finding, function, point, size), args
        ):
            return ""
    if real.exact:
        estimate = _in_mpmath(cell, finding, real.exact, point, size)
        if is_borne_out(cell, finding, point, [estimate], args):
            return ""
    return "not borne out"


def reproduces(finding: Finding, scope: dict[str, Any]) -> bool:
    with TemporaryDirectory() as folder, redirect_stdout(printed := io.StringIO()):
        # Warp reads its kernels from a file, and keeps them by the module's name.
        (script := Path(folder, "reproducer.py")).write_text(finding.reproducer)
        scope |= runpy.run_path(str(script), run_name=Path(folder).name)
    numbers = np.array(printed.getvalue().splitlines()[-1].split(), float)
    return np.array_equal(numbers, from_numbers(finding.got or []), equal_nan=True)


def _as_arguments(finding: Finding, point: np.ndarray) -> list[np.ndarray]:
    shapes = [to_array(x).shape for x in finding.inputs.values()]
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1]
    return [x.reshape(shape) for x, shape in zip(np.split(point, ends), shapes, strict=True)]


def _member(values: Floats, finding: Finding, size: int) -> Floats:
    start = finding.output - finding.output % size if len(values) > size else 0
    return values[start : start + size]


def _in_mpmath(cell: Cell, finding: Finding, exact: Any, point: Floats, size: int) -> Floats:
    def values(*numbers: Any) -> list[Any]:
        return exact(*_as_arguments(finding, np.array(numbers, object)))

    with mp.workdps(100):
        numbers = [mp.mpf(x) for x in point.tolist()]
        if cell.mode == "value":
            return _member(np.array([float(x.real) for x in values(*numbers)]), finding, size)
        orders = np.eye(len(point), dtype=int).tolist()
        slopes = (mp.diff(lambda *x: values(*x)[finding.output], numbers, by) for by in orders)
        return np.array([float(slope.real) for slope in slopes])


def in_float64(cell: Cell, finding: Finding, scope: dict[str, Any], plain: Any) -> Function:
    """The function that a reproducer has defined, or its plain form, from and to flat numbers."""

    def function(point: Floats) -> Floats:
        args = _as_arguments(finding, point)
        if cell.backend == "warp":
            result = plain(*args)
        elif cell.backend == "torch":
            result = scope["bound"](*map(scope["torch"].tensor, args))
        else:
            with scope["jax"].enable_x64(True):
                result = scope["bound"](*map(scope["jnp"].asarray, args))
        return np.concatenate(
            [np.ravel(x) for x in (result if isinstance(result, tuple) else [result])]
        )

    return function


def _at(function: Function, point: Floats, size: int) -> Floats:
    with suppress(Exception):  # it validates its arguments
        return function(point)
    return np.full(size, np.nan)


def is_borne_out(
    cell: Cell, finding: Finding, point: Floats, estimates: Iterable[Floats], args: Arguments
) -> bool:
    got = np.array(from_numbers(finding.got or []))
    expected = np.array(from_numbers(finding.expected or ["nan"] * len(got)))
    if cell.mode != "value" and args.curved:
        along, *estimates = args.along_tangents(point[None], np.array([[got, *estimates]]))[0]
        got = along if np.isfinite(got).all() else got
    if not np.isfinite(got).all() and (
        finding.outcome == "hazard" or re.match("edge:", finding.region)
    ):
        # No one number is owed. It is enough that the function has finite ones right beside it.
        return any(np.isfinite(estimate[~np.isfinite(got)]).all() for estimate in estimates)
    bar = FORMATS[cell.dtype].eps ** 0.5 * np.abs(expected)
    with np.errstate(all="ignore"):
        misses = np.nan_to_num(np.abs(got - expected), nan=np.inf, posinf=np.inf)
        worst = int(np.argmax(np.where(misses > bar, misses, 0)))
        allowed = min(misses[worst], np.abs(expected).max() or np.inf) / 4
        return any(abs(estimate[worst] - expected[worst]) <= allowed for estimate in estimates)


def _estimates(
    cell: Cell, finding: Finding, function: Function, point: Floats, size: int
) -> Iterator[Floats]:
    """At the point itself and just beside it, and for a gradient with several steps."""
    beside = np.random.RandomState(0).uniform(0.5, 1, len(point)) * np.maximum(np.abs(point), 1e-3)
    for centre in (
        point,
        point + 1e-7 * beside,
        point - 1e-7 * beside,
        point * (1 - 1e-7),
        point + 1e-4 * beside,
    ):
        if cell.mode == "value":
            yield _member(_at(function, centre, size), finding, size)
            continue
        for step in _STEPS:
            moves = np.diag(step * np.maximum(np.abs(centre), np.abs(centre).max() / 1e3 or 1e-3))
            ends = [
                [
                    _at(function, centre + s * move, finding.output + 1)[finding.output]
                    for s in (-1, 1)
                ]
                for move in moves
            ]
            yield np.diff(ends)[:, 0] / (2 * moves.diagonal())
