"""`gradharness sweep`."""

import sys
from typing import Annotated

from typer import Argument, Option

from gradharness.cli import options as o
from gradharness.cli.progress import progress_bar
from gradharness.errors import UsageError
from gradharness.options import DEFAULT_TIMEOUT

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
    op: Ops = None,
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
    from gradharness.cli.finish import finish
    from gradharness.gate.gate import Gate
    from gradharness.sweep.certificate import describe_certificate
    from gradharness.sweep.engine import run_sweep
    from gradharness.sweep.request import Sweep

    if bool(op) == every_op:
        raise UsageError("name the ops to sweep, such as `gradharness sweep acos`, or pass --all")
    options = o.options_in(locals())
    gate = Gate(options)
    try:
        with progress_bar() as progress:
            results = run_sweep(Sweep(options, ends, function, scheduler, audit), progress)
    except KeyboardInterrupt:
        print("interrupted: the same command resumes the sweep", file=sys.stderr)
        raise
    for cell in () if as_json else results.cells:
        if cell.sweep:
            print(describe_certificate(cell))
    finish(options, gate, results, as_json)
