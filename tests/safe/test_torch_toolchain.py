import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from gradharness.safe import torch as safe  # noqa: E402
from tests.safe.shapes import on_real_numbers, shapes_of  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("error::torch.jit.TracerWarning"),
]

ROOT = Path(__file__).parents[2]


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def gradient_of(function, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x).sum(), x)[0]


def exported(function, x, strict=False):
    batch = {0: torch.export.Dim("batch")}
    return torch.export.export(Calling(function), (x,), dynamic_shapes=[batch], strict=strict)


def reloaded(save, load, thing):
    file = io.BytesIO()
    save(thing, file)
    file.seek(0)
    return load(file)


def symbolically_traced(function, _):
    return torch.fx.symbolic_trace(Calling(function))


def jit():
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no TorchScript")
    return torch.jit


def jit_traced(function, x):
    return jit().trace(Calling(function), (x,), check_trace=False)


RECORDERS = {
    "export": lambda f, x: exported(f, x).module(),
    "strict export": lambda f, x: exported(f, x, strict=True).module(),
    "decomposed export": lambda f, x: exported(f, x).run_decompositions().module(),
    "symbolic_trace": symbolically_traced,
    "pickled symbolic_trace": lambda f, x: pickle.loads(pickle.dumps(symbolically_traced(f, x))),
    "copied symbolic_trace": lambda f, x: copy.deepcopy(symbolically_traced(f, x)),
    "make_fx": lambda f, x: make_fx(Calling(f), tracing_mode="symbolic")(x),
    "jit.trace": jit_traced,
    "reloaded jit.trace": lambda f, x: reloaded(jit().save, jit().load, jit_traced(f, x)),
}

# Each kind of op, with its gradient at the three rows of POINTS.
POINTS = torch.tensor([[0.0, 0.0], [3.0, 4.0], [1.0, 0.0]])
KINDS = [
    (lambda x: safe.sqrt(x), [[0, 0], [0.5 / 3**0.5, 0.25], [0.5, 0]]),
    (lambda x: safe.sqrt(x.half()).float()[:, 1], [[0, 0], [0, 0.25], [0, 0]]),
    (lambda x: safe.maximum(1, x), [[0, 0], [1, 1], [0.5, 0]]),
    (lambda x: safe.hypot(x, 0.0), [[0, 0], [1, 1], [1, 0]]),
    (lambda x: safe.clip(x, None, 3.5), [[1, 1], [1, 0], [1, 1]]),
    (lambda x: safe.leaky_relu(x - 2, (x > 0) / 2), [[0, 0], [1, 1], [0.5, 0]]),
    (lambda x: safe.norm(x.T, dim=0, keepdim=True)[0], [[0, 0], [0.6, 0.8], [1, 0]]),
    (lambda x: safe.det(torch.diag_embed(x)), [[0, 0], [4, 3], [0, 1]]),
    (lambda x: safe.slogdet(torch.diag_embed(x + 1))[1], [[1, 1], [0.25, 0.2], [0.5, 1]]),
    (lambda x: safe.complex_abs(torch.complex(x[:, 0], x[:, 1])), [[0, 0], [0.6, 0.8], [1, 0]]),
    (lambda x: safe.cumprod(x), [[1, 0], [5, 3], [1, 1]]),
]


def each_kind(x):
    return tuple([function(x) for function, _ in KINDS])


def check_each_kind(recorded):
    x = POINTS.clone().requires_grad_()
    for result, (_, expected) in zip(recorded(x), KINDS, strict=True):
        (gradient,) = torch.autograd.grad(result.sum(), x, retain_graph=True)
        assert_close(gradient, torch.tensor(expected, dtype=x.dtype))


@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_recorded_graph_has_the_safe_gradients_at_another_batch_size(recorder):
    check_each_kind(RECORDERS[recorder](each_kind, torch.ones(5, 2)))


def every_op(x):
    """Each row of x has numbers enough for the arguments of any op."""
    results = []
    for name in safe.__all__:
        args = []
        for i, shape in enumerate(shapes_of(name)):
            entries = torch.Size(shape).numel()
            arg = x[:, i : i + entries].reshape(-1, *shape)
            args.append(arg if on_real_numbers([name]) else torch.complex(arg[:, 0], arg[:, 1]))
        result = getattr(safe, name)(*args)
        result = result[1] if name == "slogdet" else result
        results.append(result if on_real_numbers([name]) else torch.real(result))
    return tuple(results)


