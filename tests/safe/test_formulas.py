import importlib.util
from pathlib import Path

import pytest
from mpmath import mp

from gradharness.safe._formulas import fits

# An independent statement of each op, and a point on each piece of its formula.
SMOOTH = {
    "sinc": (mp.sincpi, [0, 0.3, 2.25]),
    "acos": (mp.acos, [0, -0.9]),
    "atan": (mp.atan, [0, 1, -3]),
    "cbrt": (mp.cbrt, [2]),
    "tanh": (mp.tanh, [0, -2]),
    "cosh": (mp.cosh, [0, -2]),
    "asinh": (mp.asinh, [0, -2]),
    "log_cosh": (lambda x: mp.log(mp.cosh(x)), [0, 2]),
    "softplus": (lambda x: mp.log(1 + mp.exp(x)), [0, -2, 2]),
    "silu": (lambda x: x / (1 + mp.exp(-x)), [0, -2, 2]),
    "mish": (lambda x: x * mp.tanh(mp.log(1 + mp.exp(x))), [0, -2, 2]),
    "gelu": (lambda x: x * mp.ncdf(x), [0, -2, 2]),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [0, -2, 2]),
    "erfinv": (mp.erfinv, [0, -0.9]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [0, -3]),
    "lgamma": (lambda x: mp.log(abs(mp.gamma(x))), [-1.25, 0.5, 7]),
    "i0": (lambda x: mp.besseli(0, x), [0, -3]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [1, -3]),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_beyond_the_second_are_right(name):
    torch = pytest.importorskip("torch")
    from gradharness.safe import torch as safe

    function, points = SMOOTH[name]
    x = torch.tensor(points, dtype=torch.float64, requires_grad=True)
    derivative = getattr(safe, name)(x)
    for order in range(1, 5):
        (derivative,) = torch.autograd.grad(derivative.sum(), x, create_graph=True)
        with mp.workprec(100):
            expected = [float(mp.diff(function, point, order)) for point in points]
        assert derivative.tolist() == pytest.approx(expected, rel=1e-7, abs=1e-12), order


@pytest.mark.parametrize(
    ("name", "function", "at"),
    [
        ("pow", mp.power, (1.5, 2.5)),
        ("pow", mp.power, (1, 0)),
        ("atan2", mp.atan2, (1, -2)),
        ("hypot", mp.hypot, (3, 0)),
        ("divide", lambda x, y: x / y, (0, 2)),
        ("rel_entr", lambda x, y: x * mp.log(x / y), (2, 3)),
        ("logaddexp", lambda x, y: mp.log(mp.exp(x) + mp.exp(y)), (1, 1)),
    ],
)
def test_mixed_third_derivatives_are_right(name, function, at):
    torch = pytest.importorskip("torch")
    from gradharness.safe import torch as safe

    args = [torch.tensor(float(x), dtype=torch.float64, requires_grad=True) for x in at]
    for path in [(0, 0, 0), (0, 0, 1), (1, 0, 0), (0, 1, 1), (1, 1, 0), (1, 1, 1)]:
        derivative = getattr(safe, name)(*args)
        for index in path:
            (derivative,) = torch.autograd.grad(derivative, args[index], create_graph=True)
        with mp.workprec(100):
            expected = float(mp.diff(function, at, (path.count(0), path.count(1))))
        assert derivative.item() == pytest.approx(expected, abs=1e-12), path


@pytest.mark.parametrize(
    ("name", "at"),
    [("gelu", -0.7517915246933369), ("i1e", 1.5451272579925), ("lgamma", 1.46163214)],
)
def test_a_gradient_keeps_its_digits_next_to_its_zero(name, at):
    torch = pytest.importorskip("torch")
    from gradharness.safe import torch as safe

    x = torch.tensor(at, dtype=torch.float64, requires_grad=True)
    getattr(safe, name)(x).backward()
    with mp.workprec(150):
        expected = float(mp.diff(SMOOTH[name][0], at))
    assert x.grad.item() == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("at", [0.5, -0.5, 1 + 1e-9, 2 - 1e-9, -1e-300, 2.5599562815184994e305])
def test_lgamma_is_right_at_its_zeros_and_up_to_overflow(at):
    torch = pytest.importorskip("torch")
    from gradharness.safe import torch as safe

    with mp.workprec(100):
        expected = float(mp.loggamma(at).real)
    got = safe.lgamma(torch.tensor(at, dtype=torch.float64)).item()
    assert got == pytest.approx(expected, rel=1e-14, abs=0)


def test_the_fits_are_what_their_script_writes():
    spec = importlib.util.spec_from_file_location(
        "make_fits", Path(__file__).parent / "make_fits.py"
    )
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    assert Path(fits.__file__).read_text() == script.source() + "\n"
