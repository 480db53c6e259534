"""Faults as text, as Markdown to file upstream, or as JSON."""

import json
import re
from typing import Any

from gradharness.results.conditions import is_audited
from gradharness.results.faults.gather import Fault
from gradharness.results.faults.phrases import code, is_of_whole_arrays, source_of_truth
from gradharness.results.model import FORMAT, Results, table
from gradharness.results.wording import describe, numbers, plain, plural, point, setting, version_of

_CAVEAT = "The term in the title is taken from the op's mathematics, not from the framework's code."


def as_text(results: Results, faults: list[Fault]) -> str:
    lines = []
    for rank, fault in enumerate(faults, 1):
        cell = fault.cell
        lines += [
            f"{rank}. {cell.backend} {cell.impl}: {fault.title}",
            f"   {setting(cell)}: {describe(cell, fault.witness)}",
            *([f"   for {fault.extent}"] if fault.extent else []),
            f"   in {', '.join(fault.dtypes)}; {', '.join(fault.modes)}",
            "",
        ]
    return plain("\n".join(lines))


def as_markdown(results: Results, faults: list[Fault]) -> str:
    return "\n---\n\n".join(upstream_report(results, fault) for fault in faults)


def upstream_report(results: Results, fault: Fault) -> str:
    cell, witness = fault.cell, fault.witness
    is_whole = is_of_whole_arrays(witness)
    facts = {
        "Input": witness.way if is_whole else point(witness.inputs, witness.params, cell.dtype),
        "Quantity": witness.entry and f"{witness.entry}, in {setting(cell)}",
        "Got": numbers(witness.got, cell.dtype),
        "Expected": numbers(witness.expected, cell.dtype) or (witness.got and "no number"),
        "Error" if witness.outcome == "error" else "Note": witness.message,
        f"Extent in {setting(cell)}": fault.extent,
        "Parameters": "; ".join(fault.parameters),
        "Dtypes": ", ".join(fault.dtypes),
        "Modes": ", ".join(fault.modes),
        "Devices": ", ".join(fault.devices),
        "Implementation": _source(results, fault),
        "Version": f"{cell.backend} {version_of(results, cell)}",
    }
    lines = [f"## {fault.title}", ""]
    lines += [f"- {_label(name)}: {code(text, 2000)}" for name, text in facts.items() if text]
    if witness.reproducer:
        lines += ["", "This script prints what it got:", "", _fenced(witness.reproducer)]
    if witness.mend:
        lines += ["", "This passed a trial in its place:", "", _fenced(witness.mend)]
    caveat = f" {_CAVEAT}" if fault.title.endswith(f"` {fault.cause}") else ""
    truth = source_of_truth(witness) if is_whole else "mpmath"
    seen = (
        f"in {plural(fault.points, 'call')}" if is_whole else f"at {plural(fault.points, 'point')}"
    )
    lines += ["", f"Found by gradharness {seen}, against {truth}.{caveat}", ""]
    return plain("\n".join(lines))


def _label(text: str) -> str:
    return re.sub(r"[^\w ]", "", text)


def _source(results: Results, fault: Fault) -> str:
    if call := table(fault.witness.recipe).get("call") if is_audited(fault.cell) else None:
        return str(call)
    if fault.cell.kind == "user":  # its source is a name that only the script defines
        return fault.cell.impl
    own = (n for n in results.implementations if (n.op, n.backend, n.impl) == fault.cell.key[:3])
    source = next((note.source for note in own if "\n" not in note.source), fault.cell.impl)
    return re.sub(r"^adapted\((.*)\)$", r"\1", source)  # only the script defines that wrapper


def _fenced(script: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", script))])
    return f"{fence}python\n{script.rstrip()}\n{fence}"


def as_json(results: Results, faults: list[Fault]) -> str:
    document = {"format": FORMAT, "faults": [_fault_json(results, fault) for fault in faults]}
    return json.dumps(document, indent=1, allow_nan=False)


def _fault_json(results: Results, fault: Fault) -> dict[str, Any]:
    cell, finding = fault.cell, fault.witness
    witness = {name: getattr(cell, name) for name in ("device", "dtype", "mode", "compiled")}
    of_a_point = ("outcome", "region", "inputs", "params", "got", "expected", "entry")
    for name in (*of_a_point, "way", "truth", "recipe", "confirmed"):
        witness[name] = getattr(finding, name)
    return {
        **{name: getattr(cell, name) for name in ("op", "backend", "impl", "kind")},
        **{name: getattr(fault, name) for name in ("title", "cause", "extent", "points")},
        **{name: getattr(fault, name) for name in ("dtypes", "modes", "devices", "outcomes")},
        "witness": witness,
        "reproducer": finding.reproducer,
        "markdown": upstream_report(results, fault),
    }


RENDERERS = {"text": as_text, "markdown": as_markdown, "json": as_json}
