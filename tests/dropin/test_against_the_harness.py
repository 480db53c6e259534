"""Each drop-in beside its native op, on the harness's own grid and by its verdicts.

The native binding runs twice: as it is, and under `protect`, which makes it the drop-in.
"""

from dataclasses import replace

import numpy as np
import pytest

from gradharness import dropin
from gradharness.backends import registry, tuples
from gradharness.backends.base import Call
from gradharness.exact.arithmetic.exact import exact_point
from gradharness.exact.program.locate import edges_at
from gradharness.exact.spaces.vector import Complex
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.inputs.grid import grid
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.vocabulary import Outcome

pytestmark = pytest.mark.slow

FMT = FORMATS["float32"]
WITHOUT_A_DROP_IN = ("eigh", "svd", "qr", "matrix_exp", "entropy")
ROTATIONS = ("rotvec", "quat", "rotation")  # `protect` leaves classes alone
POINTS_ALONE = 120
# Where JAX's admissible answer is an accident that a drop-in does not copy.
ACCIDENTS = {
    # With eps=0, a constant row is divided by the root of a rounding error.
    "layer_norm": lambda x: np.ptp(x, axis=1) == 0,
    # A subnormal entry gets a gradient that is 2,000 times the true one.
    "norm_p": lambda x: ((x != 0) & (abs(x) < 2.0**-126)).any(1),
    # The wrong side of the branch cut, which is a fault further from 0.
    "complex_sqrt": lambda x: (x[:, 0] < 0) & (x[:, 1] == 0) & np.signbit(x[:, 1]),
    # Equal values of 1e30 cancel exactly, where ours leave 2e-9 of themselves.
    "attention": lambda x: (x[:, 2] == x[:, 3]) & (abs(x[:, 2]) > 1e20),
}


def natives(backend):
    for each in registry.load(backend).implementations():
        if (
            each.kind == "native"
            and each.op not in WITHOUT_A_DROP_IN
            and not any(x in each.op for x in ROTATIONS)
        ):
            if backend == "torch" and each.op.startswith("gammainc"):
                continue  # torch has no gradient by the first argument
            yield pytest.param(backend, each, id=f"{backend}-{each.op}-{each.name}")


def protected(backend, function):
    if backend == "jax":
        return dropin.jax.protect(function)
    return dropin.torch.protect()(lambda *args, **kwargs: function(*args, **kwargs))


class Trial:
    def __init__(self, backend, native, params):
        self.backend, spec = registry.load(backend), Catalogue().get(native.op)
        self.is_jax = backend == "jax"
        length = (native.lengths or spec.lengths or [1])[0]
        self.program = one_program(spec, params, length)
        self.form = "complex" if spec.args[0].kind is Complex else spec.factors
        self.params, self.grader = params, Grader(self.program, FMT)
        points = grid(self.program, FMT)
        if native.stall:
            points = points[~native.stall.at(*self.program.args.split(points).values())]
        points = points[np.isfinite(points).all(1)]
        # The first raises outside its domain, and the rest give a rounding error or its log.
        if native.op in ("binary_cross_entropy", "slogdet", "inv", "solve"):
            points = points[
                [edges_at(self.program, exact_point(x.tolist())) is not None for x in points]
            ]
        self.points = points

    def answers(self, implementation, points):
        """The values, and the Jacobians."""
        own = self.backend.adapted(implementation, self.form) if self.form else implementation
        args, result = self.program.args.split(FMT.cast(points)), self.program.result
        found, members = [], result.members
        parts = tuple(member.shape for member in members) if len(members) > 1 else ()
        for mode in ("value", "reverse"):
            call = Call(
                own,
                mode,
                FMT.name,
                args,
                self.params,
                result.shape,
                result_parts=parts,
            )
            found.append(next(iter(tuples.evaluate(self.backend, call).values())).astype(float))
        return found[0].reshape(len(points), -1), found[1].reshape(len(points), -1, points.shape[1])

    def outcomes(self, points, values, jacobians):
        flushes = self.backend.flushes(FMT.name, "cpu", False)
        of_values = self.grader.judge(points, "value", Answers(values), flushes=flushes).outcomes
        of_gradients = self.grader.judge(
            points, "reverse", Answers(jacobians, values), flushes=flushes
        ).outcomes
        return np.maximum(of_values, of_gradients)

    def beside(self, native, points, answers):
        """The points at which the drop-in does harm, and those at which it has a fault."""
        theirs = self.answers(native, points)
        ours, before = self.outcomes(points, *answers), self.outcomes(points, *theirs)
        is_finite = np.all([np.isfinite(x).reshape(len(points), -1).all(1) for x in theirs], 0)
        is_admissible = is_finite & np.isin(before, (Outcome.PASS, Outcome.CONVENTION))
        is_alike = np.all([are_close(*pair) for pair in zip(answers, theirs, strict=True)], 0)
        if self.is_jax and native.op in ACCIDENTS:
            is_alike |= ACCIDENTS[native.op](points)
        is_faulty = (ours > Outcome.HAZARD) & (ours != Outcome.UNSPECIFIED)
        return points[is_admissible & ~is_alike], points[is_faulty]


def are_close(ours, theirs):
    """Within the rounding of the largest entry, or of the terms near 1 that may have cancelled."""
    ours, theirs = (x.reshape(len(x), -1) for x in (ours, theirs))
    return (abs(ours - theirs) <= 1e-4 * abs(theirs).max(1, keepdims=True) + 1e-5).all(1)


@pytest.mark.parametrize(("backend", "native"), [*natives("torch"), *natives("jax")])
def test_it_keeps_what_is_admissible_and_mends_the_rest(backend, native):
    ours = replace(native, name="drop-in", function=protected(backend, native.function))
    own_params = [
        x for x in Catalogue().get(native.op).params if (native.params or {}).items() <= x.items()
    ]
    for params in own_params:
        trial = Trial(backend, native, params)
        points = trial.points
        with np.errstate(all="ignore"):
            found = [trial.beside(native, points, trial.answers(ours, points))]
            if backend == "torch":  # an ordinary point alone takes torch's own kernel
                few = points[np.random.default_rng(0).permutation(len(points))[:POINTS_ALONE]]
                alone = [
                    *map(
                        np.concatenate,
                        zip(*(trial.answers(ours, x[None]) for x in few), strict=True),
                    )
                ]
                found.append(trial.beside(native, few, alone))
        for harmed, faulty in found:
            told = f"{native.op} {params}: harms {_some(harmed)}; fails at {_some(faulty)}"
            assert not (len(harmed) or len(faulty)), told


def _some(points):
    return f"{len(points)} {[[float(f'{x:.4g}') for x in point] for point in points[:3]]}"
