"""What a check of whole tensors accepts, and the numbers that it reports."""

import logging
import math
import random
from dataclasses import dataclass

import numpy as np
import pytest

import gradharness
from gradharness import UsageError
from tests.realsize.checking import QUICK, faults, faults_in

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from benchmarks.pairs.of_torch import (  # noqa: E402
    Weighted,
    labels,
    randn,
    rms_norm,
    rms_norm_gradients,
    with_rule,
)

X = randn(20, 30)
doubled_sine = with_rule(torch.sin, lambda g, x: 2 * g * x.cos())


def truths(function, **options):
    results = gradharness.assert_conforms(function, **QUICK | options)
    return {cell.truth for cell in results.cells if cell.mode == "reverse" and cell.level}


def logs_its_loss(x):
    logging.debug("loss %s", x.square().mean().item())
    return x.square().mean()


def writes_in_place(x):
    y = x * 2
    y[:, ::2] = y[:, ::2].tanh()
    return x.mul_(y)


ACCEPTED = {
    "mlp": (
        lambda: nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 10)),
        (randn(1, 64),),
    ),
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 8), (randn(3, 1, 8),)),
    "batch norm": (lambda: nn.BatchNorm1d(30), (X,)),
    "lstm": (lambda: nn.LSTM(30, 4), (X[:4],)),
    "embedding": (lambda: nn.Embedding(9, 4, padding_idx=0), (labels(30, 9),)),
    "lazy": (lambda: nn.LazyLinear(3), (X,)),
    "solve": (lambda: torch.linalg.solve, (randn(8, 8) + 6 * torch.eye(8), randn(8))),
    "cholesky": (lambda: torch.linalg.cholesky, (X @ X.T,)),
    "fft": (lambda: torch.fft.fft, (X,)),
    "complex": (
        lambda: lambda z: torch.view_as_real(z.conj() * z.exp()),
        (torch.complex(X, X.flip(0)),),
    ),
    "bits": (lambda: lambda x: x * (x.view(torch.int32) >> 31), (X[0, :3],)),
    "dropout": (lambda: F.dropout, (X[0, :6],)),
    "fused dropout": (lambda: lambda x: torch.native_dropout(x, 0.3, True)[0], (X,)),
    "sampler": (lambda: lambda x: torch.distributions.Gamma(1 + x.square(), 1.0).rsample(), (X,)),
    "item": (lambda: logs_its_loss, (X[0, :3],)),
    "mask": (lambda: lambda x: x[x > 0].square(), (X,)),
    "softmax of 40": (lambda: lambda x: x.softmax(0), (randn(40),)),
    "in place": (lambda: writes_in_place, (X,)),
    "straight through": (lambda: lambda x: x + (x.round() - x).detach(), (X,)),
    "sorted": (lambda: lambda x: (x.sort().values, x.median(-1).values), (X.relu(),)),
    "constant": (lambda: lambda x: x.softmax(-1).sum(), (X,)),
    "float mask": (
        lambda: lambda x, keep: x.masked_fill(keep == 0, 0).exp().log1p().clamp(max=9),
        (X, (X.T.T > 0).float()),
    ),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_sound_code_passes_against_float64(name):
    make, like = ACCEPTED[name]
    torch.manual_seed(0)
    options = {"fixed": ["values"]} if name == "float mask" else {}
    assert truths(make(), like=like, **options) == {"float64"}


def test_a_small_function_keeps_the_exact_truth():
    assert truths(torch.tanh, like=(X[0, :3],)) == {"exact"}


def test_the_numbers_of_a_finding_are_those_of_its_entry():
    (finding,) = faults(lambda x: doubled_sine(x).sum(), like=(X,))
    slope = math.cos(X[tuple(finding.recipe["index"])])
    # A single result has a cotangent of -3.
    assert float(finding.expected) == pytest.approx(-3 * slope)
    assert float(finding.got) == pytest.approx(-6 * slope)
    assert (finding.truth, finding.recipe["varied"]) == ("float64", "example")


