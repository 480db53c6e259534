"""Users' functions for torch and JAX."""

import numpy as np
import pytest

from gradharness.backends.base import BadResult, NotRun
from gradharness.backends.users import UserFunction, parameters_of

VECTORS = {"v": [[3, 4, 0], [0, 5, 12], [1, 0, 0]]}  # as many points as entries
UNITS = [[[0.6, 0.8, 0]], [[0, 5 / 13, 12 / 13]], [[1, 0, 0]]]


@pytest.fixture(params=["torch", "jax"])
def bench(request, bench_for):
    return bench_for(request.param)


@pytest.mark.parametrize(
    "norm",
    [
        lambda v: (v * v).sum(-1) ** 0.5,
        lambda v: (v * v).sum() ** 0.5,
        lambda v: (v[0] * v[0] + v[1] * v[1] + v[2] * v[2]) ** 0.5,
    ],
    ids=["batch", "all axes", "first axis"],
)
def test_a_norm_in_any_form(bench, norm):
    bench.expect(UNITS, bench.adopt(norm), "reverse", VECTORS)


def test_one_sample_is_recognised_though_a_batch_keeps_its_shape(bench):
    mine = bench.adopt(lambda v: v / (v * v).sum() ** 0.5)
    bench.expect(np.squeeze(UNITS), mine, "value", VECTORS, result_shape=(3,))


@pytest.mark.parametrize(("mode", "slope"), [("reverse", 6), ("forward", 6), ("second", 2)])
def test_a_python_branch_with_a_constant(bench, mode, slope):
    mine = bench.adopt(lambda x: x * x if x > 0 else 0.0)
    for points, expected in (([3, -1], [slope, 0]), ([-1], [0])):
        for answer in bench.run(mine, mode, {"x": points}).values():
            assert answer.ravel().tolist() == expected


def test_a_matrix_result_has_a_whole_jacobian(bench):
    mine = bench.adopt(lambda v: v[..., :, None] * (v * v)[..., None, :])
    # a³, ab², ba², b³ at (2, 3)
    jacobian = [[[12, 0], [9, 12], [12, 4], [0, 27]]]
    hessians = [[[[12, 0], [0, 0]], [[0, 6], [6, 4]], [[6, 4], [4, 0]], [[0, 0], [0, 18]]]]
    for mode, expected in (("reverse", jacobian), ("forward", jacobian), ("second", hessians)):
        bench.expect(expected, mine, mode, {"v": [[2, 3]]}, result_shape=(2, 2))


@pytest.mark.parametrize(
    "function",
    [lambda x: (x * x).sum(), lambda x: x.mean(), lambda x: x[..., None], lambda x: x[:-1]],
    ids=["sum", "mean", "extra axis", "short"],
)
def test_a_wrong_shape_is_refused(bench, function):
    with pytest.raises(BadResult, match="wrong shape"):
        bench.run(bench.adopt(function), "value", {"x": [1]})


def test_a_wrong_dtype_is_refused(bench):
    mine = bench.adopt(lambda x: x.float() if bench.name == "torch" else x.astype("float32"))
    with pytest.raises(BadResult, match=r"wrong dtype.*float64 arguments is float32"):
        bench.run(mine, "reverse", {"x": [1]}, "float64")


def test_a_result_that_mixes_points_is_refused(bench):
    with pytest.raises(BadResult, match="depends on the other points"):
        bench.run(bench.adopt(lambda x: x - x[0]), "value", {"x": [1]})


def test_a_batch_may_move_a_points_last_digit(bench):
    def unsteady(v):
        return v[:, 0] * (1 + 2.0**-23 * bool((v == 0).any()))

    bench.expect([[3]], bench.adopt(unsteady), "value", {"v": [[3, 4]]})


