"""A rule must be linear in its cotangent or tangent, whose default is signed and not of size 1."""

import contextlib
import io

import numpy as np
import pytest

import gradharness
from gradharness.backends import registry
from gradharness.backends.base import Call, Implementation
from gradharness.floats import FORMATS
from gradharness.inputs.seeds import strays

QUICK = {"dtype": "float32", "device": "cpu", "examples": 0}
NONLINEAR = {
    "ignored": lambda xp, g: xp.ones_like(g),
    "abs": lambda xp, g: xp.abs(g),
    "positive part": lambda xp, g: xp.clip(g, min=0),
    "at most 1": lambda xp, g: xp.clip(g, max=1),
    "sign": lambda xp, g: xp.sign(g),
    "rounded": lambda xp, g: xp.round(g),
    "cubed": lambda xp, g: g**3,
}


def torch_square(of_cotangent=lambda xp, g: g, of_tangent=lambda xp, t: t):
    torch = pytest.importorskip("torch")

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return 2 * ctx.saved_tensors[0] * of_cotangent(torch, g)

        @staticmethod
        def jvp(ctx, t):
            return 2 * ctx.saved_tensors[0] * of_tangent(torch, t)

    return lambda x: Square.apply(x)


def jax_square(of_cotangent):
    jax = pytest.importorskip("jax")
    square = jax.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (x * x, x), lambda x, g: (2 * x * of_cotangent(jax.numpy, g),))
    return square


def first(numbers):
    return float(np.ravel(numbers)[0])


def the_fault(results):
    (cell,) = results.cells
    assert cell.level == "failing"
    finding = cell.findings[0]
    seed = float(finding.way.split()[0].partition("=")[2])
    return finding, seed, first(finding.inputs["x"])


@pytest.mark.parametrize("rule", NONLINEAR)
@pytest.mark.parametrize("build", [torch_square, jax_square])
def test_a_backward_that_is_right_only_under_ones_is_wrong(build, rule):
    backend = "torch" if build is torch_square else "jax"
    function = build(NONLINEAR[rule])
    results = gradharness.check(function, "square", mode="reverse", backend=backend, **QUICK)
    finding, seed, x = the_fault(results)
    assert finding.outcome == "wrong"
    assert first(finding.expected) == 2 * x * seed


def test_without_a_spec_too_and_the_rule_is_named():
    square, x = torch_square(NONLINEAR["ignored"]), pytest.importorskip("torch").tensor([0.5, -1.5])
    results = gradharness.check(lambda x: square(x).sum(), like=(x,), mode="reverse", **QUICK)
    finding, seed, _ = the_fault(results)
    assert [float(k) for k in finding.expected] == [1 * seed, -3 * seed]
    assert finding.culprit.op == "Square"


@pytest.mark.parametrize("mode", ["forward", "second"])
def test_a_sign_that_is_dropped_shows_in_the_other_modes(mode):
    function = torch_square(
        **{"of_tangent" if mode == "forward" else "of_cotangent": NONLINEAR["abs"]}
    )
    results = gradharness.check(function, "square", mode=mode, backend="torch", **QUICK)
    finding, seed, x = the_fault(results)
    assert first(finding.expected) == (2 * x * seed if mode == "forward" else 2 * seed**2)


def test_a_linear_rule_stays_strict_up_to_the_ends_of_the_range():
    modes = ["reverse", "forward"]
    gradharness.assert_conforms(
        torch_square(), "square", backend="torch", mode=modes, level="strict", **QUICK
    )


def test_a_warp_adjoint_that_ignores_its_cotangent_is_wrong():
    wp = pytest.importorskip("warp")

    @wp.func
    def forgetful_square(x: float):
        return x * x

    @wp.func_grad(forgetful_square)
    def adjoint(x: float, adj_result: float):
        wp.adjoint[x] += 2.0 * x

    results = gradharness.check(forgetful_square, "square", mode="reverse", **QUICK)
    finding, seed, x = the_fault(results)
    assert (first(finding.got), first(finding.expected)) == (2 * x, 2 * x * seed)


@pytest.mark.parametrize("mode", ["reverse", "forward", "second"])
@pytest.mark.parametrize("name", ["torch", "jax", "warp"])
def test_each_backend_and_its_reproducer_heed_the_seed(name, mode):
    pytest.importorskip(name)
    backend, source = registry.load(name), "lambda x, y: x * x * y"
    args = {"x": np.float32([3]), "y": np.float32([5])}
    seeds = {"cotangent": -4.0} if mode == "reverse" else {"tangent": -4.0}
    call = Call(Implementation("f", eval(source), source=source), mode, "float32", args, **seeds)
    owed = [16 * 10, 16 * 6] if mode == "second" else [-4 * 30, -4 * 9]
    for way, numbers in backend.evaluate(call).items():
        assert numbers.ravel()[:2].tolist() == owed
        if name != "warp":  # whose scripts hold the very kernel, and take seconds to compile
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                script = backend.reproducer(call, way, 0, 0)
                exec("\n".join(x for x in script.splitlines() if "jax.config" not in x), {})
            assert list(map(float, printed.getvalue().split())) == owed


def test_overflow_and_underflow_are_no_lack_of_linearity():
    plain = np.float32([[3e38], [1e-45], [1.0], [1.0], [1.0]])
    by_four = np.float32([[-np.inf], [0.0], [-4.0], [4.0], [-1.0]])
    assert strays(FORMATS["float32"], plain, by_four, -4).tolist() == [3, 4]


def test_a_rule_that_ignores_its_cotangent_is_not_taken_for_a_detached_result():
    jax = pytest.importorskip("jax")
    square = jax.custom_vjp(lambda x: jax.lax.stop_gradient(x) * x)
    square.defvjp(lambda x: (x * x, x), lambda x, g: (2 * x,))
    results = gradharness.check(square, "square", mode="reverse", backend="jax", **QUICK)
    finding, seed, x = the_fault(results)
    assert (finding.outcome, first(finding.expected)) == ("wrong", 2 * x * seed)
