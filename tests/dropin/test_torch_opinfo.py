"""Each drop-in against the native op, on PyTorch's own samples."""

from operator import attrgetter

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map_only  # noqa: E402

from gradharness import dropin  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

PATHS = [
    prefix + name
    for prefix in ("", "linalg.", "special.", "nn.functional.")
    for name in attrgetter(f"torch.{prefix}__all__")(dropin)
]
# These have no OpInfo under their own path, and take the arguments of another.
BORROWED = {
    "cosine_similarity": "nn.functional.cosine_similarity",
    "hardshrink": "nn.functional.hardshrink",
    "pairwise_distance": "nn.functional.pairwise_distance",
    "relu": "nn.functional.relu",
    "rms_norm": "nn.functional.rms_norm",
    "selu": "nn.functional.selu",
    "slogdet": "linalg.slogdet",
    "special.gammainc": "igamma",
    "special.gammaincc": "igammac",
}
DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.complex64, torch.int64, torch.bool]
# Relative and absolute. In bfloat16 torch rounds after each step of a loss, and a drop-in once.
# In float64 its slope of hardsigmoid is the float32 nearest to 1/6.
TOLERANCE = {torch.float64: 1e-7, torch.float32: 1e-4, torch.complex64: 1e-4, torch.bfloat16: 0.07}
# Gradients cost the most, so they are compared on this many samples of an op, evenly spread.
GRADIENT_SAMPLES = 12


def infos_of(path):
    name = BORROWED.get(path, path)
    return [op for op in op_db if name in (op.name, *(alias.name for alias in op.aliases))]


def call_of(path, sample):
    args = [sample.input, *sample.args]
    if path.endswith("polygamma"):
        # Its OpInfo puts the tensor first. At a pole torch's value is finite, and ours is not.
        x, order = args
        args = [order, x.where(x.frac() != 0, 0.5) if x.dtype == torch.bfloat16 else x]
    return args, sample.kwargs


def calls_of(path, dtype, requires_grad=False):
    torch.default_generator.manual_seed(0)
    return [
        call_of(path, sample)
        for info in infos_of(path)
        if info.supports_dtype(dtype, "cpu")
        for sample in info.sample_inputs_func(info, "cpu", dtype, requires_grad)
    ]


def both(path):
    return attrgetter(path)(dropin.torch), attrgetter(path)(torch)


def run(function, args, kwargs):
    if kwargs.get("inplace"):
        args = tree_map_only(torch.Tensor, torch.clone, args)
    torch.default_generator.manual_seed(0)  # for dropout
    return function(*args, **kwargs)


def assert_agree(got, expected, call):
    assert type(got) is type(expected)
    pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
    for ours, theirs in pairs:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), call
        tolerance = TOLERANCE.get(theirs.dtype, 0)
        assert torch.allclose(ours, theirs, tolerance, tolerance, equal_nan=True), call


@pytest.mark.parametrize("path", PATHS)
def test_value_shape_and_dtype_are_torchs(path):
    ours, native = both(path)
    calls = [call for dtype in DTYPES for call in calls_of(path, dtype)]
    assert calls
    for call in calls:
        assert_agree(run(ours, *call), run(native, *call), call)


def gradients(function, call, overwrites=False):
    inputs = [x for x in tree_leaves(call) if isinstance(x, torch.Tensor) and x.requires_grad]
    outputs = [y for y in tree_leaves(run(function, *call)) if y.requires_grad]
    if overwrites:
        outputs = [y.mul_(2) for y in outputs]
    cotangents = [torch.arange(1.0, y.numel() + 1).cos().view(y.shape).to(y) for y in outputs]
    return torch.autograd.grad(outputs, inputs, cotangents, materialize_grads=True)


# torch's incomplete gamma functions have no gradient by their first argument to compare with.
@pytest.mark.parametrize("path", [p for p in PATHS if infos_of(p)[0].supports_autograd])
def test_away_from_edges_the_gradient_is_torchs(path):
    """Where torch lets the caller write to the result before the backward pass, so do we."""
    ours, native = both(path)
    calls = calls_of(path, torch.float64, requires_grad=True)
    assert calls
    for call in calls[:: 1 + len(calls) // GRADIENT_SAMPLES]:
        try:
            overwrites, expected = True, gradients(native, call, overwrites=True)
        except RuntimeError:
            overwrites, expected = False, gradients(native, call)
        assert_agree(gradients(ours, call, overwrites), expected, call)


@pytest.mark.parametrize("path", [p for p in PATHS if infos_of(p)[0].error_inputs_func])
def test_what_torch_refuses_is_refused_by_the_same_exception(path):
    def outcome(function, call):
        try:
            return type(run(function, *call))
        except Exception as error:
            return type(error)

    ours, native = both(path)
    for error_input in infos_of(path)[0].error_inputs("cpu"):
        call = call_of(path, error_input.sample_input)
        assert outcome(ours, call) is outcome(native, call), call
