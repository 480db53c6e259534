"""A drop-in and its native op agree in value, shape and dtype."""

from itertools import product

import numpy as np
import pytest

jax = pytest.importorskip("jax")

import gradharness.dropin.jax as dropin  # noqa: E402
from tests.dropin import jax_calls  # noqa: E402
from tests.dropin.jax_calls import answers, call, result_types, run  # noqa: E402

inf, nan = np.inf, np.nan
POINTS = np.array([0, -0.0, 0.3, -0.7, 1, -1, 2, 3.5, -3, 9, inf, -inf, nan], "f")

# Where JAX gives NaN for arguments without one, these give a limit or a pole's infinity.
FILLED_IN = {"sinc", "i0", "i1", "gelu", "silu", "mish", "hard_silu", "soft_sign", "digamma"}
FILLED_IN |= {"polygamma", "softmax", "log_softmax", "sign", "power", "gammainc", "gammaincc"}


@pytest.fixture
def rng():
    return np.random.default_rng(16)


def is_close(got, wanted, is_half=False):
    tolerance = 2e-2 if is_half or wanted.dtype.itemsize == 2 else 1e-4
    got, wanted = got.astype("D"), wanted.astype("D")
    return np.isclose(got, wanted, rtol=tolerance, atol=tolerance / 10, equal_nan=True)


def has_nan(one):
    """For each entry of the result, whether an argument behind it is NaN."""
    found = sum(np.isnan(x) for x in one.args) > 0
    return found.any(one.kwargs["axis"], keepdims=True) if "axis" in one.kwargs else found


def assert_agree(calls, fills_in=False):
    for one, ours, native in zip(calls, answers(calls, dropin), answers(calls, jax), strict=True):
        assert jax.tree.structure(ours) == jax.tree.structure(native), one
        for got, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(native), strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), one
            agrees = is_close(got, wanted, one.kwargs.get("dtype") is np.float16)
            if fills_in and one.path.split(".")[-1] in FILLED_IN:
                agrees |= np.isnan(wanted) & ~has_nan(one)
            assert agrees.all(), (one, np.argwhere(~agrees), got[~agrees], wanted[~agrees])


def grid(points, count):
    return list(np.array(list(product(points, repeat=count))).T)


def distinct(paths):
    """One path for each native function and safe op. Aliases would only repeat the work."""
    aliases = ("numpy.arc", "numpy.mod", "numpy.true_divide", "nn.swish", "nn.hard_swish")
    renamed = ("div", "rem", "pow", "max", "min", "clamp", "logistic", "rsqrt", "erf_inv")
    in_lax = {f"lax.{name}" for name in renamed}
    return [p for p in paths if p in in_lax or not p.startswith((*aliases, "lax."))]


@pytest.mark.parametrize("x64", [False, True])
def test_results_have_the_native_types_and_errors_the_native_class(x64):
    rng = np.random.default_rng(x64)
    with jax.enable_x64(x64):
        dtypes = [np.float16, np.float64, np.int32, bool, np.complex64]
        for one in jax_calls.elementwise_calls(rng, 1) + jax_calls.axis_calls(rng, 2, dtypes):
            assert result_types(one, dropin) == result_types(one, jax), one


@pytest.mark.slow
def test_elementwise_values_agree_at_ordinary_and_special_points():
    with_integers = ("ldexp", "polygamma", "betainc")
    paths = [p for p in distinct(jax_calls.ELEMENTWISE) if not p.endswith(with_integers)]
    calls = [call(path, *grid(POINTS, jax_calls.arity(path))) for path in paths]
    tiny, exponents = (
        np.float32([2e-38, 2e-38, 3e38, inf, 0]),
        np.int32([250, 300, -250, -999, 999]),
    )
    calls += [
        call("numpy.ldexp", tiny, exponents),
        call("numpy.power", POINTS, 2),
        call("numpy.power", POINTS, -3),
        call("numpy.power", POINTS, np.int32([[0], [3], [-2]])),
        call("numpy.angle", POINTS, deg=True),
        call("numpy.clip", POINTS, max=1),
        call("nn.gelu", POINTS, approximate=False),
        call("nn.leaky_relu", POINTS, 0.2),
        call("nn.leaky_relu", POINTS, np.float32([[0.2], [3]])),
        call("nn.elu", POINTS, np.float32([[0.2], [3]])),
        call("scipy.special.betainc", 2, 0.5, POINTS),
        *(call("scipy.special.polygamma", n, POINTS[POINTS > 0]) for n in (0, 1, 3)),
    ]
    assert_agree(calls, fills_in=True)


