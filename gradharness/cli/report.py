"""`gradharness report`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    results: Annotated[list[Path], typer.Argument(help="Results files, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the site into.")],
    previous: Annotated[
        Path | None,
        typer.Option(metavar="OLD", help="Earlier results, to show what has changed since."),
    ] = None,
) -> None:
    """Build the HTML report, a static site, from results files."""
    from gradharness.report.folder import write_folder
    from gradharness.report.site import build_site
    from gradharness.results.sources import read_sources

    earlier = read_sources([previous]) if previous else None
    write_folder(out, build_site(read_sources(results), earlier))
    typer.echo(f"wrote {typer.format_filename(out / 'index.html')}")
