"""Values from calculus, at the points where the plain formulas break, on every framework."""

import importlib.util
import math
from typing import NamedTuple

import pytest

INF, NAN, PI = math.inf, math.nan, math.pi


class Case(NamedTuple):
    """In float32. `curvature` is the second derivative by the first argument."""

    op: str
    at: tuple[float, ...]
    value: float
    gradient: tuple[float, ...]
    curvature: float


CASES = [
    Case("sqrt", (0,), 0, (0,), 0),
    Case("sqrt", (-1,), NAN, (NAN,), NAN),
    Case("acos", (-1,), PI, (0,), 0),
    Case("acos", (1.5,), NAN, (NAN,), NAN),
    Case("asin", (1,), PI / 2, (0,), 0),
    Case("acos_clamped", (1,), math.sqrt(2e-7), (0,), 0),
    Case("acos_extrapolated", (1,), 0.0070710089, (-70.712446,), 0),
    Case("atan2", (0, 0), 0, (0, 0), 0),
    Case("atan2", (1e-18, 1e-18), PI / 4, (5e17, -5e17), -5e35),
    Case("sinc", (0,), 1, (0,), -(PI**2) / 3),
    Case("sinc", (1e-25,), 1, (-(PI**2) / 3 * 1e-25,), -(PI**2) / 3),
    Case("entr", (0,), 0, (0,), 0),
    Case("xlogy", (0, 0), 0, (0, 0), 0),
    Case("xlogy", (0, math.e), 0, (1, 0), 0),
    Case("log", (0,), -INF, (INF,), 0),
    Case("log", (-1,), NAN, (NAN,), NAN),
    Case("abs", (0,), 0, (0,), 0),
    Case("maximum", (2, 2), 2, (0.5, 0.5), 0),
    Case("hypot", (0, 0), 0, (0, 0), 0),
    Case("hypot", (3e30, 4e30), 5e30, (0.6, 0.8), 0.64 / 5e30),
    Case("pow", (0, 2), 0, (0, 0), 2),
    Case("pow", (-2, 2), 4, (-4, 0), 2),
    Case("fmod", (5.5, 2), 1.5, (1, -2), 0),
    Case("remainder", (-5.5, 2), 0.5, (1, 3), 0),
    Case("logaddexp", (1e8, 1e8), 1e8, (0.5, 0.5), 0.25),
    Case("logaddexp", (-INF, 1), 1, (0, 1), 0),
    Case("rsqrt", (2.0**-85,), 2**42.5, (-(2**126.5),), INF),
    Case("sinh", (89,), math.sinh(89), (math.cosh(89),), math.sinh(89)),
    Case("sigmoid", (40,), 1, (math.exp(-40),), -math.exp(-40)),
    Case("asinh", (1e22,), math.log(2e22), (1e-22,), -1e-44),
    Case("acosh", (1e13,), math.log(2e13), (1e-13,), -1e-26),
    Case("hypot", (2.0**-60, 2.0**64), 2.0**64, (2.0**-124, 1), 2.0**-64),
    Case("pow", (0, -2), INF, (-INF, -INF), 0),
    Case("logaddexp", (-INF, -INF), -INF, (0, 0), 0),
    Case("leaky_relu", (0,), 0, (0.01,), 0),
    Case("softplus", (0,), math.log(2), (0.5,), 0.25),
    Case("silu", (-INF,), 0, (0,), 0),
    Case("gelu", (0,), 0, (0.5,), math.sqrt(2 / PI)),
    Case("erfinv", (1,), INF, (INF,), 0),
]


def with_torch(_):
    torch = pytest.importorskip("torch")
    from gradharness.safe import torch as safe

    def measure(case):
        args = [torch.tensor(float(x), requires_grad=True) for x in case.at]
        value = getattr(safe, case.op)(*args)
        masked = torch.autograd.grad(value, args, torch.tensor(0.0), retain_graph=True)
        gradient = torch.autograd.grad(value, args, create_graph=True)
        (curvature,) = torch.autograd.grad(gradient[0], args[0])
        return [number.item() for number in (value, curvature, *gradient, *masked)]

    return [measure(case) for case in CASES]


def with_jax(_):
    jax = pytest.importorskip("jax")
    from gradharness.safe import jax as safe

    def measure(op, args, zero):
        value, pull = jax.vjp(op, *args)
        return [value, jax.grad(jax.grad(op))(*args), *pull(zero + 1), *pull(zero)]

    @jax.jit
    def measure_all(points, zero):
        pairs = zip(CASES, points, strict=True)
        return [measure(getattr(safe, case.op), args, zero) for case, args in pairs]

    points = [[float(x) for x in case.at] for case in CASES]
    return [[float(number) for number in row] for row in measure_all(points, 0.0)]


def with_warp(folder):
    wp = pytest.importorskip("warp")
    lines = [
        "import warp as wp\nfrom gradharness.safe import warp as safe\nJ = wp.JetSpace2(1)",
        "Row = wp.array[float]",
        "@wp.kernel\ndef kernel(x: wp.array2d[float], y: Row, at: Row, h: Row):",
    ]
    for i, case in enumerate(CASES):
        call = f"safe.{case.op}({{}}{f', x[{i}, 1]' if case.at[1:] else ''})"
        lines.append(f"    y[{i}] = {call.format(f'x[{i}, 0]')}")
        lines.append(f"    h[{i}] = {call.format(f'J.variable(at[{i}], 0)')}.hess[0, 0]")
    path = folder / "safe_edges.py"
    path.write_text("\n".join(lines) + "\n")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    with wp.ScopedDevice("cpu"):
        x = wp.array([(*case.at, 0)[:2] for case in CASES], dtype=float, requires_grad=True)
        first = wp.array([case.at[0] for case in CASES], dtype=float)
        y, curvature = wp.zeros(len(CASES), requires_grad=True), wp.zeros(len(CASES))
        with wp.Tape() as tape:
            wp.launch(module.kernel, 1, [x, y, first, curvature])
        gradients = []
        for cotangent in (wp.ones_like(y), wp.zeros_like(y)):
            tape.backward(grads={y: cotangent})
            gradients.append(x.grad.numpy().tolist())
            tape.zero()
    rows = zip(CASES, y.numpy().tolist(), curvature.numpy().tolist(), *gradients, strict=True)
    return [[y, h, *g[: len(case.at)], *m[: len(case.at)]] for case, y, h, g, m in rows]


@pytest.mark.parametrize("framework", [with_torch, with_jax, with_warp])
def test_value_gradient_curvature_and_a_zero_cotangent_at_the_edges(framework, tmp_path):
    for case, got in zip(CASES, framework(tmp_path), strict=True):
        expected = [case.value, case.curvature, *case.gradient, *[0] * len(case.at)]
        assert got == pytest.approx(expected, rel=1e-6, abs=1e-43, nan_ok=True), case
