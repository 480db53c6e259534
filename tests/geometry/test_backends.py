"""Known faults of the frameworks, and the safe ops' answers at the same places on every backend."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradharness import plugins
from gradharness.backends import registry
from gradharness.exact.spec.catalogue import resolve_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.judge.grader import Grader
from gradharness.options import Options
from gradharness.results.model import CellKey
from gradharness.run.runner import Job, Runner
from gradharness.run.trial import Trial
from gradharness.vocabulary import Outcome

FLOAT32 = FORMATS["float32"]
every_backend = pytest.mark.parametrize("backend", ["torch", "jax", "warp"])

# The generators of rotations: the derivative of the matrix by v[k] is TURNS[..., k].
TURNS = np.stack([np.cross(np.eye(3), axis) for axis in np.eye(3)], axis=-1)
_PRODUCTS = np.einsum("ijk,jml->imkl", TURNS, TURNS)
AT_THE_IDENTITY = {
    "rotvec_to_quat": (np.eye(4, 3) / 2, np.multiply.outer([0, 0, 0, -0.25], np.eye(3))),
    "rotvec_to_matrix": (TURNS, (_PRODUCTS + _PRODUCTS.swapaxes(2, 3)) / 2),
    # Of 2 xyz / w.
    "quat_to_rotvec": (
        2 * np.eye(3, 4),
        [-2 * (np.outer(row, [0, 0, 0, 1]) + np.outer([0, 0, 0, 1], row)) for row in np.eye(3, 4)],
    ),
}


def load(backend):
    if not plugins.installed(backend):
        pytest.skip(f"{backend} is not installed")
    return registry.load(backend)


def trial(backend, op, impl, mode, length=3):
    loaded, program = load(backend), one_program(resolve_spec(op), {}, length)
    (chosen,) = [one for one in loaded.implementations() if (one.op, one.name) == (op, impl)]
    key = CellKey(op, backend, impl, "cpu", "float32", mode, False)
    return Trial(loaded, chosen, key, Grader(program, FLOAT32, persistent=False))


def assert_safe_gives(backend, op, mode, points, expected, atol=0):
    safe = trial(backend, op, "safe", mode)
    call = safe.call(FLOAT32.round(points))
    if (backend, mode) == ("jax", "second"):  # each way takes seconds to compile
        call = replace(call, ways=("forward-over-reverse",))
    for got in safe.evaluate(call).values():
        assert_allclose(got, np.reshape(expected, got.shape), rtol=1e-6, atol=atol)


def test_torchs_logsumexp_pays_every_entry_of_a_huge_tie_in_full():
    judged = trial("torch", "logsumexp", "native", "reverse", 4).judge(np.full((1, 4), -1e9))
    assert Outcome(judged.verdicts.outcomes[0]) is Outcome.WRONG
    assert judged.verdicts.got.ravel().tolist() == [1] * 4
    assert judged.verdicts.expected.ravel().tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("backend", "op", "impl", "outcome", "region"),
    [
        ("torch", "logsumexp", "native", "wrong", "huge"),
        ("jax", "rotvec_to_quat", "native", "nonfinite", "edge:identity"),
        ("torch", "distance", "idiom.sqrt_dot", "nonfinite", "edge:equal"),
        ("torch", "angle_between", "idiom.acos_dot", "nonfinite", "edge:parallel"),
    ],
)
def test_the_grid_finds_the_fault_unaided(backend, op, impl, outcome, region):
    key = CellKey(op, backend, impl, "cpu", "float32", "reverse", False)
    (cell,) = Runner(Job(Options(ops=(op,), examples=0)), load(backend), None).run([key])
    assert (outcome, region) in {(finding.outcome, finding.region) for finding in cell.findings}


@every_backend
def test_norm_and_normalize_are_right_where_squares_leave_float32(backend):
    sizes, unit = np.array([1e-30, 1e30]), np.array([0.6, 0.8, 0])
    points, across = np.outer(sizes, unit), np.eye(3) - np.outer(unit, unit)
    assert_safe_gives(backend, "norm", "value", points, sizes)
    assert_safe_gives(backend, "norm", "reverse", points, [unit, unit])
    assert_safe_gives(backend, "normalize", "value", points, [unit, unit])
    assert_safe_gives(backend, "normalize", "reverse", points, [across / size for size in sizes])


@every_backend
@pytest.mark.parametrize("op", AT_THE_IDENTITY)
@pytest.mark.slow
def test_rotations_have_their_jacobian_and_hessian_at_the_identity(backend, op):
    identity = [[0, 0, 0, 1] if op.startswith("quat") else [0, 0, 0]]
    jacobian, hessian = AT_THE_IDENTITY[op]
    assert_safe_gives(backend, op, "reverse", identity, jacobian)
    # Warp's second-order jets have no matrices.
    if (backend, op) != ("warp", "rotvec_to_matrix"):
        assert_safe_gives(backend, op, "second", identity, hessian, atol=1e-7)


def test_a_rotation_just_above_the_subnormals_is_not_flushed_on_the_way():
    assert_safe_gives("jax", "quat_to_rotvec", "value", [[1.5e-38, 0, 0, 1]], [3e-38, 0, 0])


@every_backend
def test_the_angle_keeps_its_digits_between_neighbouring_vectors(backend):
    # These differ by one ULP in one entry, so the cross product is (0, 0, 3 × 2⁻²¹).
    points = [[3, 4, 0, 3, 4 + 2**-21, 0], [0.1, 0.2, 0.7, 0.2, 0.4, 1.4], [3, 4, 0, -3, -4, 0]]
    assert_safe_gives(backend, "angle_between", "value", points, [3 * 2**-21 / 25, 0, math.pi])
    slopes = [[0.16, -0.12, 0, -0.16, 0.12, 0], [0] * 6, [0] * 6]
    assert_safe_gives(backend, "angle_between", "reverse", points, slopes)
