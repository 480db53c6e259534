"""The commands that read stored results: `report`, `diff` and `confirm`."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo, format_filename

from gradharness.cli import options as o
from gradharness.errors import UsageError, choose
from gradharness.options import DEFAULT_TIMEOUT
from gradharness.results.wording import plain
from gradharness.run.progress import progress_bar

Sources = Annotated[list[Path], Argument(help="Results files, or folders of them.")]


def _notify(text: str) -> None:
    print("notice:", plain(text), file=sys.stderr)


def report(
    results: Sources,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the site into.")],
    previous: Annotated[
        Path | None, Option(metavar="OLD", help="Earlier results, to show what has changed since.")
    ] = None,
) -> None:
    """Build the HTML report, a static site, from results files."""
    from gradharness.report.folder import write_folder
    from gradharness.report.site import build_site
    from gradharness.results.sources import read_sources

    earlier = read_sources([previous], _notify, results) if previous else None
    later = read_sources(results, _notify, [previous] if previous else [])
    write_folder(out, build_site(later, earlier))
    echo(f"wrote {format_filename(out / 'index.html')}")


def diff(
    old: Annotated[Path, Argument(help="The earlier results: a file, or a folder of them.")],
    new: Annotated[Path, Argument(help="The later results.")],
    form: Annotated[
        str | None,
        Option("--format", metavar="FORMAT", help="text (the default), markdown or json."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="The same as --format json.")] = False,
) -> None:
    """List what was fixed, what regressed and what changed convention. Exit 1 on a regression."""
    from gradharness.diff.compare import compare
    from gradharness.diff.render import RENDERERS
    from gradharness.results.sources import read_sources

    form = choose("format", form or ("json" if as_json else "text"), RENDERERS)
    if as_json and form != "json":
        raise UsageError(f"--json and --format {form} contradict each other; give one of them")
    comparison = compare(read_sources([old], _notify, [new]), read_sources([new], _notify, [old]))
    encoding = sys.stdout.encoding or "utf-8"
    text = RENDERERS[form](comparison)
    if not "→".encode(encoding, "ignore"):
        text = text.replace("→", "->").replace("…", "...")
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    raise Exit(1 if comparison.changes["regressed"] else 0)


def confirm_witnesses(
    results: Sources,
    backends: o.Backends = None,
    ops: o.Ops = None,
    specs: o.SpecPaths = None,
    timeout: o.Timeout = DEFAULT_TIMEOUT,
    as_json: o.AsJson = False,
) -> None:
    """Confirm each wrong and nonfinite witness of a native op, by its reproducer and by Arb.

    This runs the Python code in the results files: give it only files that you trust.
    """
    if not find_spec("flint"):
        raise UsageError("confirm needs Arb: pip install 'gradharness[arb]'")
    if not timeout > 0:
        raise UsageError(f"--timeout must be a positive number of seconds, not {timeout:g}")
    from gradharness.results.sources import read_sources
    from gradharness.spec.catalogue import Catalogue
    from gradharness.verify.confirm import as_document, as_lines, confirm

    catalogue, cells = Catalogue(specs or ()), read_sources(results, _notify).cells
    op_names = [catalogue.get(op).name for op in ops or ()]
    for field, names in (("backend", backends), ("op", op_names)):
        present = {getattr(cell, field) for cell in cells}
        if chosen := [choose(field, name, sorted(present)) for name in names or ()]:
            cells = [cell for cell in cells if getattr(cell, field) in chosen]
    with progress_bar() as progress:
        entries = confirm(cells, catalogue, timeout, progress)
    print(json.dumps(as_document(entries)) if as_json else plain("\n".join(as_lines(entries))))
    raise Exit(1 if any(entry.objection for entry in entries) else 0)
