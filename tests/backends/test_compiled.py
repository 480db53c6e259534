import math

import pytest

from gradharness.backends.base import NotRun

pytestmark = pytest.mark.slow


def test_inductor_runs_several_ops_from_one_graph_and_eager_is_noticed(bench_for):
    bench = bench_for("torch")
    import torch
    from torch._inductor import metrics

    from gradharness.frameworks.torch.calls.compiled import FellBackToEager

    point = {"args": {"x": [4] * 1500}, "compiled": True}
    bench.backend.prepare([bench.call(op, "reverse", **point) for op in ("sqrt", "square")])
    kernels = metrics.generated_kernel_count
    bench.expect([[[0.25]]] * 1500, "sqrt", "reverse", **point)
    bench.expect([[[8]]] * 1500, "square", "reverse", **point)
    bench.expect([[16]] * 1500, "square", "value", **point)
    assert metrics.generated_kernel_count == kernels
    with torch.compiler.set_stance("force_eager"), pytest.raises(FellBackToEager):
        bench.run("sqrt", "value", **point)


def test_inductor_compiles_bindings_that_read_their_tables_globals(bench_for):
    bench = bench_for("torch")
    norm = bench.call("norm", "reverse", {"v": [[3, 4]]}, compiled=True)
    pair = {"compiled": True, "result_shape": (2,)}
    softmax = bench.call("softmax", "value", {"v": [[1, 1]]}, **pair)
    bench.backend.prepare([norm, softmax])
    bench.expect([[[0.6, 0.8]]], "norm", "reverse", {"v": [[3, 4]]}, compiled=True)
    bench.expect([[0.5, 0.5]], "softmax", "value", {"v": [[1, 1]]}, **pair)


def test_jax_runs_the_python_once_when_compiled(bench_for):
    bench = bench_for("jax")
    runs = []
    mine = bench.adopt(lambda x: runs.append(1) or x * x)
    bench.expect([[[6]]], mine, "reverse", {"x": [3]}, compiled=True)
    runs.clear()
    bench.expect([[[10]]], mine, "reverse", {"x": [5]}, compiled=True)
    assert not runs


@pytest.mark.parametrize(
    ("name", "mode", "reason"),
    [("torch", "second", "double backward"), ("warp", "reverse", "always compiled")],
)
def test_what_cannot_be_compiled_is_not_run(bench_for, name, mode, reason):
    with pytest.raises(NotRun, match=reason):
        bench_for(name).run("sqrt", mode, {"x": [4]}, compiled=True)


def test_an_op_without_a_derivative_still_has_a_compiled_value(bench_for):
    bench, point = bench_for("torch"), {"a": [1], "x": [1]}
    (value,) = bench.run("gammainc", "value", point, compiled=True).values()
    assert value.item() == pytest.approx(1 - math.exp(-1))
    with pytest.raises(NotRun, match="igamma"):
        bench.run("gammainc", "reverse", point, compiled=True)
