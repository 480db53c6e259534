"""Every file of the site, by its path."""

import json
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gradharness.errors import UsageError
from gradharness.exact.truth import OUTSIDE
from gradharness.report import cells, fault_list, legend, matrix, op_data, whole_arrays
from gradharness.report.audits import Audit, audits_in, is_audit
from gradharness.report.folder import slug
from gradharness.report.headline import badge_parts, headlines
from gradharness.report.mathml import typeset
from gradharness.report.offers import offers
from gradharness.report.search import search_words
from gradharness.report.traps import related, traps
from gradharness.results import wording
from gradharness.results.diff import render
from gradharness.results.diff.compare import HEADINGS, compare
from gradharness.results.faults.gather import faults_of
from gradharness.results.faults.render import upstream_report
from gradharness.results.model import Results, grouped, table
from gradharness.results.sources import combined
from gradharness.vocabulary import LEVELS, OUTCOMES


def whole_site(runs: Sequence[Results], previous: Results | None = None) -> dict[str, str]:
    """Beside other results, the audits get sites of their own."""
    others = [run for run in runs if not is_audit(run)]
    audits = audits_in([*filter(is_audit, runs)]) if others else []
    site = build_site(combined(others or runs), previous, audits)
    for audit in audits:
        own = build_site(audit.results, outer="../../")
        site |= {f"audits/{slug(audit.backend)}/{path}": text for path, text in own.items()}
    return site


def build_site(
    results: Results, previous: Results | None = None, audits: Sequence[Audit] = (), outer: str = ""
) -> dict[str, str]:
    """`outer` leads from an audit's site to the one that holds it."""
    if not results.cells:
        raise UsageError("the results hold no cells, so there is nothing to report")
    # Earlier releases stored these too, though only NaN is admissible there.
    results = replace(results, differences=[d for d in results.differences if d.edge != OUTSIDE])
    backends, idioms = headlines(results), traps(results)
    comparison = compare(previous, results) if previous else None
    conditions = cells.conditions(results, results.cells)
    templates = _templates(
        results=results, traps=idioms, comparison=comparison, conditions=conditions
    )
    templates.globals.update(audits=audits, outer=outer)

    def page(template: str, root: str = "", **values: Any) -> str:
        return templates.get_template(template).render(root=root, page=template, **values)

    by_op = grouped(results.cells, lambda cell: cell.op)
    notes = grouped(results.implementations, lambda note: note.op)
    words = {op: search_words(op, results.ops.get(op), notes.get(op, [])) for op in by_op}
    certificates = [cell for cell in results.cells if cell.sweep and cell.level]
    sampled = [cell.counts for cell in results.cells if cell.sweep is None]
    # Idioms are there to fail, and have a page of their own.
    faults = [fault for fault in faults_of(results) if fault.cell.kind != "idiom"]
    site = _assets()
    site["index.html"] = page(
        "index.html",
        headlines=backends,
        points=sum(n for counts in sampled for word, n in counts.items() if word != "unspecified"),
        is_all_exact=all(cell.truth == "exact" for cell in results.cells if cell.level),
        certificates=certificates,
        faults=faults,
        families=matrix.families(results),
        unjudged=matrix.unjudged(results),
        choices=cells.choices(results.cells),
        data=_pack(matrix.matrix_data(results, words)),
    )
    site["faults.html"] = page(
        "faults.html",
        faults=faults,
        upstream_report=upstream_report,
        choices=fault_list.choices(faults),
        data=_pack(fault_list.script_data(faults, words)),
    )
    site["traps.html"] = page("traps.html")
    if audits:
        site["audits.html"] = page("audits.html")
    if comparison:
        site["changes.html"] = page(
            "changes.html", headings=HEADINGS, diff=render, link_to_shift=cells.link_to_shift
        )
    for headline in backends:
        name = f"badges/{slug(headline.backend)}.svg"
        site[name] = page("badge.svg", segments=badge_parts(headline))

    differences = grouped(results.differences, lambda difference: difference.op)
    anchors = {id(f): fault_list.anchor(fault) for fault in faults for _, f in fault.found}
    for op, own in by_op.items():
        note, data = results.ops.get(op), op_data.script_data(own, differences.get(op, []), anchors)
        site[cells.op_page(op)] = page(
            "op.html",
            root="../",
            op=op,
            note=note,
            conditions=cells.conditions(results, own),
            formulas=op_data.formulas(note) if note else {},
            offers=offers(op, own, notes.get(op, [])),
            related_traps=related(op, idioms, results.ops),
            edges=op_data.edges(note, own),
            certificates=[cell for cell in certificates if cell.op == op],
            choices=data["choices"],
            data=_pack(data),
        )
    return site


def _templates(**shared: Any) -> Environment:
    templates = Environment(
        loader=PackageLoader("gradharness.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(shared, legend=legend, words=wording, typeset=typeset, slug=slug)
    templates.globals.update(link=cells.link, op_page=cells.op_page, quote=quote)
    templates.globals.update(table=table, swept_range=cells.swept_range, rough=op_data.rough)
    templates.globals.update(anchor=fault_list.anchor, whole_arrays=whole_arrays)
    return templates


def _assets() -> dict[str, str]:
    folder = files("gradharness.report") / "assets"
    assets = {
        f"assets/{file.name}": file.read_text("utf-8")
        for file in folder.iterdir()
        if file.name.endswith((".css", ".js"))
    }
    words = {"levels": LEVELS, "outcomes": OUTCOMES, "tones": legend.TONES, "signs": legend.SIGNS}
    return assets | {"assets/words.js": f"const WORDS = {json.dumps(words)};\n"}


def _pack(value: Any) -> Markup:
    """JSON for a page's script, with each repeated value stored once. `unpack` in ui.js undoes it.

    It is a table whose last entry is the value. An entry is a plain value, or a list of earlier
    entries' places. A list that starts with -1 - k is an object, with the keys of entry k.
    """
    places: dict[Any, int] = {}
    entries: list[Any] = []

    def place(item: Any) -> int:
        if isinstance(item, dict):
            item = (-1 - place(list(item)), *map(place, item.values()))
        elif isinstance(item, list | tuple):
            item = tuple(map(place, item))
        # The type keeps True apart from 1.
        found = places.setdefault((type(item), item), len(entries))
        if found == len(entries):
            entries.append(item)
        return found

    place(value)
    text = json.dumps(entries, separators=(",", ":"), allow_nan=False)
    # Inside a script element, only `<` can begin markup.
    return Markup(text.replace("<", "\\u003c"))
