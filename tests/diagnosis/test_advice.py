"""The code that the report advises passes the trial of a mend."""

import re

import numpy as np
import pytest
import torch

from gradharness.backends.traps import PAST_THE_END
from gradharness.exact.program.masks import beyond_ordinary
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.frameworks.torch.backend import TorchBackend
from gradharness.inputs.grid import grid
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.safe import torch as safe
from gradharness.vocabulary import Outcome

FMT = FORMATS["float32"]
IMPLEMENTATIONS = TorchBackend().implementations()
ENDS = {
    name: spec
    for name in Catalogue().names()
    if len((spec := Catalogue().get(name)).args) == 1 and spec.domain
    if not spec.args[0].axes
    if any(edge.kind == "infinite_slope" for edge in spec.edges)
}


def advised(implementation):
    if code := re.search(r"`(safe\..*?)`", implementation.mend):
        return lambda x, **params: eval(code[1], {"safe": safe, "x": x, **params})
    return getattr(safe, implementation.op)


def run(function, program, points):
    """The values, and the Jacobians."""
    args = [torch.tensor(x).float().requires_grad_() for x in program.args.split(points).values()]
    values = function(*args, **{k: float(x) for k, x in program.params.items()})
    values = values.reshape(len(points), -1)
    rows = (torch.autograd.grad(column.sum(), args, retain_graph=True) for column in values.T)
    rows = [torch.cat([x.reshape(len(points), -1) for x in row], 1) for row in rows]
    return values.detach().double().numpy(), torch.stack(rows, 1).double().numpy()


def trial(advice, original, spec, params):
    """Where the original has a value, also by rounding alone, the advice has it and is finite."""
    program = one_program(spec, params, 3)
    points = grid(program, FMT)
    points = points[(beyond_ordinary(program, points) == 0) & np.isfinite(points).all(1)]
    nearby = np.concatenate([np.where(points == 0, 0, FMT.step(points, k)) for k in (-2, 0, 2)])
    has_value = np.isfinite(run(original, program, nearby)[0]).all(1)
    assert all(np.isfinite(x[has_value]).all() for x in run(advice, program, nearby))
    points = points[np.isfinite(run(original, program, points)[0]).all(1)]
    values, jacobians = run(advice, program, points)
    verdicts = Grader(program, FMT).judge(points, "reverse", Answers(jacobians, values))
    assert all(x <= Outcome.CONVENTION or x == Outcome.UNSPECIFIED for x in verdicts.outcomes)


@pytest.mark.parametrize(
    "idiom", [x for x in IMPLEMENTATIONS if x.kind == "idiom"], ids=lambda x: f"{x.op}-{x.name}"
)
def test_the_mend_of_each_trap(idiom):
    trial(advised(idiom), idiom.function, Catalogue().get(idiom.op), idiom.params or {})


def test_a_plain_swap_for_a_clamped_acos_would_fail():
    with pytest.raises(AssertionError):
        trial(safe.acos, lambda x: x.clamp(-1, 1).acos(), ENDS["acos"], {})


@pytest.mark.parametrize("op", ENDS)
def test_each_op_that_ends_at_a_finite_value_has_advice_for_just_beyond(op):
    (own,) = (x for x in IMPLEMENTATIONS if (x.op, x.kind) == (op, "safe"))
    assert PAST_THE_END[op] in own.mend
    trial(advised(own), own.function, ENDS[op], {})
    params = {name: float(value) for name, value in ENDS[op].params[0].items()}
    ends = np.array([[-1.0], [0.0], [1.0]])
    ends = ends[own.function(torch.tensor(ends[:, 0]), **params).isfinite().numpy()]
    beyond = np.concatenate([ends - 1e-6, ends + 1e-6])
    assert all(
        np.isfinite(x).all() for x in run(advised(own), one_program(ENDS[op], {}, 1), beyond)
    )