def values_and_gradients(function):
    x = torch.tensor([[0.0] * 12, [1.0] * 12, [k / 13 for k in range(12, 0, -1)]])
    results = zip(safe.__all__, function(x.requires_grad_()), strict=True)
    return {
        name: (result, torch.autograd.grad(result.sum(), x, retain_graph=True)[0])
        for name, result in results
    }


@pytest.mark.parametrize("recorder", ["symbolic_trace", "jit.trace", "export"])
def test_recording_changes_the_value_and_the_gradient_of_no_op(recorder):
    x = torch.ones(3, 12)
    if recorder == "export":  # a dynamic batch takes much longer
        recorded = torch.export.export(Calling(every_op), (x,), strict=False).module()
    else:
        recorded = RECORDERS[recorder](every_op, x)
    found, expected = values_and_gradients(recorded), values_and_gradients(every_op)
    if recorder != "export":  # a trace records a row's length, so the product is not unrolled
        assert_close(found.pop("cumprod"), expected.pop("cumprod"), rtol=2**-22, atol=0)
    assert_close(found, expected, equal_nan=True, rtol=0, atol=0)


LOADER = """
import sys, torch
import gradharness.safe.torch
for module in torch.export.load(sys.argv[1]).module(), torch.jit.load(sys.argv[2]):
    x = torch.tensor([0.0, 4.0, 16.0], requires_grad=True)
    module(x).sum().backward()
    print(x.grad.tolist())
"""


@pytest.mark.slow
def test_a_saved_graph_keeps_its_gradient_in_a_new_process(tmp_path):
    files = [str(tmp_path / "exported.pt2"), str(tmp_path / "traced.pt")]
    torch.export.save(exported(safe.sqrt, torch.ones(2)), files[0])
    jit_traced(safe.sqrt, torch.ones(2)).save(files[1])
    command = [sys.executable, "-c", LOADER, *files]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["[0.0, 0.25, 0.125]"] * 2


@pytest.fixture(scope="module")
def exported_sqrt():
    return exported(safe.sqrt, torch.ones(2)).module()


def test_an_exported_op_has_higher_derivatives_in_both_modes(exported_sqrt):
    x, second = torch.tensor([0.0, 4.0]), torch.tensor([0, -1 / 32])
    with forward_ad.dual_level():
        result = exported_sqrt(forward_ad.make_dual(x, torch.ones(2)))
        assert forward_ad.unpack_dual(result).tangent.tolist() == [0, 0.25]
    hessian = torch.autograd.functional.hessian(lambda x: exported_sqrt(x).sum(), x)
    assert_close(hessian, second.diag())
    assert_close(torch.func.hessian(lambda x: exported_sqrt(x).sum())(x), second.diag())


def test_an_exported_op_runs_in_inference_mode(exported_sqrt):
    with torch.inference_mode():
        assert exported_sqrt(torch.tensor([0.0, 4.0])).tolist() == [0, 2]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_a_traced_op_follows_the_dtype_that_it_is_given(dtype):
    traced, x = jit_traced(safe.sqrt, torch.ones(2)), torch.tensor([0.0, 4.0], dtype=dtype)
    assert_close(traced(x), x / 2)
    assert_close(gradient_of(traced, x), x / 16)


def test_a_recorded_gradient_has_the_safe_second_derivative():
    slope = torch.func.vmap(torch.func.grad(safe.sqrt))
    recorded, x = make_fx(lambda x: slope(x))(torch.ones(2)), torch.tensor([0.0, 4.0])
    assert recorded(x).tolist() == [0, 0.25]
    assert gradient_of(recorded, x).tolist() == [0, -1 / 32]


def test_a_parameter_of_an_exported_op_may_be_a_dynamic_size():
    recorded = exported(lambda x: safe.clip(x, hi=x.shape[0]), torch.ones(2)).module()
    assert gradient_of(recorded, torch.tensor([1.0, 2.5, 3.5])).tolist() == [1, 1, 0]


def test_the_size_of_an_exported_argument_may_depend_on_data():
    recorded = exported(lambda x: safe.sqrt(x[x >= 0]), torch.ones(2)).module()
    assert gradient_of(recorded, torch.tensor([-1.0, 0.0, 4.0])).tolist() == [0, 0, 0.25]


def test_a_recorded_parameter_still_refuses_a_gradient():
    x = torch.ones(2)
    traced = jit().trace(lambda x, hi: safe.clip(x, hi=hi), (x, x + 1))
    with pytest.raises(RuntimeError, match="parameter hi has no gradient"):
        traced(x, torch.ones(2, requires_grad=True))


