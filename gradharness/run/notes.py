"""What a results file says of a spec and of the machine, so that it stands alone."""

import datetime
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gradharness.exact.spec.model import Spec, StatedEdge
from gradharness.floats import FORMATS
from gradharness.options import Options
from gradharness.paths import published, without_home
from gradharness.results.differences import differences
from gradharness.results.model import Cell, EdgeNote, OpNote, Results
from gradharness.results.numbers import to_params
from gradharness.run.runner import Plan
from gradharness.version import __version__

_ADMISSIBLE = {
    "removable": "the limit",
    "at_infinity": "the limit",
    "infinite_slope": "no finite subgradient exists; 0 is canonical",
    "undefined": "no derivative exists; 0 is canonical",
    "pole": "an infinity of either sign",
}


def admissible_in_words(edge: StatedEdge) -> str:
    corners = [corner.replace("[", "(").replace("]", ")") for corner in edge.corners]
    if edge.derived:
        return "what the limits from all sides allow"
    if edge.kind == "jump":
        return "either side's derivative: " + " or ".join(corners)
    if edge.kind != "kink":
        return _ADMISSIBLE[edge.kind]
    if edge.admissible:
        return "any gradient with " + " and ".join(edge.admissible)
    if len(corners) == 1:
        return f"only {corners[0]}" if "eye(" not in corners[0] else f"the hull of {corners[0]}"
    if len(corners) == 2:
        return f"anything from {corners[0]} to {corners[1]}"
    return "the convex hull of " + ", ".join(corners)


def op_note(spec: Spec) -> OpNote:
    return OpNote(
        args=list(spec.arg_names),
        value=spec.value,
        summary=spec.summary,
        measures=spec.measures,
        family=spec.family,
        aliases=list(spec.aliases),
        vectors=[arg.name for arg in spec.args if len(arg.axes) == 1],
        matrices=[arg.name for arg in spec.args if len(arg.axes) == 2],
        params=[to_params(params) for params in spec.params if params],
        define=dict(spec.define),
        domain=spec.domain,
        gradient=dict(spec.gradient),
        edges=[
            EdgeNote(e.name, e.at, e.kind, e.why, list(e.args), admissible_in_words(e))
            for e in spec.edges
        ],
    )


def results_of(
    options: Options, specs: Mapping[str, Spec], plans: Sequence[Plan], cells: list[Cell]
) -> Results:
    used = {(cell.op, cell.backend, cell.impl) for cell in cells}
    notes = (note for plan in plans for note in plan.implementations)
    return Results(
        seed=options.seed,
        environment=environment({plan.backend: plan.facts for plan in plans}),
        cells=[_published(cell) for cell in cells],
        options={
            "examples": options.examples,
            "level": options.level,
            "where": options.where,
            "sizes": options.sizes,
            "rtol": repr(float(options.rtol)),
            "atol": repr(float(options.atol)),
            "params": to_params(options.params),
            "samples": options.samples,
            "lengths": {x: list(options.lengths_in(x)) for x in FORMATS if options.lengths_in(x)},
        },
        ops={op: op_note(specs[op]) for op in dict.fromkeys(cell.op for cell in cells)},
        implementations=[note for note in notes if (note.op, note.backend, note.impl) in used],
        differences=differences(cells),
    )


def _published(cell: Cell) -> Cell:
    """Changed in place, so that it holds no path of this machine."""
    cell.not_run = cell.not_run and without_home(cell.not_run)
    cell.left_out = list(map(without_home, cell.left_out))
    for finding in cell.findings:
        finding.message = without_home(finding.message)
        if finding.culprit:
            finding.culprit.file = published(finding.culprit.file)
    return cell


def environment(backends: dict[str, Any]) -> dict[str, Any]:
    return {
        "gradharness": __version__,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu": _processor(),
        "date": datetime.date.today().isoformat(),
        "backends": backends,
    }


def _processor() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
