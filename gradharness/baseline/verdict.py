"""Whether a run conforms, given the demanded level and perhaps a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gradharness.arithmetic.exact import try_condition
from gradharness.baseline.model import Baseline, Entry
from gradharness.errors import UsageError
from gradharness.expr import graph as g
from gradharness.expr.library import array
from gradharness.expr.lower import Scope
from gradharness.expr.syntax import parse
from gradharness.program.model import variables
from gradharness.results.model import Cell, CellKey, Finding, OpNote, Results, Witness
from gradharness.results.numbers import to_array
from gradharness.results.wording import backend_facts
from gradharness.spaces.arguments import Arguments
from gradharness.spaces.results import space_of
from gradharness.vocabulary import allows, demanded_level


@dataclass
class Verdict:
    """One cell's forbidden findings, by what the baseline makes of each."""

    cell: Cell
    demanded: str
    failing: list[Finding] = field(default_factory=list)
    known: list[tuple[Entry, Finding]] = field(default_factory=list)
    searched: list[Finding] = field(default_factory=list)  # new, but only random search met them
    unrecorded: list[Finding] = field(default_factory=list)  # on a device that the baseline lacks
    gone: list[Entry] = field(default_factory=list)  # entries that no longer occur

    def fails(self, strict: bool) -> bool:
        return bool(self.failing or (strict and self.gone))


def decide(results: Results, baseline: Baseline | None, level: str | None) -> list[Verdict]:
    entries = baseline.by_cell() if baseline else {}
    verdicts = []
    for cell in results.cells:
        verdict = Verdict(cell, demanded_level(cell.kind, level))
        forbidden = [f for f in cell.findings if not allows(verdict.demanded, f.outcome)]
        if baseline is None:
            verdict.failing = forbidden
        elif cell.level:
            _sort_out(verdict, forbidden, results, entries, baseline.recorded_devices(cell.backend))
        verdicts.append(verdict)
    return verdicts


def _sort_out(
    verdict: Verdict,
    forbidden: list[Finding],
    results: Results,
    entries: Mapping[CellKey, list[Entry]],
    devices: set[str],
) -> None:
    cell = verdict.cell
    version = backend_facts(results, cell.backend).get("version", "")

    def in_force(key: CellKey) -> list[Entry]:
        return [entry for entry in entries.get(key, ()) if entry.holds_for(version)]

    def awaits_recording(finding: Finding) -> bool:
        if not devices or cell.device in devices:
            return False
        # Safe ops and users' functions owe the same on every device: only old faults are excused.
        return cell.kind in ("native", "idiom") or any(
            entry.describes(finding)
            for device in devices
            for entry in in_force(cell.key._replace(device=device))
        )

    own = in_force(cell.key)
    for finding in forbidden:
        if entry := next((entry for entry in own if entry.describes(finding)), None):
            verdict.known.append((entry, finding))
        elif awaits_recording(finding):
            verdict.unrecorded.append(finding)
        elif finding.found_by == "search":
            verdict.searched.append(finding)
        else:
            verdict.failing.append(finding)
    # The search depends on the seed, so it may not decide that an entry still occurs either.
    fixed = [finding for finding in cell.findings if finding.found_by != "search"]
    verdict.gone = [
        entry
        for entry in own
        if not any(map(entry.describes, fixed)) and _was_tried(entry, cell, results)
    ]


def _was_tried(entry: Entry, cell: Cell, results: Results) -> bool:
    """Whether the run could have met the entry's fault. If not, its absence says nothing."""
    # An error hides whatever else is wrong with the points of its batch.
    errors = [f for f in cell.findings if f.outcome == "error" and f.found_by != "search"]
    if errors and entry.outcome != "error":
        return False
    chosen, where = results.options.get("params") or {}, results.options.get("where")
    if any(float(chosen.get(name, x)) != float(x) for name, x in entry.witness.params.items()):
        return False
    return where is None or _lies_in(where, entry.witness, results.ops[cell.op])


def _lies_in(where: str, witness: Witness, op: OpNote) -> bool:
    if set(witness.inputs) != set(op.args):
        return False
    arrays = {name: to_array(witness.inputs[name]) for name in op.args}
    args = Arguments({name: space_of(x.shape) for name, x in arrays.items()})
    params = {name: array(g.constant(float(value))) for name, value in witness.params.items()}
    point, scope = np.concatenate(list(arrays.values()), axis=None), Scope(variables(args) | params)
    try:
        for name, formula in op.define.items():
            scope.names[name] = scope.lower(parse(formula))
        return bool(try_condition(scope.condition(where), point.tolist()))
    except UsageError:  # the witness was edited, and lacks a parameter or an entry
        return False
