"""Gradients at edges, values that are not finite, and real sizes."""

import itertools
import math
from math import inf, nan
from operator import attrgetter

import pytest

torch = pytest.importorskip("torch")

import gradharness.dropin.torch as T  # noqa: E402
import gradharness.dropin.torch.nn.functional as F  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

tensor = torch.tensor
LABEL = tensor([0])
EYE = [[1.0, 0.0], [0.0, 1.0]]


def gradient(function, at):
    x = torch.as_tensor(at).clone().requires_grad_()
    return torch.autograd.grad(function(x).real.sum(), x)[0]


def assert_close(got, expected, **tolerance):
    expected = torch.as_tensor(expected, dtype=got.dtype)
    torch.testing.assert_close(got, expected, equal_nan=True, **tolerance)


EDGES = {
    "sqrt at 0": (T.sqrt, [0.0, 4.0], [0, 0.25]),
    "a root by pow": (lambda x: T.pow(x, 0.25), [0.0, 1.0], [0, 0.25]),
    "arccos at its ends": (T.arccos, [-1.0, 0.0, 1.0], [0, -1, 0]),
    "a masked log": (lambda x: torch.where(x > 0, T.log(x), 0), [0.0, 2.0], [0, 0.5]),
    "entr at 0": (T.special.entr, [0.0, 1.0], [0, -1]),
    "hypot at the origin": (lambda x: T.hypot(x, x), [0.0], [0]),
    "atan2 at the origin": (lambda x: T.atan2(x, x), [0.0], [0]),
    "div by a tiny number": (lambda y: T.div(tensor(2.0**-100), y), [2.0**-100], [-(2.0**100)]),
    "clamp between equal bounds": (lambda x: T.clip(x, 1, 1), [0.0, 1.0], [0, 0]),
    "a softshrink that is the identity": (lambda x: F.softshrink(x, 0), [0.0], [1]),
    "logit beyond eps": (lambda x: T.logit(x, 0.1), [0.0, 0.5], [0, 4]),
    "ldexp by a negative power": (lambda x: T.ldexp(x, tensor([-2])), [1.0], [0.25]),
    "gammainc by x": (lambda x: T.special.gammainc(tensor(1.0), x), [1.0], [1 / math.e]),
    "elu in place": (lambda x: F.elu(x * 1, 0.5, inplace=True), [0.0, 1.0], [0.5, 1]),
    "silu at infinity": (F.silu, [inf], [1]),
    "complex sqrt at 0": (T.sqrt, [0j, 4 + 0j], [0, 0.25]),
    "complex log at 0": (T.log, [0j, 2 + 0j], [0, 0.5]),
    "complex pow at 0": (lambda z: T.pow(z, 0.5), [0j], [0]),
    "std of tiny entries": (lambda x: T.std(x, False), [0.0, 1e-30], [-0.5, 0.5]),
    "prod that underflows": (T.prod, [2.0**-100, 2.0**-100, 2.0**100], [1, 1, 0]),
    "logsumexp of masks": (lambda x: T.logsumexp(x, (0, 1)), [[-inf, -inf]], [[0, 0]]),
    "softmax of masks": (lambda x: F.softmax(x, 0)[0], [-inf, -inf], [0, 0]),
    "norm of a huge vector": (T.linalg.norm, [3e30, 4e30], [0.6, 0.8]),
    "norm of a tiny matrix": (T.norm, [[3e-30], [4e-30]], [[0.6], [0.8]]),
    "normalize at 0": (lambda x: F.normalize(x, 2, 1, 0), [[0.0, 0.0]], [[0, 0]]),
    "cosine of a huge vector": (
        lambda x: 1e30 * F.cosine_similarity(x, tensor([[0.0, 1.0]]), 1),
        [[1e30, 0.0]],
        [[0, 1]],
    ),
    "distance of equal points": (lambda x: F.pairwise_distance(x, x * 1, eps=0), [1.0], [0]),
    "cdist of close points": (lambda x: T.cdist(x, torch.zeros(1, 1)), [[1e-30]], [[1]]),
    "a masked class": (
        lambda x: F.cross_entropy(x, tensor([[1.0, 0, 0]])),
        [[0.0, 0.0, -inf]],
        [[-0.5, 0.5, 0]],
    ),
    "all classes masked": (lambda x: F.cross_entropy(x, LABEL), [[-inf, -inf]], [[0, 0]]),
    "entropy with a mask": (
        lambda x: T.distributions.Categorical(logits=x).entropy(),
        [0.0, 0.0, -inf],
        [0, 0, 0],
    ),
    "kl_div by a target of 0": (
        lambda y: F.kl_div(tensor([-inf, 0.0]), y, reduction="sum"),
        [0.0, 1.0],
        [0, 1],
    ),
    "a log target of -inf": (
        lambda y: F.kl_div(torch.zeros(2), y, reduction="sum", log_target=True),
        [-inf, 0.0],
        [0, 1],
    ),
    "a tiny probability": (lambda p: F.binary_cross_entropy(p, torch.ones(1)), [1e-20], [-1e20]),
    "layer_norm of equal entries": (lambda x: F.layer_norm(x, [2], eps=0)[0], [1.0, 1.0], [0, 0]),
    "rms_norm of huge entries": (lambda x: 1e30 * F.rms_norm(x, [2])[0], [0, 1e30], [2**0.5, 0]),
    "attention with no key": (
        lambda x: F.scaled_dot_product_attention(x, x, x, tensor([[False]])),
        [[1.0]],
        [[0]],
    ),
    "det of a singular matrix": (T.det, [[1.0, 2.0], [2.0, 4.0]], [[4, -2], [-2, 1]]),
    "eigenvalues that repeat": (T.linalg.eigvalsh, EYE, EYE),
    "singular values that repeat": (lambda A: T.linalg.matrix_norm(A, "nuc"), EYE, EYE),
}