def test_an_op_that_this_version_lacks_is_named():
    with pytest.raises(ValueError, match="has no safe op 'later'"):
        torch.ops.gradharness.safe_op('{"op": "later"}', [torch.ones(2)])


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_compiler_gets_the_steps_of_the_formula(is_exported, exported_sqrt):
    from functorch.compile import make_boxed_func
    from torch._dynamo.backends.common import aot_autograd

    targets = set()

    def compiler(graph, _):
        targets.update(node.target for node in graph.graph.nodes)
        return make_boxed_func(graph.forward)

    function = exported_sqrt if is_exported else safe.sqrt
    compiled = torch.compile(function, fullgraph=True, backend=aot_autograd(fw_compiler=compiler))
    assert gradient_of(compiled, torch.tensor([0.0, 4.0])).tolist() == [0, 0.25]
    assert torch.ops.aten.sqrt.default in targets
    assert torch.ops.gradharness.safe_op.default not in targets


def test_a_backend_that_leaves_the_gradient_to_autograd_gets_the_whole_op():
    def backend(graph, inputs):
        return make_fx(graph)(*inputs)

    compiled = torch.compile(safe.sqrt, fullgraph=True, dynamic=False, backend=backend)
    assert gradient_of(compiled, torch.tensor([0.0, 4.0])).tolist() == [0, 0.25]


def test_a_compiler_gets_the_steps_of_an_operator_that_autograd_has_passed():
    from functorch.compile import aot_function, make_boxed_func

    def below_autograd(x):
        with torch._C._AutoDispatchBelowAutograd():
            return torch.ops.gradharness.safe_op('{"op": "sqrt"}', [x])[0]

    def compiler(graph, _):
        assert "safe_op" not in graph.code
        return make_boxed_func(graph.forward)

    assert aot_function(below_autograd, compiler)(torch.tensor([0.0, 4.0])).tolist() == [0, 2]


class Root(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([0.0, 4.0]))
        self.activation = safe.softplus

    def forward(self, x):
        return safe.sqrt(self.weight * x) + self.activation(self.weight - self.weight.detach())


def check_weight_gradient(run, model):
    run(torch.ones(2, requires_grad=True)).sum().backward()
    assert_close(model.weight.grad, torch.tensor([0 + 0.5, 0.25 + 0.5]))


@pytest.mark.parametrize("thing", [safe.sqrt, safe.cumprod, Root(), Calling(safe.sqrt)])
def test_scripting_is_refused_with_advice(thing):
    with pytest.raises(RuntimeError, match=r"cannot compile gradharness\.safe\.torch\.\w+; use"):
        jit().script(thing)


@pytest.mark.parametrize(
    "copied",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: reloaded(torch.save, lambda f: torch.load(f, weights_only=False), model),
        lambda model: torch.export.export(model, (torch.ones(2),)).module(),
        lambda model: jit().trace(model, (torch.ones(2),)),
    ],
    ids=["deepcopy", "pickle", "torch.save", "export", "jit.trace"],
)
def test_a_copy_of_a_module_trains_its_weights(copied):
    model = copied(Root())
    check_weight_gradient(model, model)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_module_may_be_checkpointed(use_reentrant):
    model = Root()
    check_weight_gradient(lambda x: checkpoint(model, x, use_reentrant=use_reentrant), model)


def test_a_module_trains_under_ddp(tmp_path, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        model = Root()
        check_weight_gradient(nn.parallel.DistributedDataParallel(model), model)
    finally:
        torch.distributed.destroy_process_group()


def test_vmap_takes_any_axis_of_arguments_of_different_rank():
    x, y = torch.tensor([3.0, 0.0]), torch.tensor([[4.0, 1.0], [0.0, 2.0], [4.0, 0.0]])
    batched = torch.func.vmap(safe.hypot, in_dims=(0, 1))
    assert batched(x, y).tolist() == [[5, 3, 5], [1, 2, 0]]
    assert_close(gradient_of(lambda x: batched(x, y), x), torch.tensor([0.6 + 1 + 0.6, 0]))
    assert torch.func.vmap(safe.hypot, in_dims=(0, None))(x, y[:, 0]).tolist() == [
        [5, 3, 5],
        [4, 0, 4],
    ]


@pytest.mark.parametrize(("dtype", "x"), [(torch.float16, -0.003), (torch.bfloat16, -1e-22)])
def test_what_stands_for_a_missing_hessian_fits_half_precision(dtype, x):
    point = torch.tensor([0.0, x], dtype=dtype)
    assert torch.autograd.functional.hessian(lambda p: safe.atan2(*p), point).isfinite().all()