def test_the_functions_own_exception_comes_through(bench):
    with pytest.raises(ZeroDivisionError):
        bench.run(bench.adopt(lambda x: 1 // 0), "value", {"x": [1]})


def test_a_dtype_that_the_function_refuses_is_not_run(bench):
    def single_only(x):
        assert "float32" in str(x.dtype), "float32 only"
        return x

    with pytest.raises(NotRun, match="float32 only"):
        bench.run(bench.adopt(single_only), "value", {"x": [1]}, "float64")


@pytest.mark.parametrize("mode", ["reverse", "forward", "masked", "second"])
def test_a_detached_result_has_no_gradient(bench, mode):
    if bench.name == "torch":
        mine = bench.adopt(lambda x: 2 * x.detach())
    else:
        from jax.lax import stop_gradient

        mine = bench.adopt(lambda x: 2 * stop_gradient(x))
        partly = bench.adopt(lambda x: x * stop_gradient(x))
        bench.expect([[[3]]], partly, "reverse", {"x": [3]})
    with pytest.raises(BadResult, match="no gradient"):
        bench.run(mine, mode, {"x": [1]})


@pytest.mark.parametrize("mode", ["reverse", "forward", "second"])
def test_a_result_that_no_argument_reaches_has_no_gradient(bench, mode):
    if bench.name == "torch":
        mine = bench.adopt(lambda x: 2 * x.detach().requires_grad_())
    else:
        import jax

        mine = bench.adopt(jax.jit(jax.numpy.ones_like))
    with pytest.raises(BadResult, match="no gradient"):
        bench.run(mine, mode, {"x": [1]})


def test_a_linear_function_has_a_zero_hessian(bench):
    bench.expect([[[[0]]]], bench.adopt(lambda x: 2 * x), "second", {"x": [1]})


@pytest.mark.parametrize(
    ("function", "received"),
    [
        (lambda x, hi, lo: (lo, hi), (1, 2)),
        (lambda x, *, hi=0, lo=0: (lo, hi), (1, 2)),
        (lambda x, low, high: (low, high), (1, 2)),
        (lambda x, low, hi: (low, hi), (1, 2)),
        (lambda x, lo, high: (lo, high), (1, 2)),
        (lambda lo, a, b: (a, b), (1, 2)),
        (lambda x, **more: more, {"lo": 1, "hi": 2}),
        (lambda x: (), ()),
        (lambda x, inplace=False, dim=-1: (inplace, dim), (False, -1)),
    ],
)
def test_parameters_go_by_name_or_by_position_or_not_at_all(function, received):
    calls = []
    user = UserFunction(lambda *a, **k: calls.append(function(*a, **k)), parameters_of(function))
    user(0, lo=1, hi=2)
    assert calls == [received]


def test_mutation_spoils_neither_the_callers_array_nor_another_way(bench_for):
    bench = bench_for("torch")
    mine = bench.adopt(lambda x: x.mul_(2))
    call = bench.call(mine, "value", {"x": [3] * 64})
    assert all((answer == 6).all() for answer in bench.backend.evaluate(call).values())
    assert (call.args["x"] == 3).all()
    with pytest.raises(BadResult, match="in-place"):
        bench.run(mine, "reverse", {"x": [3]})


def test_an_autograd_function_offers_only_the_rules_that_it_has(bench_for):
    bench = bench_for("torch")
    import torch

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gain):
            ctx.save_for_backward(x)
            ctx.gain = gain
            return gain * x * x

        @staticmethod
        def backward(ctx, g):
            return 2 * ctx.gain * ctx.saved_tensors[0] * g, None

    class Once(Square):
        backward = staticmethod(torch.autograd.function.once_differentiable(Square.backward))

    point = {"args": {"x": [3]}, "params": {"gain": 5.0}}
    for mine in (bench.adopt(Square), bench.adopt(Square.apply)):
        bench.expect([[[30]]], mine, "reverse", **point)
        bench.expect([[[[10]]]], mine, "second", **point)
        with pytest.raises(NotRun, match="jvp"):
            bench.run(mine, "forward", **point)
    bench.expect([[[30]]], bench.adopt(Once), "reverse", **point)
    with pytest.raises(NotRun, match="once_differentiable"):
        bench.run(bench.adopt(Once), "second", **point)


def test_jax_custom_rules_are_used(bench_for):
    bench = bench_for("jax")
    import jax

    pushed = jax.custom_jvp(lambda x: x)
    pushed.defjvp(lambda x, t: (x[0], 7 * t[0]))
    pulled = jax.custom_vjp(lambda x: x)
    pulled.defvjp(lambda x: (x, x), lambda x, g: (7 * x * g,))
    bench.expect([[[7]]], bench.adopt(pushed), "forward", {"x": [1]})
    bench.expect([[[7]]], bench.adopt(pulled), "reverse", {"x": [1]})
    bench.expect([[[[7]]]], bench.adopt(pulled), "second", {"x": [1]})
    with pytest.raises(NotRun, match="custom_vjp"):
        bench.run(bench.adopt(pulled), "forward", {"x": [1]})
