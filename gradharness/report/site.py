"""Every file of the site, by its path."""

import json
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from gradharness.diff import render, wording
from gradharness.diff.compare import HEADINGS, compare
from gradharness.errors import UsageError
from gradharness.report import badge, cells, legend, matrix, op_text
from gradharness.report.folder import slug
from gradharness.report.headline import headlines
from gradharness.report.mathml import typeset
from gradharness.report.op_data import op_data
from gradharness.report.packing import pack
from gradharness.report.traps import traps
from gradharness.report.worst import worst_findings
from gradharness.results.model import Results
from gradharness.vocabulary import LEVELS, OUTCOMES

_WORST_SHOWN = 6


def build_site(results: Results, previous: Results | None = None) -> dict[str, str]:
    if not results.cells:
        raise UsageError("the results hold no cells, so there is nothing to report")
    backends, idioms = headlines(results), traps(results)
    comparison = compare(previous, results) if previous else None
    templates = _templates(results=results, traps=idioms, comparison=comparison)

    def page(template: str, root: str = "", **values: Any) -> str:
        return templates.get_template(template).render(root=root, page=template, **values)

    certificates = [op_text.certificate(results, c) for c in results.cells if c.sweep and c.level]
    site = _assets()
    site["index.html"] = page(
        "index.html",
        headlines=backends,
        points=sum(
            count
            for cell in results.cells
            if cell.sweep is None
            for word, count in cell.counts.items()
            if word != "unspecified"
        ),
        certificates=certificates,
        worst=worst_findings(results, _WORST_SHOWN),
        families=matrix.families(results),
        choices=matrix.choices(results.cells),
        data=pack(matrix.matrix_data(results)),
    )
    site["traps.html"] = page("traps.html")
    if comparison:
        site["changes.html"] = page("changes.html", headings=HEADINGS, diff=render)
    for headline in backends:
        name = f"badges/{slug(headline.backend)}.svg"
        site[name] = page("badge.svg", segments=badge.segments(headline))

    differences = cells.grouped(results.differences, lambda difference: difference.op)
    safe = cells.grouped((n for n in results.implementations if n.kind == "safe"), lambda n: n.op)
    for op, own in cells.grouped(results.cells, lambda cell: cell.op).items():
        note, data = results.ops.get(op), op_data(own, differences.get(op, []))
        imports = {n.backend: op_text.safe_import(n) for n in safe.get(op, [])}
        site[cells.op_page(op)] = page(
            "op.html",
            root="../",
            op=op,
            note=note,
            formulas=op_text.formulas(note) if note else {},
            imports={name: imports[name] for name in cells.backends_of(own) if name in imports},
            edges=op_text.edges(note, own),
            certificates=[found for found in certificates if found.cell.op == op],
            choices=data["choices"],
            data=pack(data),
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
