"""Users' functions of matrices, on each backend."""

import numpy as np
import pytest

import gradharness
from gradharness.cli.app import run_app
from gradharness.vocabulary import MODES

BACKENDS = ["torch", "jax", "warp"]


def cofactors(matrix):
    (a, b), (c, d) = matrix
    return [d, -c, -b, a]


def test_torch_has_a_zero_gradient_at_a_singular_matrix(spec, written, assert_reproduces):
    det = written("torch", "def f(A): return xp.linalg.det(A)")
    path = spec("det(A)", "A[2,2]")
    (cell,) = gradharness.check(det, path, dtype="float64", mode="reverse").cells
    fault = next(f for f in cell.findings if (f.outcome, f.region) == ("wrong", "medium"))
    matrix = np.array(fault.inputs["A"], float)
    assert np.linalg.matrix_rank(matrix) == 1
    assert np.array(fault.got, float).tolist() == [0] * 4
    assert np.array(fault.expected, float).tolist() == cofactors(matrix)
    assert_reproduces(fault)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_trace_of_a_square_conforms(spec, written, backend):
    square = written(backend, "def f(A: Any): return xp.trace(A @ A)")
    results = gradharness.assert_conforms(square, spec("trace(A @ A)", "A[n,n]"))
    assert [cell.left_out for cell in results.cells if cell.level] == [[]] * 4


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_every_mode_tells_a_matrix_from_its_transpose(spec, written, backend, assert_reproduces):
    product = written(backend, "def f(A: Any, v: Any): return A @ v")
    options = {"dtype": "float32", "mode": MODES, "where": "max(abs(A)) < 9 and max(abs(v)) < 9"}
    gradharness.assert_conforms(product, spec("A @ v", "A[2,2]", "v[2]"), **options)
    cells = gradharness.check(product, spec("A.T @ v", "A[2,2]", "v[2]"), **options).cells
    failing = {cell.mode: cell.findings[0] for cell in cells if cell.level == "failing"}
    assert set(failing) == {
        "value",
        "reverse",
        "forward",
        "scaled",
        *["second"][: backend != "warp"],
    }
    assert_reproduces(failing["forward"])
    assert_reproduces(failing.get("second", failing["reverse"]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_result_of_the_wrong_shape_names_both(spec, written, backend):
    same = written(backend, "def f(A: Any): return A + A")
    (cell,) = gradharness.check(same, spec("A.T", "A[2,3]"), dtype="float32", mode="value").cells
    assert "2, 3), not (" in cell.findings[0].message
    assert cell.findings[0].message.endswith("3, 2)")


def test_a_warp_function_runs_at_the_size_that_it_is_written_for(spec, written):
    trace = written("warp", "def f(A: xp.mat22): return xp.trace(A)")
    gradharness.assert_conforms(trace, spec("trace(A)", "A[n,n]"), dtype="float32", mode="reverse")
    with pytest.raises(gradharness.UsageError, match=r"shape \(2, 2\), not \(3, 3\)"):
        gradharness.check(trace, spec("trace(A)", "A[3,3]"))


def test_matrix_findings_go_through_a_baseline_the_report_and_diff(spec, written, tmp_path, capsys):
    det, path = written("torch", "def f(A): return xp.linalg.det(A)"), spec("det(A)", "A[2,2]")
    known, out = tmp_path / "known.txt", tmp_path / "out"
    options = {"dtype": "float32", "mode": "reverse", "baseline": known, "where": "A[0, 0] < 9"}
    options["name"] = "det"
    gradharness.check(det, path, update_baseline=True, **options)
    assert " at A=[[" in known.read_text()
    gradharness.assert_conforms(det, path, strict_baseline=True, out=out, **options)
    cofactor = lambda A: A[0, 0] * A[1, 1] - A[0, 1] * A[1, 0]  # noqa: E731
    with pytest.raises(AssertionError, match="No longer occurring"):
        mended = options | {"backend": "torch", "out": tmp_path / "new"}
        gradharness.assert_conforms(cofactor, path, strict_baseline=True, **mended)
    assert run_app(["diff", str(out), str(tmp_path / "new")]) == 0
    assert "A = ((" in capsys.readouterr().out
    assert run_app(["report", str(out), "--out", str(tmp_path / "site")]) == 0
    assert "A = ((" in (tmp_path / "site" / "index.html").read_text()
