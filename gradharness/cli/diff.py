"""`gradharness diff`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gradharness.errors import UsageError, choose


def command(
    old: Annotated[Path, typer.Argument(help="The earlier results: a file, or a folder of them.")],
    new: Annotated[Path, typer.Argument(help="The later results.")],
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="text (the default), markdown or json."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
) -> None:
    """List what was fixed, what regressed and what changed convention. Exit 1 on a regression."""
    from gradharness.diff.compare import compare
    from gradharness.diff.render import RENDERERS
    from gradharness.results.sources import read_sources

    form = choose("format", form or ("json" if json else "text"), RENDERERS)
    if json and form != "json":
        raise UsageError(f"--json and --format {form} contradict each other; give one of them")
    comparison = compare(read_sources([old]), read_sources([new]))
    encoding = sys.stdout.encoding or "utf-8"
    text = RENDERERS[form](comparison)
    if not "→".encode(encoding, "ignore"):
        text = text.replace("→", "->").replace("…", "...")
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    raise typer.Exit(1 if comparison.changes["regressed"] else 0)
