"""The commands that judge all of a framework's own ops: `audit`, and `opinfo` for torch's."""

from functools import wraps
from typing import Annotated, Any

from typer import Option

from gradharness.cli import options as o
from gradharness.cli.judging import Examples, Sizes, finish
from gradharness.plugins import plugins
from gradharness.run.progress import progress_bar

_OPTIONS = (
    "op samples truth dtype mode device compiled level sizes seed examples baseline "
    "update_baseline strict_baseline out junit as_json timeout jobs shard scheduler"
)
Ops = Annotated[o.Names, Option(help="Such as linalg.det, jax.nn.gelu or wp.cross. Repeatable.")]
Samples = Annotated[
    int | None, Option(metavar="N", help="Only N sample inputs of each op, and no exact truth.")
]


@o.taking(f"backend {_OPTIONS}")
def audit(
    op: Ops = None,
    samples: Samples = None,
    sizes: Sizes = None,
    examples: Examples = None,
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """Check every differentiable op of the frameworks, at sample inputs with edges planted.

    By default in float32, in value, reverse, forward and second, at level correct.
    """
    from gradharness.results.gate.gate import Gate
    from gradharness.run.auditing import run_audit
    from gradharness.run.selection import traced_defaults

    given |= {"op": op, "samples": samples, "sizes": sizes, "examples": examples}
    options = o.options_of(**traced_defaults(given | {"dtype": given["dtype"] or "float32"}))
    gate = Gate(options)
    with progress_bar() as progress:
        results = run_audit(options, gate.witnesses, progress)
    finish(options, gate, results, as_json)


@o.taking(_OPTIONS)
@wraps(audit, assigned=())  # for the options that it declares
def opinfo(**given: Any) -> None:
    """Audit PyTorch, whose calls are the sample inputs of its OpInfo."""
    audit(backend=[x.name for x in plugins().values() if x.audit_command == "opinfo"], **given)
