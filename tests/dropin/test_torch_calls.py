"""Refusals, promotion, autocast, and torch's transforms."""

from operator import attrgetter

import pytest

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402

import gradharness.dropin.torch as T  # noqa: E402
import gradharness.dropin.torch.nn.functional as F  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

X = torch.tensor([[0.5, 0.25], [0.25, 0.75]])
LABELS = torch.tensor([0, 1])

# Each is called with torch and with the drop-ins for `t`.
REFUSED = {
    "an unknown keyword": lambda t: t.sqrt(X, where=X > 0),
    "two names for dim": lambda t: t.amax(X, dim=0, axis=1),
    "an axis out of range": lambda t: t.std(X, 2),
    "an axis twice": lambda t: t.logsumexp(X, (0, -2)),
    "no axis for logsumexp": lambda t: t.logsumexp(X, ()),
    "two axes for softmax": lambda t: t.softmax(X, (0, 1)),
    "softmax of integers": lambda t: t.softmax(LABELS, 0),
    "unbiased and correction": lambda t: t.var(X, 0, True, correction=2),
    "a narrowing norm": lambda t: t.linalg.vector_norm(X, dtype=torch.float16),
    "a gradient through out": lambda t: t.exp(X.clone().requires_grad_(), out=X.clone()),
    "a leaf in place": lambda t: t.nn.functional.silu(X.clone().requires_grad_(), inplace=True),
    "an unknown approximation": lambda t: t.nn.functional.gelu(X, approximate="erf"),
    "an unknown reduction": lambda t: t.nn.functional.cross_entropy(X, LABELS, reduction="max"),
    "a class out of range": lambda t: t.nn.functional.cross_entropy(X, LABELS + 1),
    "a probability above 1": lambda t: t.nn.functional.binary_cross_entropy(X + 1, X),
    "a wrong normalized_shape": lambda t: t.nn.functional.layer_norm(X, [3]),
    "an unknown compute_mode": lambda t: t.cdist(X, X, compute_mode="fast"),
    "a singular matrix": lambda t: t.linalg.inv(X * 0),
    "an indefinite matrix": lambda t: t.linalg.cholesky(-X),
    "a matrix that is not square": lambda t: t.det(X[:1]),
}


@pytest.mark.parametrize("call", REFUSED.values(), ids=REFUSED)
def test_what_torch_refuses_is_refused(call):
    with pytest.raises(Exception) as native:
        call(torch)
    with pytest.raises(native.type):
        call(T)


ANSWERED = {
    "an integer and a float": lambda t: t.div(LABELS, X.double()),
    "a number first": lambda t: t.pow(2, X.half()),
    "a 0-d double": lambda t: t.maximum(X.half(), X[0, 0].double()),
    "a complex number": lambda t: t.pow(X, 1j),
    "a bool and a float": lambda t: t.xlogy(X > 0.3, X),
    "a divisor that rounds": lambda t: t.fmod(X.half() * 1000, 0.3),
    "a fractional exponent": lambda t: t.ldexp(X, -3 * X),
    "a cast first": lambda t: t.nn.functional.log_softmax(X.half(), 0, dtype=torch.float64),
    "wider weights": lambda t: t.nn.functional.layer_norm(X.bfloat16(), [2], X[0], X[1]),
    "no dim": lambda t: t.nn.functional.softmax(X),
    "older arguments": lambda t: t.nn.functional.cross_entropy(X, LABELS, None, False),
    "every option": lambda t: t.nn.functional.cross_entropy(
        X, LABELS, X[0], None, 0, None, "mean", 0.2
    ),
    "one row": lambda t: t.nn.functional.cross_entropy(X[0], LABELS[1], X[1], label_smoothing=0.2),
    "soft targets": lambda t: t.nn.functional.cross_entropy(X, X, X[0], label_smoothing=0.2),
    "a weighted huber_loss": lambda t: t.nn.functional.huber_loss(X, -X, weight=X),
    "grouped heads": lambda t: t.nn.functional.scaled_dot_product_attention(
        torch.stack([X, -X, X.T, 2 * X]), *[torch.stack([X, 1 - X])] * 2, scale=3, enable_gqa=True
    ),
    "out": lambda t: t.sqrt(X, out=torch.empty(2, 2)),
    "a sparse tensor": lambda t: t.sqrt(X.to_sparse()),
    "a jagged tensor": lambda t: t.nn.functional.silu(
        torch.nested.nested_tensor([X, X[:1]], layout=torch.jagged)
    ).values(),
    "a result that can be viewed": lambda t: t.softmax(X, 0).view(-1),
    "an entropy": lambda t: t.distributions.Categorical(X).expand((3, 2)).entropy(),
}