def test_differences_find_one_wrong_entry_among_many():
    x = randn(200, 300)

    def forward(x):
        assert x.dtype == torch.float32
        return torch.from_numpy(np.sin(x.numpy(force=True)))

    def backward(g, x):
        gradient = g * x.cos()
        gradient[150:151, 200:201] = 0
        return gradient

    x[150, 200] = 0.25
    finding = faults(with_rule(forward, backward), like=(x,), fixed="sizes,layouts,values")[0]
    assert (finding.truth, finding.recipe["index"], finding.got) == (
        "differences",
        [150, 200],
        "0.0",
    )


@pytest.mark.parametrize(("factor", "outcome"), [(2.0, "wrong"), (math.nan, "nonfinite")])
@pytest.mark.parametrize("rows", [1, 20])
def test_a_weight_is_judged_by_its_name(factor, outcome, rows):
    def backward(g, x, weight):
        return g * weight, factor * (g * x).sum(0)

    model = nn.Sequential(Weighted(with_rule(torch.mul, backward), randn(2)))
    (finding,) = faults(model, like=(X[:rows, :2],))
    assert (finding.outcome, finding.recipe["array"]) == (outcome, "0.weight")
    assert "Rule.backward" in finding.culprit.title + finding.culprit.edge


def test_so_is_one_that_a_function_closes_over():
    scale = randn(30).requires_grad_()
    (finding,) = faults(lambda x: x * doubled_sine(scale), like=(X,))
    assert finding.recipe["array"] == "scale"


