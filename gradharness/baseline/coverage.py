"""Whether a run could have met an entry's fault. If not, its absence says nothing."""

import numpy as np

from gradharness.arithmetic.exact import try_condition
from gradharness.baseline.model import Entry
from gradharness.errors import UsageError
from gradharness.expr import graph as g
from gradharness.expr.library import array
from gradharness.expr.lower import Scope
from gradharness.expr.syntax import parse
from gradharness.program.model import variables
from gradharness.results.model import Cell, OpNote, Results, Witness
from gradharness.results.numbers import to_array
from gradharness.spaces.arguments import Arguments
from gradharness.spaces.bands import HUGE, TINY
from gradharness.spaces.results import space_of


def was_tried(entry: Entry, cell: Cell, results: Results) -> bool:
    # An error hides whatever else is wrong with its points.
    errors = [f for f in cell.findings if f.outcome == "error" and f.found_by != "search"]
    if entry.outcome != "error" and any(f.region in ("all", entry.region) for f in errors):
        return False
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
