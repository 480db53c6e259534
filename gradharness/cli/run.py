"""`gradharness run`."""

import typer

from gradharness.cli import options as o
from gradharness.cli.progress import progress_bar
from gradharness.run.request import DEFAULT_EXAMPLES, DEFAULT_TIMEOUT, Request


def command(
    backend: o.Backends = None,
    op: o.Ops = None,
    impl: o.Impls = None,
    dtype: o.Dtypes = None,
    mode: o.Modes = None,
    device: o.Devices = None,
    compiled: o.Compiled = False,
    level: o.Level = None,
    seed: o.Seed = 0,
    examples: o.Examples = DEFAULT_EXAMPLES,
    specs: o.SpecPaths = None,
    param: o.Params = None,
    baseline: o.Baseline = None,
    update_baseline: o.UpdateBaseline = False,
    strict_baseline: o.StrictBaseline = False,
    out: o.Out = None,
    junit: o.Junit = None,
    as_json: o.AsJson = False,
    timeout: o.Timeout = DEFAULT_TIMEOUT,
    jobs: o.Jobs = None,
) -> None:
    """Certify backends: their own ops, the safe ops and the idioms."""
    from gradharness.cli.gate import Gate
    from gradharness.run.engine import run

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
        backends=tuple(backend or ()),
        ops=tuple(op or ()),
        impls=tuple(impl or ()),
        dtypes=tuple(dtype or ()),
        modes=tuple(mode or ()),
        devices=tuple(device or ()),
        compiled=compiled,
        level=level,
        seed=seed,
        examples=examples,
        spec_paths=tuple(specs or ()),
        params=o.parse_params(param),
        witnesses=gate.witnesses,
        has_baseline=baseline is not None,
        timeout=timeout,
        jobs=jobs,
    )
    with progress_bar() as progress:
        results = run(request, progress)
    raise typer.Exit(gate.finish(results))
