"""The commands that judge implementations: `run`, `check` and `sweep`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from typer import Argument, Exit, Option

from gradharness import plugins
from gradharness.cli import options as o
from gradharness.errors import UsageError, within
from gradharness.floats import FORMATS
from gradharness.options import Options, usual_lengths
from gradharness.results.model import Results
from gradharness.results.numbers import parse_array
from gradharness.run.progress import progress_bar

if TYPE_CHECKING:
    from gradharness.results.gate.gate import Gate
    from gradharness.run.runner import Like

# Their defaults depend on whether a function is traced.
Sizes = Annotated[
    str | None, Option(help="all, or ordinary (the default when tracing): 0, masks, 1e-6 to 1e6.")
]
Examples = Annotated[int | None, Option(help="Hypothesis points a dtype: 128, or 24 when tracing.")]


@o.taking(
    "backend op impl dtype mode device compiled brief level seed examples specs param sizes "
    "lengths baseline update_baseline strict_baseline out junit as_json timeout jobs shard "
    "scheduler"
)
def run(
    lengths: Annotated[
        str | None,
        Option(help="Long vectors and matrices: few (the default), all or none."),
    ] = None,
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """Certify backends: their own ops, the safe ops and the idioms."""
    _execute(o.options_of(lengths=lengths or usual_lengths(given["compiled"]), **given), as_json)


@o.taking(
    "target like spec wrt fixed truth backend param where space sizes rtol atol dtype mode device "
    "compiled level seed examples baseline update_baseline strict_baseline out junit as_json "
    "timeout"
)
def check(
    target: Annotated[str, Argument(metavar="FILE.py:FUNC", help="Or package.module:FUNC.")],
    like: Annotated[
        o.Names,
        Option(
            metavar="ARRAY|FILE.py:EXAMPLE",
            help="One ordinary argument, as in 3,4,0; or a tuple of all, or a function for it.",
        ),
    ] = None,
    spec: Annotated[
        str | None,
        Option(
            "--spec",
            "--op",
            metavar="OP|FILE|FILE.py:FUNC",
            help="A built-in op, a spec file or, with --like, another function.",
        ),
    ] = None,
    space: Annotated[
        o.Names,
        Option(
            metavar="NAME=SPACE", help="unit, simplex, symmetric, positive_definite or rotation."
        ),
    ] = None,
    sizes: Sizes = None,
    examples: Examples = None,
    backend: Annotated[
        o.Names, Option(help="The function's framework, if its code does not show it.")
    ] = None,
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """Certify your own function, module or kernel: against itself, or against a spec.

    By default in value and reverse, in its own dtype, float32 and float64, at level safe.
    """
    from gradharness.run import selection
    from gradharness.run.runner import Like

    for plugin in plugins.plugins().values():
        plugin.before_a_check()
    given |= {"backend": backend, "sizes": sizes, "examples": examples}
    if not selection.is_traced(spec, has_example=bool(like), has_spaces=bool(space)):
        _execute(selection.aimed_at(str(spec), o.options_of(**given)), as_json, target)
    with within("--like"):
        example = _example(like or [])
    options = o.options_of(**selection.traced_defaults(given))
    spaces = o.settings_of("--space", space, "q=unit")
    _execute(options, as_json, target, Like(example, spec, spaces))


def _example(texts: list[str]) -> Any:
    from gradharness.run.selection import is_target
    from gradharness.run.target import split_target

    if not any(map(is_target, texts)):
        return tuple(parse_array(text, FORMATS["float64"]) for text in texts)
    if len(texts) > 1:
        raise UsageError("FILE.py:EXAMPLE gives all the arguments, so it stands alone")
    split_target(texts[0])
    return texts[0]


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
    mode: Annotated[
        o.Names, Option(help="value, reverse (the default), forward, second or masked. Repeatable.")
    ] = None,
    **given: Any,
) -> None:
    """Judge every value of a dtype: by default every float32, in reverse mode on the CPU."""
    from gradharness.results.gate.gate import Gate
    from gradharness.sweep.certificate import describe_certificate
    from gradharness.sweep.engine import run_sweep
    from gradharness.sweep.request import Sweep

    if bool(op) == every_op:
        raise UsageError("name the ops to sweep, such as `gradharness sweep acos`, or pass --all")
    options = o.options_of(op=op, dtype=dtype, mode=mode, **given)
    gate = Gate(options)
    try:
        with progress_bar() as progress:
            results = run_sweep(Sweep(options, ends, function, audit), progress)
    except KeyboardInterrupt:
        print("interrupted: the same command resumes the sweep", file=sys.stderr)
        raise
    for cell in () if as_json else results.cells:
        if cell.sweep:
            print(describe_certificate(cell))
    finish(options, gate, results, as_json)


def _execute(
    options: Options, as_json: bool, function: Any = None, like: "Like | None" = None
) -> NoReturn:
    from gradharness.run.executor import Executor

    with Executor(options, function, like=like) as executor, progress_bar() as progress:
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
