"""Without a spec, what fails and what does not."""

import numpy as np
import pytest

import gradharness
from gradharness.floats import FORMATS
from gradharness.judge.grader import Grader
from gradharness.options import Options
from gradharness.run.loading import runner_for
from gradharness.run.runner import Job, Like
from gradharness.run.trial import Trial
from gradharness.vocabulary import OUTCOMES

torch = pytest.importorskip("torch")
tensor = torch.tensor

QUICK = {"dtype": "float32", "device": "cpu", "examples": 0}
LOGITS = tensor([[0.5, -1.0, 2.0], [0.1, 0.2, -0.4]])


def outcomes_at(function, example, point, dtype="float32"):
    """Of the value and of the gradient."""
    options = Options(dtypes=(dtype,), modes=("value", "reverse"), devices=("cpu",), truth="exact")
    runner = runner_for(Job(options, function=function, like=Like(example)), None)
    fmt, found = FORMATS[dtype], []
    for cell in runner.plan().cells:
        (program,) = runner._programs(cell.key)
        grader = Grader(program, fmt, persistent=False)
        trial = Trial(runner.backend, runner.implementations[cell.op, cell.impl], cell.key, grader)
        found.append(OUTCOMES[trial.judge(fmt.round([point])).verdicts.outcomes[0]])
    return found