@pytest.mark.parametrize("call", ANSWERED.values(), ids=ANSWERED)
def test_the_answer_is_torchs(call):
    torch.testing.assert_close(call(T), call(torch))


def test_inplace_writes_to_the_input():
    x = torch.tensor([-2.0, 3.0])
    assert F.leaky_relu(x, 0.5, inplace=True) is x
    assert x.tolist() == [-1, 3]


def autocast_calls(x, labels):
    """Of a positive definite matrix with entries below 1, and a label for each row."""
    of_one = "acos arcsin atan cosh erfinv exp exp2 expm1 log log2 log10 log1p logit reciprocal"
    of_one += " rsqrt sigmoid sinh sqrt square tan tanh norm prod std var amax"
    calls = dict.fromkeys(of_one.split(), (x,))
    calls |= dict.fromkeys(("special.expm1", "linalg.norm", "linalg.matrix_norm"), (x,))
    calls |= dict.fromkeys(("pow", "div", "atan2", "hypot", "ldexp", "dist"), (x, x))
    calls |= dict.fromkeys(("softmax", "log_softmax", "logsumexp"), (x, 1))
    functional = dict.fromkeys(("softplus", "gelu", "logsigmoid", "normalize"), (x,))
    functional |= dict.fromkeys(("layer_norm", "rms_norm"), (x, [2]))
    functional |= dict.fromkeys(
        ("kl_div", "huber_loss", "binary_cross_entropy_with_logits"), (x, x)
    )
    functional |= dict.fromkeys(("cosine_similarity", "pairwise_distance"), (x, x))
    functional |= {"cross_entropy": (x, labels), "scaled_dot_product_attention": (x, x, x)}
    return calls | {f"nn.functional.{name}": args for name, args in functional.items()}


def answers(module, calls):
    return {path: attrgetter(path)(module)(*args) for path, args in calls.items()}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_under_autocast_on_the_cpu_results_are_torchs(dtype):
    x = X.to(dtype)
    calls = autocast_calls(x, LABELS)
    calls |= {f"linalg.{name}": (x,) for name in ("inv", "cholesky", "eigvalsh", "svdvals")}
    # These index a tensor, which a build without CUDA cannot do even for a fake one.
    calls |= {"cdist": (x, x), "cumprod": (x, 1), "logcumsumexp": (x, 1), "linalg.solve": (x, x)}
    calls |= {"nn.functional.binary_cross_entropy": (x, x)}
    with torch.autocast("cpu"):
        torch.testing.assert_close(answers(T, calls), answers(torch, calls), rtol=0.02, atol=0.01)


def test_under_autocast_for_cuda_dtypes_are_torchs():
    """Fake tensors pass through torch's rules for CUDA without a GPU."""
    torch.set_autocast_enabled("cuda", True)
    try:
        with FakeTensorMode():
            x = torch.empty(2, 2, dtype=torch.float16, device="cuda")
            calls = autocast_calls(x, torch.empty(2, dtype=torch.int64, device="cuda"))
            ours, native = ({k: y.dtype for k, y in answers(m, calls).items()} for m in (T, torch))
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert (native["exp"], native["sqrt"]) == (torch.float32, torch.float16)
    assert ours == native


def model(x):
    """At 0 its gradient is that of the cross entropy alone."""
    lengths = T.linalg.norm(x, dim=1) + T.sqrt(T.max(x * x, 1).values) + T.std(x, axis=1)
    mixed = F.scaled_dot_product_attention(x, x, T.square(x), is_causal=True)
    flat = T.fmod(x * x, 2.0).sum() + F.kl_div(x, torch.zeros_like(x))
    return lengths.sum() + mixed.sum() + flat + F.cross_entropy(x, LABELS, reduction="sum")


GRADIENT_AT_ZERO = torch.tensor([[-0.5, 0.5], [0.5, -0.5]])


def test_a_model_compiles_whole_and_keeps_its_gradient():
    x = torch.zeros(2, 2, requires_grad=True)
    torch.compile(model, fullgraph=True, backend="aot_eager")(x).backward()
    torch.testing.assert_close(x.grad, GRADIENT_AT_ZERO)


def test_torch_func_keeps_the_gradient():
    batch = torch.zeros(3, 2, 2)
    got = torch.func.vmap(torch.func.grad(model))(batch)
    torch.testing.assert_close(got, GRADIENT_AT_ZERO.expand(3, 2, 2))
    torch.testing.assert_close(torch.func.jacfwd(model)(batch[0]), GRADIENT_AT_ZERO)


def test_fx_records_the_dropin_itself():
    x = torch.zeros(1, requires_grad=True)
    torch.fx.symbolic_trace(lambda x: T.sqrt(x))(x).backward()
    assert x.grad == 0
