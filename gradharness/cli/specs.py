"""`gradharness specs`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gradharness.cli import options as o
from gradharness.exact.spec.model import Spec
from gradharness.results.wording import plain

app = typer.Typer(help="List, show and verify specs.", rich_markup_mode=None)


@app.command("list")
def list_specs(specs: o.SpecPaths = None, as_json: o.AsJson = False) -> None:
    """Every op, with its family and summary."""
    from gradharness.exact.spec.catalogue import Catalogue
    from gradharness.run.notes import op_note

    catalogue = Catalogue(specs or ())
    found = [catalogue.get(name) for name in catalogue.names()]
    if as_json:
        print(json.dumps([{"name": s.name} | vars(op_note(s)) for s in found], default=vars))
        return
    width = max(len(spec.name) for spec in found)
    for family in sorted({spec.family for spec in found}):
        print(plain(family or "Others"))
        for spec in (spec for spec in found if spec.family == family):
            print(plain(f"  {spec.name:{width}}  {spec.summary}").rstrip())


@app.command()
def show(
    op: Annotated[str, typer.Argument(help="An op's name, or a spec file.")],
    as_json: o.AsJson = False,
) -> None:
    """One op's formulas and edges."""
    from gradharness.exact.spec.catalogue import resolve_spec
    from gradharness.run.notes import op_note

    spec = resolve_spec(op)
    note = op_note(spec)
    if as_json:
        print(json.dumps({"name": spec.name} | vars(note), default=vars))
        return
    rows = [("aliases", ", ".join(note.aliases))]
    rows += [("params", ", ".join(f"{k} = {v}" for k, v in each.items())) for each in note.params]
    rows += [("define", f"{name} = {formula}") for name, formula in note.define.items()]
    rows += [("domain", note.domain or ""), ("value", note.value)]
    rows += [(f"d/d{name}", formula) for name, formula in note.gradient.items()]
    lines = [f"{spec.name}({', '.join(note.args)})  {note.summary}".rstrip()]
    lines += [f"  {label:8} {text}" for label, text in rows if text]
    for edge in note.edges:
        by = f", by {', '.join(edge.args)}" * (edge.args != note.args)
        lines += ["", f"edge {edge.name}: {edge.kind.replace('_', ' ')} at {edge.at}{by}"]
        lines += [f"  admissible: {edge.admissible}", f"  {edge.why}"]
    print(plain("\n".join(lines)))


@app.command()
def check(
    files: Annotated[
        list[str] | None,
        typer.Argument(help="Files, folders or ops; by default the built-in specs."),
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Hold each spec against itself: its gradient against its value, its edges against limits."""
    from gradharness.exact.spec.catalogue import Catalogue, resolve_spec
    from gradharness.verify.selfcheck import check_spec

    specs: list[Spec] = []
    for name in files or Catalogue().names():
        is_folder = bool(files) and Path(name).is_dir()
        specs += Catalogue([Path(name)]).added.values() if is_folder else [resolve_spec(name)]
    checked = []
    for spec in specs:
        checked.append({"name": spec.name, "problems": (problems := check_spec(spec))})
        for problem in () if as_json else problems:
            print(plain(f"{spec.name}: {problem}"), flush=True)
    sound = sum(not entry["problems"] for entry in checked)
    print(json.dumps(checked) if as_json else f"{sound} of {len(checked)} specs hold")
    raise typer.Exit(0 if sound == len(checked) else 1)