def test_of_several_rules_the_wrong_one_is_named():
    class Sound(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 3 * x

        @staticmethod
        def backward(ctx, g):
            return 3 * g

    (finding,) = faults(lambda x: Sound.apply(doubled_sine(Sound.apply(x / 3))), like=(X,))
    assert finding.culprit.title == "Rule.backward"


def test_a_distribution_is_opened_as_an_argument_too():
    normal = torch.distributions.Normal(X[0], X[1].abs() + 0.5)
    (finding,) = faults(lambda own: doubled_sine(own.loc) * own.scale, like=(normal,))
    assert finding.recipe["array"] == "own.loc"


@dataclass(frozen=True)
class Both:
    first: torch.Tensor
    second: torch.Tensor


def test_a_small_dataclass_is_not_dropped():
    assert faults(lambda x: (x.cos(), Both(x, doubled_sine(x))), like=(X[0, :2],))
    assert faults(lambda x, both: x * doubled_sine(both.second), like=(X[0, :2], Both(*X[1:3, :2])))


def rope(x, cos, sin):
    def turn(x, cos, sin):
        return x * cos + x.flip(-1) * sin

    return with_rule(turn, lambda g, x, cos, sin: (g * cos + (g * sin).flip(-1), None, None))(
        x, cos, sin
    )


@pytest.mark.parametrize("x", [X, X[0, :2]], ids=["large", "small"])
def test_only_what_asks_for_a_gradient_is_differentiated(x):
    tables = x.cos(), x.sin()
    assert faults(rope, like=(x, *tables))
    assert not faults(rope, like=(x, *tables), wrt=["x"])
    results = gradharness.check(rope, like=(x.clone().requires_grad_(), *tables), **QUICK)
    assert not faults_in(results)
    assert "cos, sin: not differentiated" in results.cells[1].left_out


def test_a_detached_argument_is_named():
    results = gradharness.assert_conforms(lambda x, y: x * y.detach(), like=(X, X + 1), **QUICK)
    assert results.cells[1].left_out == ["y: without a gradient"]


def test_with_no_gradient_there_is_no_pass():
    for function in (lambda x: x.sum().detach().requires_grad_(), lambda x: x.detach() * 2):
        with pytest.raises(UsageError, match="no gradient was judged"):
            gradharness.check(function, like=(X,), **QUICK)


def test_what_is_fixed_is_not_varied():
    seen = []

    def function(x, indices):
        seen.append(
            (x.shape, x.is_contiguous(), indices.tolist(), x.detach().double().sum().item())
        )
        return x[indices].tanh()

    indices = torch.arange(20)
    faults(function, like=(X, indices), fixed=["sizes", "layouts", "integers", "values"])
    assert {each[:2] for each in seen} == {(X.shape, True)}
    assert all(each[2] == indices.tolist() for each in seen)
    seen.clear()
    faults(function, like=(X, indices))
    assert {1, 2, 19, 21} <= {shape[0] for shape, *_ in seen}
    assert {1, 2, 29, 31} <= {shape[1] for shape, *_ in seen}
    assert any(len({*each[2]}) < len(each[2]) for each in seen)


def test_the_examples_own_strides_are_kept():
    def backward(g, x):
        return g * x.as_strided(x.shape, (20, 1)).cos()

    (finding,) = faults(with_rule(torch.sin, backward), like=(X.T,), fixed=["sizes", "layouts"])
    assert finding.recipe["varied"] == "example"


def test_a_second_backward_pass_must_agree():
    class Counting(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.slope = x.cos()
            return x.sin()

        @staticmethod
        def backward(ctx, g):
            return ctx.slope.mul_(g).clone()

    (finding,) = faults(Counting.apply, like=(X,))
    assert "second backward pass" in finding.way


def test_a_second_function_gets_the_first_ones_weights():
    fused = Weighted(with_rule(rms_norm, rms_norm_gradients), randn(30))
    assert not faults(fused, nn.RMSNorm(30, 1e-6), like=(X,))
    assert {f.entry[:6] for f in faults(fused, nn.LayerNorm(30), like=(X,))} >= {"result"}


def test_a_second_function_may_be_opaque():
    def in_numpy(x):
        return torch.from_numpy(np.sin(x.numpy(force=True)))

    assert truths(torch.sin, spec=in_numpy, like=(X,)) == {"differences"}
    assert faults(doubled_sine, in_numpy, like=(X,))


def test_a_precondition_keeps_edges_away():
    def length(x):
        return x.square().sum(-1).sqrt()

    assert faults(length, like=(X,))
    assert not faults(length, like=(X,), where="all(x != 0)")
    assert not faults(length, like=(F.normalize(X),), spaces={"x": "unit"})


def test_an_intended_approximation_passes_within_its_tolerance():
    nearly = with_rule(torch.sin, lambda g, x: 1.002 * g * x.cos())
    assert faults(nearly, like=(X,))
    assert not faults(nearly, like=(X,), rtol=0.003)


def test_a_pole_is_no_fault_but_a_limit_that_is_missed_is():
    shares = torch.rand(20, 30, generator=torch.Generator().manual_seed(0)) / 2 + 0.1
    assert not faults(lambda p: (1e-3 * p.log()).sum() + p.sum(), like=(shares,))
    finding = faults(lambda p: p * p.log(), like=(shares,), mode="value")[0]
    assert finding.outcome == "nonfinite"
    assert float(finding.expected) == pytest.approx(0, abs=1e-3)


def test_cancellation_fails_only_past_a_hundredth():
    def normalise(x):
        variance = x.square().mean(-1, keepdim=True) - x.mean(-1, keepdim=True).square()
        return (x - x.mean(-1, keepdim=True)) / (variance + 1e-5).sqrt()

    options = {"fixed": ["values", "sizes"]}
    assert not faults(normalise, like=(X + 30,), **options)
    assert "more precision" in faults(normalise, like=(X + 1000,), **options)[0].culprit.edge


def test_the_process_is_left_as_it_was():
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(30, 30), nn.BatchNorm1d(30), nn.Dropout())
            self.register_buffer("mean", torch.zeros(30))
            self.calls = []

        def forward(self, x):
            self.mean = 0.9 * self.mean + 0.1 * x.detach().mean(0)
            self.calls.append(len(x))
            counter.add_(1)
            return self.body(x) + random.random() + np.random.rand()

    model, counter, x = Stateful(), torch.zeros(()), X.clone().requires_grad_()
    model.body[0].weight.grad = gradient = torch.ones(30, 30)
    weights = {name: (own, own.clone()) for name, own in model.state_dict(keep_vars=True).items()}
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].copy()
    gradharness.assert_conforms(model, like=(x,))
    for name, own in model.state_dict(keep_vars=True).items():
        assert own is weights[name][0] and torch.equal(own, weights[name][1]), name
        assert own.dtype == weights[name][1].dtype
    assert model.body[0].weight.grad is gradient and (gradient == 1).all()
    assert (x.grad, model.body[0].bias.grad, model.calls, counter.item()) == (None, None, [], 0)
    assert torch.equal(states[0], torch.get_rng_state()) and states[1] == random.getstate()
    assert (states[2] == np.random.get_state()[1]).all()
    assert not torch.are_deterministic_algorithms_enabled() and torch.backends.mkldnn.enabled