def test_a_limit_stands_where_jax_gives_nan():
    ends = np.float32([-inf, inf])
    limits = [
        (call("nn.silu", ends), [0, inf]),
        (call("nn.soft_sign", ends), [-1, 1]),
        (call("numpy.sinc", ends), [0, 0]),
        (call("numpy.i0", ends), [inf, inf]),
        (call("nn.softmax", ends), [0, 1]),
        (call("nn.softmax", -abs(ends)), [0, 0]),
    ]
    calls, wanted = zip(*limits, strict=True)
    np.testing.assert_array_equal(answers(calls, dropin), wanted)


def test_complex_values_agree_at_ordinary_and_special_points():
    points = np.array([complex(*z) for z in product([0, 0.5, -2, inf, -inf, nan], repeat=2)], "F")
    names = {
        "abs": 1,
        "angle": 1,
        "sign": 1,
        "sqrt": 1,
        "log": 1,
        "exp": 1,
        "divide": 2,
        "power": 2,
    }
    assert_agree([call(f"numpy.{n}", *grid(points, k)) for n, k in names.items()], fills_in=True)


@pytest.mark.slow
def test_values_along_axes_agree(rng):
    calls = jax_calls.axis_calls(rng, 3, [np.float32, np.float32, np.int32])
    accepted = [one for one in calls if not isinstance(result_types(one, jax), type)]
    assert len(accepted) > 0.8 * len(calls)
    long = rng.uniform(0.5, 1.5, (17, 2)).astype("f")
    z = (long + 1j * long[::-1]).astype("F")
    more = [call("lax.cumlogsumexp", long, reverse=True), call("numpy.cumprod", long)]
    more += [call("numpy.std", z, 0), call("numpy.linalg.norm", z, 1), call("numpy.linalg.norm", z)]
    more += [call("numpy.logaddexp.reduce", long, initial=1.0), call("numpy.var", np.ones((), "f"))]
    assert_agree(accepted + more)


def test_reductions_agree_on_infinite_and_nan_entries():
    rows = np.stack(grid(np.float32([0, 1, -1, inf, -inf, nan]), 2), -1)
    paths = ["numpy.max", "numpy.prod", "numpy.var", "numpy.std", "numpy.cumprod", "nn.softmax"]
    paths += ["nn.log_softmax", "nn.logsumexp", "nn.standardize", "lax.cumlogsumexp"]
    calls = [call(path, rows, axis=1) for path in paths]
    calls += [call("numpy.linalg.norm", rows, order, 1) for order in (2, 1, 3, inf, -inf)]
    calls += [call("nn.logsumexp", rows, 1, np.float32([2, 0]), return_sign=True)]
    calls += [call(path, rows, 1, where=np.array([True, False])) for path in [paths[3], paths[8]]]
    calls += [call("nn.standardize", rows, variance=1.0, where=False)]
    assert_agree(calls, fills_in=True)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [2, 5])
def test_matrices_agree(rng, rows):
    assert_agree(jax_calls.matrix_calls(rng, rows))


def test_a_matrix_that_is_not_finite_gives_nan_and_spares_the_others():
    far = np.float32([[[inf, 1], [1, 2]], [[3, 1], [1, 2]]])
    np.testing.assert_allclose(dropin.numpy.linalg.det(far), [nan, 5])
    np.testing.assert_allclose(dropin.numpy.linalg.inv(far)[1], [[0.4, -0.2], [-0.2, 0.6]], 1e-6)


def test_attention_agrees(rng):
    assert_agree(jax_calls.attention_calls(rng))


def test_rotations_agree(rng):
    def convert(root, vectors):
        rotations = root.scipy.spatial.transform.Rotation
        turn = rotations.from_rotvec(vectors, degrees=True)
        again = rotations.from_matrix(turn.as_matrix())
        return turn.as_quat(), again.as_quat(), (turn * again).as_rotvec(True), turn.magnitude()

    vectors = rng.uniform(-150, 150, (8, 3)).astype("f")
    ours, native = run(lambda v: (convert(dropin, v), convert(jax, v)), vectors)
    assert all(is_close(*pair).all() for pair in zip(ours, native, strict=True))
