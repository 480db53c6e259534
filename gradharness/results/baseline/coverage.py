"""Whether a run could have met an entry's fault. If not, its absence says nothing."""

import hashlib

import numpy as np

from gradharness.errors import UsageError
from gradharness.exact.arithmetic.exact import try_condition
from gradharness.exact.spaces.space import HUGE, TINY
from gradharness.results.baseline.model import Entry
from gradharness.results.model import Cell, OpNote, Results, Witness, table
from gradharness.results.numbers import to_array
from gradharness.results.regions import length_in
from gradharness.results.scope import flat_point, scope_at


def terms_of(results: Results) -> str:
    """One word for what narrowed or moved the grid. Sizes are comparable under equal terms."""
    options = results.options
    words = ["ordinary"] if options.get("sizes") == "ordinary" else []
    if options.get("where") or options.get("params"):
        condition = "".join(str(options.get("where") or "").split())
        chosen = repr((condition, sorted(table(options.get("params")).items())))
        words.append(hashlib.sha256(chosen.encode()).hexdigest()[:8])
    return "+".join(words)


def is_comparable(entry: Entry, terms: str) -> bool:
    """Whether a run under these terms judges the points on which the entry was measured."""
    if (entry.terms, terms) == ("", "ordinary"):
        return entry.zone == "ordinary" and not any(".mixed" in x for x in entry.regions)
    return entry.terms == terms


def was_tried(entry: Entry, cell: Cell, results: Results) -> bool:
    # An error hides whatever else is wrong with its points.
    errors = [f for f in cell.findings if f.outcome == "error" and f.found_by != "search"]
    if entry.outcome != "error" and any(f.region in {"all", *entry.regions} for f in errors):
        return False
    if length := length_in(entry.region):
        return cell.sweep is None and length in table(results.options.get("lengths")).get(
            cell.dtype, ()
        )
    if entry.footprint:
        # With no point of the grid and no witness, only the search could meet it.
        is_fixed = bool(entry.footprint.size.width or entry.witness.inputs)
        return is_fixed and cell.sweep is None and is_comparable(entry, terms_of(results))
    if results.options.get("sizes") == "ordinary" and not _is_ordinary(entry):
        return False
    chosen, where = results.options.get("params") or {}, results.options.get("where")
    if any(float(chosen.get(name, x)) != float(x) for name, x in entry.witness.params.items()):
        return False
    return where is None or _lies_in(where, entry.witness, results.ops[cell.op])


def _is_ordinary(entry: Entry) -> bool:
    numbers = [x for array in entry.witness.inputs.values() for x in to_array(array).flat]
    is_mask = "masked" in entry.region
    return all(x == 0 or TINY <= abs(x) <= HUGE or (is_mask and x == -np.inf) for x in numbers)


def _lies_in(where: str, witness: Witness, op: OpNote) -> bool:
    if set(witness.inputs) != set(op.args):
        return False
    try:
        return bool(try_condition(scope_at(op, witness).condition(where), flat_point(op, witness)))
    except UsageError:  # the witness was edited, and lacks a parameter or an entry
        return False
