"""The commands that read stored results: `report`, `faults`, `diff` and `confirm`."""

import json
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo, format_filename

from gradharness.cli import options as o
from gradharness.errors import UsageError, choose
from gradharness.options import DEFAULT_TIMEOUT
from gradharness.results.model import Cell
from gradharness.results.wording import plain, plural
from gradharness.run.progress import progress_bar
from gradharness.vocabulary import LEVELS

Sources = Annotated[list[Path], Argument(help="Results files, or folders of them.")]
Form = Annotated[
    str | None, Option("--format", metavar="FORMAT", help="text (the default), markdown or json.")
]
JsonForm = Annotated[bool, Option("--json", help="The same as --format json.")]

_FAULTS_SHOWN = 20


def _chosen_form(form: str | None, as_json: bool) -> str:
    form = choose("format", form or ("json" if as_json else "text"), ("text", "markdown", "json"))
    if as_json and form != "json":
        raise UsageError(f"--json and --format {form} contradict each other; give one of them")
    return form


def _narrowed(cells: list[Cell], **filters: Sequence[str] | None) -> list[Cell]:
    """By fields of a cell. A name that the results lack is refused."""
    for field, names in filters.items():
        if names:
            own = ("impl", "kind") if field == "impl" else (field,)
            present = sorted({getattr(cell, each) for cell in cells for each in own})
            chosen = {choose(field, name, present) for name in names}
            cells = [cell for cell in cells if chosen & {getattr(cell, each) for each in own}]
    return cells


def report(
    results: Sources,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the site into.")],
    previous: Annotated[
        Path | None, Option(metavar="OLD", help="Earlier results, to show what has changed since.")
    ] = None,
) -> None:
    """Build the HTML report, a static site, from results files."""
    from gradharness.report.folder import write_folder
    from gradharness.report.site import whole_site
    from gradharness.results.sources import read_runs, read_sources

    earlier = read_sources([previous], notify, results) if previous else None
    later = read_runs(results, notify, [previous] if previous else [])
    write_folder(out, whole_site(later, earlier))
    echo(f"wrote {format_filename(out / 'index.html')}")


def faults(
    results: Sources,
    backends: o.Backends = None,
    ops: o.Ops = None,
    impls: Annotated[
        o.Names, Option("--impl", help="native, safe, idiom or a full name. Repeatable.")
    ] = None,
    level: Annotated[
        str | None, Option(help="List what this level forbids; by default, the run's own.")
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Only the first N: 20, or in JSON all.")
    ] = None,
    tests: Annotated[
        Path | None,
        Option(metavar="DIR", help="Confirm the faults, and write a regression test for each."),
    ] = None,
    form: Form = None,
    as_json: JsonForm = False,
) -> None:
    """Gather findings by cause, and list those that a training run is likeliest to meet first.

    With --tests this runs the Python code in the results files: give it only files that you trust.
    """
    from gradharness.results.faults.gather import faults_of
    from gradharness.results.faults.render import RENDERERS
    from gradharness.results.sources import read_sources

    form, level = _chosen_form(form, as_json), level and choose("level", level, LEVELS)
    run = read_sources(results, notify)
    aliases = {alias: name for name, note in run.ops.items() for alias in note.aliases}
    names = [op if op in run.ops else aliases.get(op, op) for op in ops or ()]
    run.cells = _narrowed(run.cells, backend=backends, op=names, impl=impls)
    if not any(cell.level for cell in run.cells):
        raise UsageError("no point was judged in these results, so they show no fault")
    every = faults_of(run, level)
    if tests:
        _need_arb("--tests")
        from gradharness.verify.handing_over import write_tests

        told = write_tests(run, every[:top], tests, DEFAULT_TIMEOUT)
    shown = every[: top or (None if form == "json" else _FAULTS_SHOWN)]
    if text := RENDERERS[form](run, shown):
        print(text)
    if form != "json":
        rest = f"; the first {len(shown)} are shown (see --top)" if every[len(shown) :] else ""
        print(plural(len(every), "fault") + rest, file=sys.stdout if form == "text" else sys.stderr)
    if tests:
        print(told, file=sys.stdout if form == "text" else sys.stderr)


def _need_arb(what: str) -> None:
    if not find_spec("flint"):
        raise UsageError(f"{what} needs Arb: pip install 'gradharness[arb]'")


def diff(
    old: Annotated[Path, Argument(help="The earlier results: a file, or a folder of them.")],
    new: Annotated[Path, Argument(help="The later results.")],
    form: Form = None,
    as_json: JsonForm = False,
) -> None:
    """List what was fixed, what regressed and what changed convention. Exit 1 on a regression."""
    from gradharness.results.diff.compare import compare
    from gradharness.results.diff.render import RENDERERS
    from gradharness.results.sources import read_sources

    render = RENDERERS[_chosen_form(form, as_json)]
    comparison = compare(read_sources([old], notify, [new]), read_sources([new], notify, [old]))
    encoding = sys.stdout.encoding or "utf-8"
    text = render(comparison)
    if not "→".encode(encoding, "ignore"):
        text = text.replace("→", "->").replace("…", "...")
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    if comparison.changes["regressed"]:
        raise Exit(1)
    if not comparison.compared:
        raise UsageError("no cell ran in both results, so nothing was compared")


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
    _need_arb("confirm")
    if not timeout > 0:
        raise UsageError(f"--timeout must be a positive number of seconds, not {timeout:g}")
    from gradharness.exact.spec.catalogue import Catalogue
    from gradharness.results.sources import read_sources
    from gradharness.verify.confirm import as_document, as_lines, confirm

    catalogue, cells = Catalogue(specs or ()), read_sources(results, notify).cells
    present = {cell.op for cell in cells}
    op_names = [op if op in present else catalogue.get(op).name for op in ops or ()]
    cells = _narrowed(cells, backend=backends, op=op_names)
    with progress_bar() as progress:
        entries = confirm(cells, catalogue, timeout, progress)
    print(json.dumps(as_document(entries)) if as_json else plain("\n".join(as_lines(entries))))
    raise Exit(1 if any(entry.objection for entry in entries) else 0)


def notify(text: str) -> None:
    print("notice:", plain(text), file=sys.stderr)
