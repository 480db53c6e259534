"""Whether a run could have met an entry's fault. If not, its absence says nothing."""

import numpy as np

from gradharness.baseline.model import Entry
from gradharness.errors import UsageError
from gradharness.results.model import Cell, OpNote, Results
from gradharness.results.numbers import from_numbers
from gradharness.run.request import Witness
from gradharness.samples.grid import wanted
from gradharness.spec.model import Argument, Spec
from gradharness.spec.problem import Problem


def was_tried(entry: Entry, cell: Cell, results: Results) -> bool:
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
    numbers = {name: from_numbers(witness.inputs[name]) for name in op.args}
    args = tuple(Argument(name, name in op.vectors, len(numbers[name])) for name in op.args)
    params = {name: float(value) for name, value in witness.params.items()}
    point = np.concatenate(list(numbers.values()))[None]
    try:
        problem = Problem(Spec("range", args, "0", define=op.define), params)
        return bool(wanted(problem, point, where)[0])
    except UsageError:  # the witness was edited, and lacks a parameter or an entry
        return False
