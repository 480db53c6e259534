import inspect
import math
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from gradharness.safe import torch as safe  # noqa: E402
from gradharness.safe._graph.registry import OPS  # noqa: E402
from tests.safe.shapes import on_real_numbers, shapes_of  # noqa: E402

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -3.0, 3.0, 6.0, 1e-30, -1e30, 1e-44, 0.3, math.inf, -math.inf]


def arguments(name, make):
    return [make(shape).requires_grad_() for shape in shapes_of(name)]


def value_and_gradients(function, *args):
    args = [arg.detach().requires_grad_() for arg in args]
    value = function(*args)
    value = value[-1] if isinstance(value, tuple) else value
    return value, *torch.autograd.grad(value, args, torch.ones_like(value))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.dtypes = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.dtypes.add(getattr(result, "dtype", None))
        return result


@pytest.mark.parametrize("name", on_real_numbers(safe.__all__))
def test_an_op_stays_on_its_device_and_never_reads_a_value(name):
    args = arguments(name, lambda n: torch.empty(2, *n, device="meta", dtype=torch.bfloat16))
    for result in value_and_gradients(getattr(safe, name), *args):
        assert (result.device.type, result.dtype) == ("meta", torch.bfloat16)


@pytest.mark.parametrize("name", on_real_numbers(safe.__all__))
def test_float32_is_computed_without_float64(name):
    # Only on the CPU, where it is cheap, do these two widen.
    device = "meta" if name in ("fmod", "remainder") else "cpu"
    args = arguments(name, lambda n: torch.rand(2, *n, device=device))
    with Recorder() as recorder:
        value_and_gradients(getattr(safe, name), *args)
    assert torch.float32 in recorder.dtypes
    assert torch.float64 not in recorder.dtypes


@pytest.mark.parametrize("name", on_real_numbers(safe.__all__))
def test_large_and_small_tensors_get_the_same_answers(name):
    generator = torch.Generator().manual_seed(0)
    pool = torch.tensor(EDGES + [k / 7 for k in range(-9, 9)], dtype=torch.float64)
    args = arguments(
        name, lambda n: pool[torch.randint(len(pool), (2048, *n), generator=generator)]
    )
    large = value_and_gradients(getattr(safe, name), *args)
    small = value_and_gradients(getattr(safe, name), *(arg[:256] for arg in args))
    assert_close([result[:256] for result in large], list(small), equal_nan=True)


@pytest.mark.parametrize("name", on_real_numbers(safe.__all__))
def test_an_empty_batch_gives_empty_results(name):
    results = value_and_gradients(
        getattr(safe, name), *arguments(name, lambda n: torch.ones(0, *n))
    )
    assert all(len(result) == 0 for result in results)


@pytest.mark.parametrize("rows", [2, 3000])
def test_arguments_broadcast_and_their_gradients_are_summed(rows):
    x, y = torch.full((rows, 1), 3.0), torch.tensor([4.0, 0.0])
    value, by_x, by_y = value_and_gradients(safe.hypot, x, y)
    assert_close(value, torch.tensor([5.0, 3.0]).expand(rows, 2))
    assert_close(by_x, torch.full((rows, 1), 1.6))
    assert_close(by_y, torch.tensor([0.8 * rows, 0.0]))


@pytest.mark.parametrize("size", [1, 3000])
def test_a_number_may_stand_for_either_argument(size):
    x = torch.full((size,), 3.0, dtype=torch.float16)
    assert_close(value_and_gradients(lambda x: safe.pow(x, 2), x), (x * 3, x * 2))
    assert_close(value_and_gradients(lambda x: safe.maximum(3.0, x), x), (x, x / 6))
    assert_close(safe.copysign(x, -0.0), -x)
    assert_close(safe.divide(x * 1e4, 1e5), x / 10)


def test_dtypes_promote_as_in_torch():
    half, double = torch.ones(2, dtype=torch.float16), torch.ones(2, dtype=torch.float64)
    assert safe.atan2(half, double).dtype == torch.float64
    assert safe.atan2(half, double[0]).dtype == torch.float16
    assert_close(safe.sqrt(torch.tensor([4, 9])), torch.tensor([2.0, 3.0]))


