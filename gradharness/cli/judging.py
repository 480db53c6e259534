"""The commands that judge implementations: `run`, `check` and `sweep`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from typer import Argument, Exit, Option

from gradharness.cli import options as o
from gradharness.cli.progress import progress_bar
from gradharness.errors import UsageError
from gradharness.options import Options
from gradharness.results.model import Results

if TYPE_CHECKING:
    from gradharness.gate.gate import Gate


@o.taking(
    "backend op impl dtype mode device compiled level seed examples specs param sizes "
    "baseline update_baseline strict_baseline out junit as_json timeout jobs"
)
def run(as_json: o.AsJson = False, **given: Any) -> None:
    """Certify backends: their own ops, the safe ops and the idioms."""
    _execute(o.options_of(**given), as_json)


@o.taking(
    "target spec backend param where sizes rtol atol dtype mode device compiled level seed "
    "examples baseline update_baseline strict_baseline out junit as_json timeout"
)
def check(
    target: Annotated[str, Argument(metavar="FILE.py:FUNC", help="Or package.module:FUNC.")],
    spec: Annotated[
        str, Option("--spec", "--op", metavar="OP|FILE", help="A built-in op, or a spec file.")
    ],
    backend: Annotated[
        o.Names, Option(help="The function's framework, if its code does not show it.")
    ] = None,
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """Certify your own function against a spec.

    By default in value and reverse, in float32 and float64, at level safe.
    """
    from gradharness.run.selection import aimed_at

    _execute(aimed_at(spec, o.options_of(backend=backend, **given)), as_json, target)


@o.taking(
    "op every_op backend impl function dtype mode device compiled ends level specs param audit "
    "out junit as_json timeout jobs scheduler"
)
def sweep(
    op: Annotated[o.Names, Argument(metavar="OP...", help="Ops of one argument.")] = None,
    every_op: Annotated[bool, Option("--all", help="Sweep every op of one argument.")] = False,
    function: Annotated[
        str | None, Option(metavar="FILE.py:FUNC", help="Sweep your own function.")
    ] = None,
    dtype: Annotated[o.Names, Option(help="float16, bfloat16 or float32 (the default).")] = None,
    ends: Annotated[
        tuple[str, str] | None, Option("--range", metavar="LO HI", help="Only this closed range.")
    ] = None,
    audit: Annotated[
        bool, Option("--audit", help="Judge every input by mpmath too. Slow.")
    ] = False,
    as_json: o.AsJson = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    **given: Any,
) -> None:
    """Judge every value of a dtype: by default every float32, in reverse mode on the CPU."""
    from gradharness.gate.gate import Gate
    from gradharness.sweep.certificate import describe_certificate
    from gradharness.sweep.engine import run_sweep
    from gradharness.sweep.request import Sweep

    if bool(op) == every_op:
        raise UsageError("name the ops to sweep, such as `gradharness sweep acos`, or pass --all")
    options = o.options_of(op=op, dtype=dtype, **given)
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


def _execute(options: Options, as_json: bool, function: Any = None) -> NoReturn:
    from gradharness.run.executor import Executor

    with Executor(options, function) as executor, progress_bar() as progress:
        results = executor.run(progress=progress)
    finish(options, executor.gate, results, as_json)


def finish(options: Options, gate: "Gate", results: Results, as_json: bool) -> NoReturn:
    """Write the files, print the JSON or the summary, and exit."""
    from gradharness.results.io import dumps

    try:
        conclusion = gate.conclude(results)
    finally:
        if as_json:
            print(dumps(results).rstrip("\n"))
    if not as_json:
        print(conclusion.text)
    elif options.baseline:  # the results do not say which findings are new
        print(conclusion.text, file=sys.stderr)
    raise Exit(0 if conclusion.conforms else 1)
