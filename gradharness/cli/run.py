"""`gradharness run`."""

from gradharness.cli import options as o
from gradharness.options import DEFAULT_EXAMPLES, DEFAULT_TIMEOUT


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
    from gradharness.cli.finish import execute

    execute(o.options_in(locals()), as_json)