def test_norm_takes_any_axis():
    v = torch.tensor([[3.0, 0.0], [4.0, 0.0]])
    value, gradient = value_and_gradients(lambda v: safe.norm(v, dim=0, keepdim=True), v)
    assert_close(value, torch.tensor([[5.0, 0.0]]))
    assert_close(gradient, v / 5)
    assert_close(safe.norm(torch.ones(2, 0)), torch.zeros(2))


def test_a_zero_cotangent_does_not_erase_the_second_derivative():
    def loss(x):
        return (safe.sqrt(x) - 2) ** 2

    x = torch.tensor(4.0)
    assert torch.autograd.functional.hessian(loss, x) == 0.125
    assert torch.autograd.functional.jvp(safe.sqrt, x, torch.tensor(1.0))[1] == 0.25
    for outer in (torch.func.jacfwd, torch.func.jacrev):
        for inner in (torch.func.jacfwd, torch.func.jacrev):
            assert outer(inner(loss))(x) == 0.125


def test_a_nan_cotangent_is_passed_on():
    x = torch.ones(3000, requires_grad=True)
    assert torch.autograd.grad(safe.sqrt(x), x, torch.full((3000,), math.nan))[0].isnan().all()


def test_vmap_batches_any_of_the_arguments():
    gradient = torch.func.vmap(torch.func.grad(safe.atan2), in_dims=(0, None))
    assert_close(gradient(torch.tensor([0.0, 0.0]), torch.tensor(0.0)), torch.zeros(2))
    assert_close(gradient(torch.zeros(3000), torch.tensor(2.0)), torch.full((3000,), 0.5))


def test_forward_mode_sees_through_a_backward_pass_that_builds_no_graph():
    x = torch.tensor([0.0, 4.0], requires_grad=True)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.ones(2))
        (gradient,) = torch.autograd.grad(safe.sqrt(dual).sum(), dual)
        assert_close(forward_ad.unpack_dual(gradient).tangent, torch.tensor([0, -1 / 32]))


def test_the_result_may_be_changed_in_place():
    x = torch.tensor([-1.0, 2.0], requires_grad=True)
    safe.clip(x, 0.0, None).mul_(3).sum().backward()
    assert x.grad.tolist() == [0, 3]


def test_ops_compile_into_one_graph():
    def all_ops(x):
        total = 0
        for name, lengths in calls:
            total = total + getattr(safe, name)(*(x[:, :n] for n in lengths)).sum()
        return total

    names = ["atan2", "acos", "sinc", "norm", "clip", "entr", "softplus", "maximum"]
    calls = [(name, [3] * len(OPS[name].args)) for name in names]
    x = torch.tensor([[0.0, 0.0, 0.0], [1.0, 0.5, 0.25]])
    compiled = torch.compile(all_ops, fullgraph=True, backend="aot_eager")
    assert_close(value_and_gradients(compiled, x), value_and_gradients(all_ops, x))


def test_a_compiler_is_not_trusted_with_expm1():
    from functorch.compile import make_boxed_func
    from torch._dynamo.backends.common import aot_autograd

    def with_rough_expm1(graph, _):
        for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.expm1.default):
            node.target = lambda x: x.exp() - 1
        return make_boxed_func(torch.fx.Interpreter(graph).run)

    backend = aot_autograd(fw_compiler=with_rough_expm1)
    compiled = torch.compile(safe.log1mexp, fullgraph=True, backend=backend)
    value, gradient = value_and_gradients(compiled, torch.tensor(-1e-10))
    assert_close((value.item(), gradient.item()), (math.log(1e-10), -1e10), rtol=1e-6, atol=0)


def test_a_compiled_op_follows_changing_shapes_numbers_and_parameters():
    def function(x, power, hi):
        return safe.clip(safe.pow(x, power), 0.0, hi)

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for size, power, hi, expected in [(2, 2.0, 5.0, 4), (3, 3.0, 9.0, 12), (4, 3.0, 7.0, 0)]:
        x = torch.full((size,), 2.0, requires_grad=True)
        compiled(x, power, hi).sum().backward()
        assert x.grad.tolist() == [expected] * size


def test_a_subclass_is_kept():
    class Tagged(torch.Tensor):
        pass

    origin = torch.zeros(3000).as_subclass(Tagged)
    value, by_y, _ = value_and_gradients(safe.atan2, origin, origin)
    assert type(value) is Tagged
    assert not by_y.any()


