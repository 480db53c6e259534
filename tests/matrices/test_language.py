"""Matrices and tuples in a spec: their truth, their samples, and what is refused."""

import json

import numpy as np
import pytest

from gradharness.cli.app import run_app
from gradharness.errors import UsageError
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.spec.load import load_spec
from gradharness.exact.spec.variants import one_program, programs
from gradharness.floats import FORMATS
from gradharness.inputs.grid import grid
from gradharness.verify.selfcheck import check_spec

F64 = FORMATS["float64"]
A = np.array([[2.0, -1.0, 0.5], [4.0, 3.0, 1.0], [-2.0, 7.0, 5.0]])


def truth(path, matrix, order):
    program = one_program(load_spec(path), {}, len(matrix))
    return Oracle(program, F64, persistent=False).truth(matrix.reshape(1, -1), order).numbers[0]


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("A[0, 1]", A[0, 1]),
        ("A[2][0] * A[-1, -1]", A[2, 0] * A[-1, -1]),
        ("A[:, 1]", A[:, 1]),
        ("A.T", A.T),
        ("A.T[0, 1]", A[1, 0]),
        ("(A @ A).T @ A[0]", (A @ A).T @ A[0]),
        ("trace(A.T @ A)", (A**2).sum()),
        ("diag(A) * len(A)", 3 * A.diagonal()),
        ("np.linalg.det(A[:2, 1:])", -1 - 0.5 * 3),
        ("[trace(A), A[0], A[:2, :2]]", [10, *A[0], *A[:2, :2].flat]),
    ],
)
def test_the_value_is_numpys(spec, formula, value):
    assert truth(spec(formula, "A[3,3]"), A, 0).tolist() == np.ravel(value).tolist()


@pytest.mark.parametrize("size", range(1, 7))
def test_the_gradient_of_det_is_det_times_the_inverse_transposed(spec, size):
    matrix, path = np.random.default_rng(size).normal(size=(size, size)), spec("det(A)", "A[n,n]")
    determinant = np.linalg.det(matrix)
    assert truth(path, matrix, 0) == pytest.approx(determinant)
    assert truth(path, matrix, 1)[0] == pytest.approx(determinant * np.linalg.inv(matrix).T.ravel())


def test_the_gradient_of_det_at_a_singular_matrix_is_its_cofactors(spec):
    singular = np.array([[1.0, 2.0], [2.0, 4.0]])
    assert truth(spec("det(A)", "A[n,n]"), singular, 1).tolist() == [[4, -2, -2, 1]]


def test_arb_reads_matrices_too(spec):
    pytest.importorskip("flint")
    from gradharness.verify.arb import OpAtPoint

    site = OpAtPoint(load_spec(spec("[det(A) + trace(A.T @ A), diag(A)]", "A[3,3]")), {"A": A}, {})
    assert site.value() == pytest.approx([np.linalg.det(A) + (A**2).sum(), *A.diagonal()])
    slope = np.linalg.det(A) * np.linalg.inv(A).T + 2 * A
    assert site.gradient()[0] == pytest.approx(slope.ravel())


def test_a_stated_gradient_is_held_against_the_value(spec):
    def problems(gradient):
        more = f'[gradient]\nA = "{gradient}"'
        return check_spec(load_spec(spec("trace(A @ A)", "A[2,2]", more=more)))

    assert problems("2 * A.T") == []
    assert "gradient: A" in problems("2 * A")[0]


@pytest.mark.parametrize("dtype", FORMATS)
def test_the_samples_hold_each_kind_of_matrix(spec, dtype):
    for program in programs(load_spec(spec("det(A)", "A[n,n]"))):
        n = program.length
        matrices = program.args.split(grid(program, FORMATS[dtype]))["A"]
        sizes = np.abs(matrices).max(axis=(1, 2))
        ordinary = matrices[(sizes > 0.1) & (sizes < 100)]
        assert set(np.linalg.matrix_rank(ordinary)) >= {1, n - 1, n}
        assert (matrices == np.eye(n)).all(axis=(1, 2)).any()
        assert {0, FORMATS[dtype].largest} <= set(sizes)
        rows = np.abs(matrices[matrices.all(axis=(1, 2))]).max(axis=2)
        assert (rows.min(axis=1) < rows.max(axis=1) * FORMATS[dtype].eps).any()


@pytest.mark.parametrize("shape", ["A[1,1]", "A[1,3]", "A[3,1]", "A[ 2 , n ]", "A[8,8]"])
def test_any_shape_has_samples(spec, shape):
    program = one_program(load_spec(spec("sum(A)", shape)), {})
    assert len(grid(program, FORMATS["float32"])) > 30


@pytest.mark.parametrize(
    ("value", "args", "message"),
    [
        ("A @ v", ["A[2,3]", "v[2]"], r"\(2, 3\) and \(2,\)"),
        ("A + A.T", ["A[2,3]"], r"\(2, 3\).*\(3, 2\)"),
        ("det(A)", ["A[2,3]"], r"square.*\(n, n\).*\(2, 3\)"),
        ("trace(v)", ["v[3]"], r"square.*\(3,\)"),
        ("A[2, 0]", ["A[2,2]"], r"out of range for shape \(2, 2\)"),
        ("sum([A, A[0]])", ["A[2,2]"], r"one shape, not \(2, 2\) and \(2,\)"),
        ("det(A)", ["A[7,7]"], "limit of 6 rows"),
        ("sum(A)", ["A[9,9]"], r"shape \(9, 9\).*at most 64 entries"),
        ("sum(A)", ["A[2,2,2]"], r"A\[3,3\]"),
        ("sum(A)", ["A[m,n]"], r"A\[n,n\]"),
        ("sum(A)", ["A[3][3]"], r"A\[3,3\]"),
    ],
)
def test_a_wrong_shape_in_a_spec_is_named(spec, value, args, message):
    with pytest.raises(UsageError, match=message):
        load_spec(spec(value, *args))


@pytest.mark.parametrize(
    "typed", ["[[1,2],[2,4]]", "((1, 2), (2, 4))", "1,2;2,4", " [ [1,2] , [2,4] ]"]
)
def test_explain_reads_a_matrix_as_people_type_it(spec, typed, capsys):
    assert (
        run_app(["explain", str(spec("det(A)", "A[n,n]")), typed, "--json", "--backend=jax"]) == 0
    )
    document = json.loads(capsys.readouterr().out)
    assert document["inputs"] == {"A": [["1.0", "2.0"], ["2.0", "4.0"]]}
    assert np.array(document["gradient"]["A"], float).tolist() == [[4, -2], [-2, 1]]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("[[1,2],[2,4]]", "shape (3, 3), not (2, 2)"),
        ("1,2,3", "shape (3, 3), not (3,)"),
        ("[[1,2],[3]]", "rows of 1 and of 2"),
    ],
)
def test_explain_names_both_shapes(spec, typed, message, capsys):
    assert run_app(["explain", str(spec("det(A)", "A[3,3]")), typed]) == 2
    assert message in capsys.readouterr().err
