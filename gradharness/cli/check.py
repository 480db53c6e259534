"""`gradharness check`."""

from typing import Annotated

from typer import Argument, Option

from gradharness.cli import options as o
from gradharness.options import DEFAULT_EXAMPLES, DEFAULT_TIMEOUT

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
    from gradharness.cli.finish import execute
    from gradharness.run.selection import aimed_at

    execute(aimed_at(spec, o.options_in(locals())), as_json, target)