def test_a_subclass_that_wraps_tensors_gets_safe_gradients():
    from torch.testing._internal.two_tensor import TwoTensor

    x = TwoTensor(torch.tensor([0.0]), torch.tensor([4.0]))
    gradient = value_and_gradients(safe.sqrt, x)[1]
    assert (gradient.a.item(), gradient.b.item()) == (0, 0.25)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (safe.sqrt, [[0, 0], [0.5 / 3**0.5, 0.25], [0.5, 0]]),
        (safe.norm, [[0, 0], [0.6, 0.8], [1, 0]]),
        (lambda x: safe.maximum(x, torch.tensor([1.0, 2.0])), [[0, 0], [1, 1], [0.5, 0]]),
        (lambda x: safe.atan2(x, 0 * x), [[0, 0], [0, 0], [0, 0]]),
        (lambda x: safe.pow(x, 2), [[0, 0], [6, 8], [2, 0]]),
    ],
)
def test_jagged_tensors_keep_their_structure(function, expected):
    values = torch.tensor([[0.0, 0.0], [3.0, 4.0], [1.0, 0.0]], requires_grad=True)
    nested = torch.nested.nested_tensor_from_jagged(values, torch.tensor([0, 1, 3]))
    result = function(nested)
    assert result.shape[:2] == nested.shape[:2]
    result.values().sum().backward()
    assert_close(values.grad, torch.tensor(expected, dtype=torch.float32))


def test_a_parameter_may_be_a_tensor_but_has_no_gradient():
    x, bound = torch.tensor([1.0, 3.0]), torch.tensor([2.0, 2.0])
    assert value_and_gradients(lambda x: safe.clip(x, hi=bound), x)[1].tolist() == [1, 0]
    with pytest.raises(TypeError, match="parameter hi has no gradient"):
        safe.clip(x, hi=bound.requires_grad_())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: safe.sqrt(4.0), "x must be a tensor"),
        (lambda: safe.sqrt([4.0]), "not list"),
        (lambda: safe.sqrt(torch.tensor(1j)), "not complex"),
        (lambda: safe.norm(torch.ones(2), dim=None), "along one axis"),
        (lambda: safe.norm(torch.tensor(1.0)), "must be a vector"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_an_op_is_an_ordinary_function():
    assert str(inspect.signature(safe.softplus)) == "(x, beta=1.0)"
    assert pickle.loads(pickle.dumps(safe.softplus)) is safe.softplus


@pytest.mark.parametrize(
    ("op", "slope_at_one"),
    [(safe.acos_clamped, 0.0), (safe.acos_extrapolated, -1 / math.sqrt(1 - 0.9999**2))],
)
def test_a_margin_may_be_a_tensor(op, slope_at_one):
    eps = torch.tensor(1e-4, dtype=torch.float64)
    x = torch.tensor([0.5, 1.0], dtype=torch.float64)
    _, gradient = value_and_gradients(lambda x: op(x, eps), x)
    assert gradient.tolist() == pytest.approx([-1 / math.sqrt(0.75), slope_at_one])


@pytest.mark.parametrize(
    ("function", "x", "gradient"),
    [
        (lambda x: safe.divide(6, x), 2.0, -1.5),
        (lambda y: safe.fmod(7, y), 2.0, -3.0),
        (lambda x: safe.sqrt(x), 4.0, 0.25),
    ],
)
def test_a_result_may_be_written_to_before_the_backward_pass(function, x, gradient):
    x = torch.tensor([x], requires_grad=True)
    result = function(x)
    result += 10
    result.backward()
    assert x.grad.item() == gradient


def test_an_infinite_input_gives_the_infinite_limit():
    far = torch.tensor([math.inf, 1.0])
    assert safe.digamma(far)[0] == safe.norm_p(far) == math.inf
    assert safe.attention(torch.zeros(2), far) == math.inf
    assert safe.gammainc(2.0, far)[0] == 1 and safe.gammaincc(2.0, far)[0] == 0


def test_ldexp_spans_the_whole_range():
    assert safe.ldexp(torch.tensor([2.0**-149, 2.0**-126]), 276).tolist() == [2.0**127, math.inf]
    assert safe.ldexp(torch.tensor([2.0**127, 2.0**126]), -276).tolist() == [2.0**-149, 0]