def with_gradient_times(factor, where=lambda x: x == x):
    class Squares(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return (x * x).sum()

        @staticmethod
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return torch.where(where(x), factor, 1.0) * 2 * x * g

    return lambda x: Squares.apply(x)


def student(x, df):
    return torch.distributions.StudentT(df).log_prob(x)


def test_cancellation_under_a_hundredth_is_imprecise():
    # The two lgammas are near 5e5, where float32 has steps of 0.03, and the value is near -13.
    assert outcomes_at(student, (tensor(0.7), tensor(4.0)), [5.0, 1e5])[0] == "imprecise"


def test_past_a_hundredth_it_fails():
    def one_pass_variance(x):
        return (x * x).mean() - x.mean() ** 2

    example = (tensor([0.5, -1.5]),)
    assert outcomes_at(one_pass_variance, example, [3000.3, 3001.0])[0] == "wrong"


def test_a_small_error_that_rounding_does_not_explain_fails():
    with pytest.raises(AssertionError, match="wrong"):
        gradharness.assert_conforms(
            with_gradient_times(1.002), like=(tensor([0.5, -1.5]),), **QUICK
        )


@pytest.mark.parametrize("low", [10, -20, 0.002, 300, -0.06])
def test_a_rule_that_is_wrong_over_one_binade_fails(low):
    high = 2 * low if low > 0 else low / 2
    flipped = with_gradient_times(-1.0, lambda x: (x > low) & (x < high))
    with pytest.raises(AssertionError, match="wrong"):
        gradharness.assert_conforms(flipped, like=(tensor([0.5, -1.5]),), mode="reverse", **QUICK)


def cross_entropy(x):
    return torch.nn.functional.cross_entropy(x, tensor([1, 0]))


def mean_of_positives(x):
    chosen = (x > 0).to(x.dtype)
    return (x * chosen).sum() / chosen.sum()


@pytest.mark.parametrize(
    ("function", "example", "all_masked"),
    [
        (cross_entropy, LOGITS, torch.where(tensor([[False], [True]]), -np.inf, LOGITS)),
        (lambda x: x.logsumexp(-1), LOGITS[0], torch.full((3,), -np.inf)),
        (mean_of_positives, LOGITS[0], -LOGITS[0].abs()),
    ],
)
def test_a_full_mask_lies_outside_the_domain_unless_it_is_the_example(
    function, example, all_masked
):
    results = gradharness.assert_conforms(function, like=(example,), **QUICK)
    at_edges = [cell for cell in results.cells if cell.mode != "forward"]
    assert all(cell.without_value and "unspecified" not in cell.counts for cell in at_edges)
    with pytest.raises(AssertionError, match="hazard"):
        gradharness.assert_conforms(function, like=(all_masked,), **QUICK)


def test_a_finite_value_there_needs_a_finite_gradient():
    with pytest.raises(AssertionError, match=r"at x = \(-inf, -inf, -inf\)"):
        gradharness.assert_conforms(
            lambda x: x.softmax(-1).nan_to_num(), like=(LOGITS[0],), **QUICK
        )


@pytest.mark.parametrize("sign", [1, -1])
def test_the_angle_of_a_zero_vector_may_be_ieees(sign):
    def extreme(y, x):
        return torch.atan2(y, x).amax(-1) if sign > 0 else torch.atan2(y, x).amin(-1)

    # Beside an angle that is just short of pi, only the cut itself wins.
    point = [sign * 0.0, sign * 1e-4, -0.0, -1.0]
    example = tensor([0.5, -1.0]), tensor([1.5, 2.0])
    assert set(outcomes_at(extreme, example, point)) <= {"pass", "convention"}


GUARDS = {
    "clamp": lambda s: s.clamp_min(1e-30).sqrt(),
    "where": lambda s: torch.where(s > 1e-24, torch.where(s > 1e-24, s, 1).sqrt(), 0),
}


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize(("share", "outcome"), [(0.6, "convention"), (1.3, "wrong")])
def test_noise_that_passes_a_guard_may_give_any_subgradient(guard, share, outcome):
    from gradharness.judge.comparison import Answers

    def energy(u, v):
        sine = GUARDS[guard]((torch.linalg.cross(u, v) ** 2).sum())
        return (torch.atan2(sine, (u * v).sum()) - 1.9) ** 2

    options, fmt = (
        Options(dtypes=("float32",), modes=("reverse",), truth="exact"),
        FORMATS["float32"],
    )
    like = Like((tensor([1.0, 2.0, 0.5]), tensor([-0.3, 0.4, 1.1])))
    runner = runner_for(Job(options, function=energy, like=like), None)
    (program,) = runner._programs(runner.plan().cells[0].key)
    u = fmt.round([0.037101664, 0.07528273, -0.045330498])
    # At a zero angle the slopes are 2 * 1.9 * d / |u| and its opposite, for |d| <= 1 across u.
    across = np.cross(u, [1, 0, 0])
    slope = 3.8 * share * across / np.linalg.norm(across) / np.linalg.norm(u)
    answers = Answers(fmt.round([*slope, *-slope]).reshape(1, 1, 6))
    verdicts = Grader(program, fmt, persistent=False).judge(
        np.hstack([u, u])[None], "reverse", answers
    )
    assert OUTCOMES[verdicts.outcomes[0]] == outcome


def layer_norm(x):
    return torch.nn.functional.layer_norm(x, (2,))


def test_the_noise_of_a_gradient_that_always_cancels_is_no_fault():
    def formula(x):
        return (x - x.mean()) / torch.sqrt(x.var(unbiased=False) + 1e-5)

    example = (tensor([0.7890278, 0.9920184]),)
    gradharness.assert_conforms(layer_norm, formula, like=example, **QUICK)
    for point in (example[0].tolist(), [8.918386, 11.21279]):
        assert outcomes_at(layer_norm, example, point)[1] in ("pass", "imprecise", "lost")


def test_but_a_layer_norm_that_forgets_its_variance_is():
    def constant_variance(x):
        return (x - x.mean()) / torch.sqrt(x.var(unbiased=False).detach() + 1e-5)

    with pytest.raises(AssertionError, match="wrong"):
        gradharness.assert_conforms(constant_variance, layer_norm, like=tensor([0.8, 1.0]), **QUICK)


@pytest.mark.parametrize(
    "function",
    [torch.linalg.cond, lambda a: torch.linalg.slogdet(a)[1], torch.linalg.inv],
    ids=["cond", "slogdet", "inv"],
)
def test_a_matrix_within_rounding_of_a_singular_one_is_no_fault(function):
    example = (tensor([[1.0, 0.3], [-0.4, 2.0]]),)
    # Its determinant is 3.6e-8, so one ULP in any entry changes the sign of that.
    outcomes = outcomes_at(function, example, [0.3, 0.7, 0.6, 1.4 + 2**-23])
    assert not {"wrong", "nonfinite", "hazard"} & {*outcomes}


def test_but_a_wrong_gradient_at_a_merely_awkward_matrix_is():
    class LogDeterminant(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a):
            ctx.save_for_backward(a)
            return torch.linalg.slogdet(a)[1]

        @staticmethod
        def backward(ctx, g):
            (a,) = ctx.saved_tensors
            return g * torch.linalg.inv(a + 1e-4 * torch.eye(2)).T

    example = (tensor([[1.0, 0.3], [-0.4, 2.0]]),)
    # The determinant is 3e-4, and the shift adds half as much again.
    assert outcomes_at(LogDeterminant.apply, example, [0.3, 0.7, 0.6, 1.401])[1] == "wrong"


def test_singular_vectors_that_rounding_turns_are_no_fault():
    # Its two larger singular values differ by one ULP, so their vectors are anybody's guess.
    left, right = (np.linalg.qr(np.random.RandomState(k).randn(3, 3))[0] for k in (0, 1))
    close = (left * [1 + 1e-7, 1, 0.2]) @ right
    example = (tensor([[1.0, 0.3, 0.1], [-0.4, 2.0, 0.5], [0.2, 0.1, 3.0]]),)
    point = close.astype(np.float32).ravel().tolist()
    assert outcomes_at(torch.linalg.svdvals, example, point)[1] != "wrong"
