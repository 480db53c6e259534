"""The names of an op's formulas as its results give them, for the shapes of one witness."""

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.library import array
from gradharness.exact.expr.lower import Scope
from gradharness.exact.expr.syntax import parse
from gradharness.exact.program.model import variables
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.results import space_of
from gradharness.results.model import OpNote, Witness
from gradharness.results.numbers import to_array


def scope_at(op: OpNote, witness: Witness) -> Scope:
    args = Arguments({name: space_of(to_array(witness.inputs[name]).shape) for name in op.args})
    params = {name: array(g.constant(float(value))) for name, value in witness.params.items()}
    scope = Scope(variables(args) | params)
    for name, formula in op.define.items():
        scope.names[name] = scope.lower(parse(formula))
    return scope


def flat_point(op: OpNote, witness: Witness) -> list[float]:
    arrays = [to_array(witness.inputs[name]) for name in op.args]
    return list(np.concatenate(arrays, axis=None).tolist())
