"""Options that several commands share."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gradharness import plugins
from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.options import Options

Names = list[str] | None

Backends = Annotated[Names, Option("--backend", help=f"{', '.join(plugins.names())}. Repeatable.")]
Ops = Annotated[Names, Option("--op", help="An op's name or alias. Repeatable.")]
SpecPaths = Annotated[list[Path] | None, Option("--specs", help="A folder of more specs.")]
Timeout = Annotated[float, Option("--timeout", help="Seconds that one call may take.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]

# By their public names. Their defaults are those of `Options`.
_SHARED: dict[str, Any] = {
    "backend": Backends,
    "op": Ops,
    "specs": SpecPaths,
    "timeout": Timeout,
    "impl": Annotated[Names, Option(help="native, safe, idiom or a full name. Repeatable.")],
    "dtype": Annotated[Names, Option(help="float16, bfloat16, float32, float64. Repeatable.")],
    "mode": Annotated[
        Names, Option(help="value, reverse, forward, second, masked, scaled. Repeatable.")
    ],
    "device": Annotated[Names, Option(help="cpu or cuda. Repeatable.")],
    "compiled": Annotated[bool, Option("--compiled", help="Run under jax.jit and torch.compile.")],
    "brief": Annotated[
        bool, Option("--brief", help="Every cell of native ops, and a cross-section of the rest.")
    ],
    "level": Annotated[str | None, Option(help="The level to demand: strict, safe, correct.")],
    "seed": Annotated[int, Option(help="Seeds Hypothesis; the grid is fixed.")],
    "examples": Annotated[int, Option(help="Hypothesis points for each op and dtype.")],
    "param": Annotated[Names, Option("--param", metavar="NAME=VALUE", help="Set a parameter.")],
    "where": Annotated[
        Names, Option(metavar="EXPR", help="Only inputs where this holds. Repeatable.")
    ],
    "sizes": Annotated[str, Option(help="all, or ordinary: 0, masks, and from 1e-6 to 1e6.")],
    "wrt": Annotated[
        Names, Option(metavar="NAME", help="Differentiate only by this argument or weight.")
    ],
    "fixed": Annotated[
        Names, Option(help="Do not vary these: values, sizes, layouts or integers.")
    ],
    "truth": Annotated[
        str | None, Option(metavar="exact", help="Only the exact truth, whatever it costs.")
    ],
    "rtol": Annotated[float, Option(help="Accept this relative error.")],
    "atol": Annotated[float, Option(help="Accept this absolute error.")],
    "baseline": Annotated[Path | None, Option(help="A file of known findings.")],
    "update_baseline": Annotated[
        bool, Option("--update-baseline", help="Record this run's findings.")
    ],
    "strict_baseline": Annotated[
        bool, Option("--strict-baseline", help="Fail on entries that are gone.")
    ],
    "out": Annotated[Path | None, Option(help="A folder that gets results.json.")],
    "junit": Annotated[Path | None, Option(help="Write JUnit XML to this file.")],
    "jobs": Annotated[int | None, Option(help="Worker processes; by default one a core.")],
    "shard": Annotated[str | None, Option(metavar="I/N", help="Run part I of N, such as 2/4.")],
    "scheduler": Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")],
}


def taking(names: str) -> Callable[[Any], Any]:
    """List a command's parameters in the order of its help.

    Those that it does not declare itself are shared options, which reach it as `**given`.
    """

    def decorate(command: Any) -> Any:
        own = signature(command).parameters
        parameters = [own.get(name) or _shared(name) for name in names.split()]
        command.__signature__ = Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
        return command

    return decorate


def _shared(name: str) -> Parameter:
    default = getattr(Options, name, None)
    default = None if default == () else default
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=_SHARED[name])


def options_of(param: Names = None, where: Names = None, **given: Any) -> Options:
    conditions = [f"({each})" for each in where] if where and len(where) > 1 else where
    condition = " and ".join(conditions) if conditions else None
    settings = settings_of("--param", param, "eps=1e-6")
    params = {name: FORMATS["float64"].parse(value) for name, value in settings.items()}
    return Options.given(params=params, where=condition, **given)


def settings_of(flag: str, texts: Names, sample: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not name:
            raise UsageError(f"{flag} {text!r}: write NAME=VALUE, such as {sample}")
        if name in settings:
            raise UsageError(f"{flag} {name} is given twice")
        settings[name] = value
    return settings