@pytest.mark.parametrize(("function", "at", "expected"), EDGES.values(), ids=EDGES)
def test_the_gradient_at_an_edge(function, at, expected):
    assert_close(gradient(function, at), expected)


SPECIAL = [-inf, -2.0, -0.5, -0.0, 0.0, 0.3, 1.0, inf, nan]
OF_ONE = """
    acos acosh asin asinh atan atanh cosh digamma erf erfc erfinv exp exp2 expm1 i0 lgamma log log10
    log1p log2 logit reciprocal rsqrt sigmoid sinc sinh sqrt tan tanh special.entr special.erfcx
    special.i0e special.i1 special.i1e special.log_ndtr special.ndtr special.ndtri
"""
ACTIVATIONS = """
    elu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish selu silu softplus
    softshrink softsign
"""
OF_TWO = "atan2 clamp copysign div fmod hypot igamma igammac logaddexp pow remainder xlogy"
OF_ROWS = "amax amin cumprod log_softmax logcumsumexp logsumexp prod softmax std var"


def assert_as_torch(path, *args, **kwargs):
    assert_close(attrgetter(path)(T)(*args, **kwargs), attrgetter(path)(torch)(*args, **kwargs))


def test_values_that_are_not_finite_are_torchs():
    x, pairs = tensor(SPECIAL), tensor(list(itertools.product(SPECIAL, repeat=2)))
    for path in OF_ONE.split():
        assert_as_torch(path, x[x.frac() != 0] if path == "digamma" else x)  # but for its poles
    for name in ACTIVATIONS.split():
        assert_as_torch(f"nn.functional.{name}", x)
    for path in OF_TWO.split():
        assert_as_torch(path, *pairs.T)
    for number in (2, 0.5, -0.5, -1, 0, 3, inf, nan):
        assert_as_torch("pow", x, number)
        assert_as_torch("clamp", x, number)
    assert_as_torch("nn.functional.gelu", x, approximate="tanh")
    assert_as_torch("nn.functional.hardshrink", x, 0.3)
    for loss in ("huber_loss", "binary_cross_entropy_with_logits"):
        assert_as_torch(f"nn.functional.{loss}", *pairs.T, reduction="none")
    unmasked = pairs[(pairs[:, 0] != -inf) | (pairs[:, 1] != 0)]
    assert_as_torch("nn.functional.kl_div", *unmasked.T, reduction="none")
    rows = pairs[1:]  # the first is all masked
    for path in OF_ROWS.split():
        assert_as_torch(path, rows, 1)
    for order in (0.5, 1, 2, 3, inf, -inf):
        assert_as_torch("linalg.vector_norm", rows, order, 1)
    for layer in ("layer_norm", "rms_norm"):
        assert_as_torch(layer, rows, [2])
    assert_as_torch("nn.functional.normalize", rows)
    assert_as_torch("cosine_similarity", rows, rows.flip(0))
    z = torch.view_as_complex(pairs)
    for path in ("abs", "angle", "sgn", "sqrt", "log", "exp"):
        assert_as_torch(path, z)
    for path in ("pow", "div"):
        assert_as_torch(path, z, torch.zeros_like(z))


