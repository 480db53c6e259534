"""`gradharness sweep`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from gradharness.cli import options as o
from gradharness.cli.progress import progress_bar
from gradharness.errors import UsageError
from gradharness.run.request import DEFAULT_TIMEOUT, Request

Ops = Annotated[list[str] | None, Argument(metavar="OP...", help="Ops of one argument.")]
EveryOp = Annotated[bool, Option("--all", help="Sweep every op of one argument.")]
Dtypes = Annotated[o.Names, Option("--dtype", help="float16, bfloat16 or float32 (the default).")]
Range = Annotated[
    tuple[str, str] | None, Option("--range", metavar="LO HI", help="Only this closed range.")
]
Function = Annotated[
    str | None, Option("--function", metavar="FILE.py:FUNC", help="Sweep your own function.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]
Audit = Annotated[bool, Option("--audit", help="Judge every input by mpmath too. Slow.")]


def command(
    ops: Ops = None,
    every_op: EveryOp = False,
    backend: o.Backends = None,
    impl: o.Impls = None,
    function: Function = None,
    dtype: Dtypes = None,
    mode: o.Modes = None,
    device: o.Devices = None,
    compiled: o.Compiled = False,
    ends: Range = None,
    level: o.Level = None,
    specs: o.SpecPaths = None,
    param: o.Params = None,
    audit: Audit = False,
    out: o.Out = None,
    junit: o.Junit = None,
    as_json: o.AsJson = False,
    timeout: o.Timeout = DEFAULT_TIMEOUT,
    jobs: o.Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Judge every value of a dtype: by default every float32, in reverse mode on the CPU."""
    from gradharness.cli.gate import Gate
    from gradharness.sweep.certificate import describe_certificate
    from gradharness.sweep.engine import run_sweep
    from gradharness.sweep.request import Sweep

    if bool(ops) == every_op:
        raise UsageError("name the ops to sweep, such as `gradharness sweep acos`, or pass --all")
    gate = Gate(level=level, out=out, junit=junit, as_json=as_json)
    request = Request(
        backends=tuple(backend or ()),
        ops=tuple(ops or ()),
        impls=tuple(impl or ()),
        dtypes=tuple(dtype or ()),
        modes=tuple(mode or ()),
        devices=tuple(device or ()),
        compiled=compiled,
        level=level,
        spec_paths=tuple(specs or ()),
        params=o.parse_params(param),
        timeout=timeout,
        jobs=jobs,
    )
    try:
        with progress_bar() as progress:
            results = run_sweep(Sweep(request, ends, function, scheduler, audit), progress)
    except KeyboardInterrupt:
        print("interrupted: the same command resumes the sweep", file=sys.stderr)
        raise
    for cell in () if as_json else results.cells:
        if cell.sweep:
            print(describe_certificate(cell))
    raise typer.Exit(gate.finish(results))
