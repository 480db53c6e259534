"""`gradharness check`."""

from typing import Annotated

import typer
from typer import Argument, Option

from gradharness.cli import options as o
from gradharness.cli.progress import progress_bar
from gradharness.errors import UsageError
from gradharness.run.request import DEFAULT_EXAMPLES, DEFAULT_TIMEOUT, Request

Target = Annotated[str, Argument(metavar="FILE.py:FUNC", help="Or package.module:FUNC.")]
Spec = Annotated[
    str, Option("--spec", "--op", metavar="OP|FILE", help="A built-in op, or a spec file.")
]
Backend = Annotated[
    o.Names, Option("--backend", help="The function's framework, if its code does not show it.")
]
Where = Annotated[
    o.Names, Option("--where", metavar="EXPR", help="Only inputs where this holds. Repeatable.")
]
Rtol = Annotated[float, Option("--rtol", help="Accept this relative error.")]
Atol = Annotated[float, Option("--atol", help="Accept this absolute error.")]


def command(
    target: Target,
    spec: Spec,
    backend: Backend = None,
    param: o.Params = None,
    where: Where = None,
    rtol: Rtol = 0.0,
    atol: Atol = 0.0,
    dtype: o.Dtypes = None,
    mode: o.Modes = None,
    device: o.Devices = None,
    compiled: o.Compiled = False,
    level: o.Level = None,
    seed: o.Seed = 0,
    examples: o.Examples = DEFAULT_EXAMPLES,
    baseline: o.Baseline = None,
    update_baseline: o.UpdateBaseline = False,
    strict_baseline: o.StrictBaseline = False,
    out: o.Out = None,
    junit: o.Junit = None,
    as_json: o.AsJson = False,
    timeout: o.Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Certify your own function against a spec.

    By default in value and reverse, in float32 and float64, at level safe.
    """
    from gradharness.api import aimed_at
    from gradharness.cli.gate import Gate
    from gradharness.run.engine import run_target

    if len(set(backend or ())) > 1:
        raise UsageError("a function is written for one framework: give --backend once")
    gate = Gate(
        baseline=baseline,
        update=update_baseline,
        strict=strict_baseline,
        level=level,
        out=out,
        junit=junit,
        as_json=as_json,
    )
    request = Request(
        dtypes=tuple(dtype or ()),
        modes=tuple(mode or ()),
        devices=tuple(device or ()),
        compiled=compiled,
        level=level,
        seed=seed,
        examples=examples,
        params=o.parse_params(param),
        where=_all_of(where) if where else None,
        rtol=rtol,
        atol=atol,
        witnesses=gate.witnesses,
        has_baseline=baseline is not None,
        timeout=timeout,
    )
    framework = backend[0] if backend else None
    with progress_bar() as progress:
        results = run_target(aimed_at(spec, request), target, framework, progress)
    raise typer.Exit(gate.finish(results))


def _all_of(conditions: list[str]) -> str:
    return conditions[0] if len(conditions) == 1 else " and ".join(f"({c})" for c in conditions)