def test_a_graph_from_before_the_call_stays_whole():
    weight = randn(30).requires_grad_()
    scale = weight.exp()
    results = gradharness.assert_conforms(lambda x: x * scale, like=(X,), **QUICK)
    assert any(line.startswith("scale: held fixed") for line in results.cells[1].left_out)
    assert torch.allclose(torch.autograd.grad(scale.sum(), weight)[0], weight.exp())


def test_a_reentrant_checkpoint_leaves_no_gradient_behind():
    from torch.utils.checkpoint import checkpoint

    linear = nn.Linear(30, 5)
    assert not faults(lambda x: checkpoint(linear, x, use_reentrant=True), like=(X,))
    assert linear.weight.grad is None


def test_compiled_code_runs_as_compiled_and_stays_so():
    calls = []

    def backend(graph, _):
        return lambda *args: calls.append(1) or [doubled_sine(x.asin()) for x in graph(*args)]

    compiled = torch.compile(lambda x: x.tanh() / 2, backend=backend)
    assert "compiled gradient differs" in faults(compiled, like=(X[0, :3],))[0].culprit.edge
    calls.clear()
    compiled(X[0, :3])
    assert calls


@pytest.mark.slow
def test_a_function_can_be_compiled_for_the_check():
    results = gradharness.assert_conforms(
        lambda x: x.sin(), like=(X[0, :3],), compiled=True, **QUICK
    )
    assert [(cell.compiled, cell.level) for cell in results.cells[:2]] == [(True, "strict")] * 2


def test_one_seed_gives_one_verdict():
    first, second = (gradharness.check(doubled_sine, like=(X,), **QUICK) for _ in range(2))
    assert first.cells == second.cells


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wrt": ["w"]}, "unknown array in wrt: 'w'"),
        ({"fixed": ["size"]}, "did you mean 'sizes'"),
        ({"fixed": [3]}, "list of names"),
        ({"spaces": {"x": "unit"}}, "x = unit: the example"),
        ({"like": (X * math.nan,)}, "ordinary numbers"),
        (
            {"like": (torch.zeros(()).expand(1 << 20, 1 << 20),)},
            r"GB is free: x of shape \(\d+, \d+\) would fit",
        ),
    ],
)
def test_a_wrong_call_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        gradharness.check(lambda x: x.sin(), **{"like": (X,)} | options)


def test_a_function_that_is_never_the_same_is_refused():
    draw = np.random.default_rng()
    with pytest.raises(UsageError, match="differs from call to call"):
        gradharness.check(lambda x: x * draw.random(), like=(X,))


def test_a_forward_pass_that_leaves_its_last_block_unwritten_fails():
    def forward(x):
        out, whole = torch.empty_like(x), len(x) // 4 * 4
        out[:whole] = x[:whole].sin()
        return out

    found = faults(with_rule(forward, lambda g, x: g * x.cos()), like=(X,), mode="value")
    assert [(f.culprit.title, f.message) for f in found] == [
        ("Rule.forward", "it comes from memory that was never written")
    ]


def test_a_small_example_is_laid_out_and_watched_too():
    def assuming(g, x):
        return g.as_strided(g.shape, (2, 1)) * x.cos()

    found = faults(with_rule(torch.sin, assuming), like=(X[:2, :2].clone(),), fixed="sizes")
    assert any("cotangent that is transposed" in finding.way for finding in found)
    writing = with_rule(torch.sin, lambda g, x: x.data.copy_(g * x.cos()))
    assert any("writes over x" in f.message for f in faults(writing, like=(X[:2, :3].clone(),)))


def test_a_tangent_that_torch_leaves_out_is_wrong():
    base, source = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([2.0, 1.5, 3.0])
    index = torch.tensor([0, 0, 2])
    found = faults(lambda x, y: x.scatter_reduce(0, index, y, "prod"), like=(base, source))
    assert [(f.entry[:11], f.got) for f in found] == [("the tangent", "0.0")]
