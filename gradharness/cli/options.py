"""Options that several commands share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.options import NAMES, Options

Names = list[str] | None

Backends = Annotated[Names, Option("--backend", help="torch, jax, warp or a plugin. Repeatable.")]
Ops = Annotated[Names, Option("--op", help="An op's name or alias. Repeatable.")]
Impls = Annotated[Names, Option("--impl", help="native, safe, idiom or a full name. Repeatable.")]
Dtypes = Annotated[
    Names, Option("--dtype", help="float16, bfloat16, float32, float64. Repeatable.")
]
Modes = Annotated[
    Names, Option("--mode", help="value, reverse, forward, second, masked. Repeatable.")
]
Devices = Annotated[Names, Option("--device", help="cpu or cuda. Repeatable.")]
Compiled = Annotated[bool, Option("--compiled", help="Run under jax.jit and torch.compile.")]
Level = Annotated[str | None, Option("--level", help="The level to demand: strict, safe, correct.")]
Seed = Annotated[int, Option("--seed", help="Seeds Hypothesis; the grid is fixed.")]
Examples = Annotated[int, Option("--examples", help="Hypothesis points for each op and dtype.")]
SpecPaths = Annotated[list[Path] | None, Option("--specs", help="A folder of more specs.")]
Params = Annotated[Names, Option("--param", metavar="NAME=VALUE", help="Set a parameter.")]
Baseline = Annotated[Path | None, Option("--baseline", help="A file of known findings.")]
UpdateBaseline = Annotated[bool, Option("--update-baseline", help="Record this run's findings.")]
StrictBaseline = Annotated[bool, Option("--strict-baseline", help="Fail on entries that are gone.")]
Out = Annotated[Path | None, Option("--out", help="A folder that gets results.json.")]
Junit = Annotated[Path | None, Option("--junit", help="Write JUnit XML to this file.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Timeout = Annotated[float, Option("--timeout", help="Seconds that one call may take.")]
Jobs = Annotated[int | None, Option("--jobs", help="Worker processes; by default one a core.")]


def options_in(parameters: Mapping[str, Any]) -> Options:
    """The options among a command's parameters, which bear their public names."""
    given = {name: value for name, value in parameters.items() if name in NAMES}
    if conditions := given.pop("where", None):
        several = " and ".join(f"({condition})" for condition in conditions)
        given["where"] = conditions[0] if len(conditions) == 1 else several
    return Options.given(params=parse_params(parameters.get("param")), **given)


def parse_params(settings: Sequence[str] | None) -> dict[str, float]:
    params: dict[str, float] = {}
    for setting in settings or ():
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or not name:
            raise UsageError(f"--param {setting!r}: write NAME=VALUE, such as eps=1e-6")
        if name in params:
            raise UsageError(f"--param {name} is given twice")
        params[name] = FORMATS["float64"].parse(value)
    return params