def test_a_row_that_is_all_masked_gives_zeros():
    masked = torch.full((1, 2), -inf)
    assert F.softmax(masked, 1).tolist() == [[0, 0]]
    assert F.cross_entropy(masked, LABEL) == 0


@pytest.mark.parametrize("length", [9, 38, 100_000])
def test_logcumsumexp_of_a_long_axis_that_begins_with_masks(length):
    x = torch.zeros(length, dtype=torch.float64)
    x[:3] = -inf
    counts = (torch.arange(length) - 2).clamp(min=0).double()
    assert_close(T.logcumsumexp(x, 0), counts.log())
    last = gradient(lambda x: T.logcumsumexp(x, 0)[-1], x)
    assert_close(last, counts.sign() / (length - 3))


def test_a_long_cumprod_takes_no_memory_for_pairs():
    length = 200_000  # its pairs would be 160 GB
    assert_close(gradient(lambda x: T.cumprod(x, 0)[-1], torch.ones(length)), [1] * length)


def test_only_the_named_triangle_is_read():
    A = tensor([[4.0, nan], [2.0, 5.0]])
    assert_close(T.linalg.cholesky(A), [[2, 0], [1, 2]])
    assert_close(T.linalg.cholesky(A.T, upper=True), [[2, 1], [0, 2]])
    assert_close(T.linalg.eigvalsh(A), [(9 - 17**0.5) / 2, (9 + 17**0.5) / 2])


def test_small_matrices_agree_with_torch():
    draw = torch.Generator().manual_seed(0)
    A, B = torch.randn(2, 2, 3, 3, dtype=torch.float64, generator=draw)
    for path in ("linalg.det", "logdet", "inverse", "linalg.svdvals", "linalg.eigvalsh"):
        assert_as_torch(path, A)
    for order in ("fro", "nuc", 2, -2, 1, -1, inf, -inf):
        assert_as_torch("linalg.matrix_norm", A.movedim(0, 1), order, (2, 0), True)
    for side in (B, B[0], B[0, 0], B[:, 0], B[..., :2]):
        assert_as_torch("linalg.solve", A, side)
    assert_as_torch("linalg.solve", A, B[:, :2], left=False)
    assert_as_torch("linalg.cholesky", A @ A.mT)
    for path, at in (("linalg.cholesky", A @ A.mT), ("linalg.eigvalsh", A), ("linalg.inv", A)):
        assert_close(gradient(cubed(T, path), at), gradient(cubed(torch, path), at))


def cubed(module, path):
    return lambda A: attrgetter(path)(module)(A) ** 3
