"""Custom gradients, other functions as specs, preconditions, and alarms that would be false."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch

import gradharness

VECTOR = (np.array([0.3, -1.2, 0.8]),)
QUICK = {"dtype": "float32", "mode": "reverse", "examples": 0}


def faults(function, spec=None, like=VECTOR, **options):
    (cell,) = gradharness.check(function, spec, like=like, **QUICK | options).cells
    assert cell.counts.get("pass")
    return [f for f in cell.findings if f.outcome in ("wrong", "nonfinite", "hazard", "error")]


def cube_with_slope(factor):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, cotangent):
            return cotangent * factor * ctx.saved_tensors[0] ** 2

    return lambda x: Cube.apply(x) + x


def jax_cube_with_slope(factor):
    cube = jax.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, cotangent: (cotangent * factor * x**2,))
    return lambda x: cube(x) + x


@pytest.mark.parametrize(
    ("cube", "backend"), [(cube_with_slope, "torch"), (jax_cube_with_slope, "jax")]
)
def test_a_custom_gradient_is_judged_against_its_forward(cube, backend):
    assert not faults(cube(3), like=(0.5,), backend=backend)
    worst = faults(cube(2), like=(0.5,), backend=backend)[0]
    assert float(worst.expected) == pytest.approx(3 * float(worst.inputs["x"]) ** 2 + 1)
    assert "custom gradient" in worst.culprit.edge


def original(x):
    return torch.nn.functional.leaky_relu(x, 0.1).sum()


def test_a_port_is_held_against_its_original():
    assert not faults(lambda x: jnp.where(x > 0, x, 0.1 * x).sum(), original)
    worst = faults(lambda x: jax.nn.leaky_relu(x).sum(), original)[0]
    slopes = np.where(np.array(worst.inputs["x"], float) > 0, 1, 0.1)
    is_smooth = np.array(worst.inputs["x"], float) != 0
    assert np.array(worst.expected, float)[is_smooth] == pytest.approx(slopes[is_smooth])


def test_a_spec_of_another_shape_is_named():
    (cell,) = gradharness.check(lambda x: 2 * torch.relu(x), original, like=VECTOR, **QUICK).cells
    assert cell.level == "failing"
    assert "shape" in cell.findings[0].message


def direction(v):
    return v / torch.sqrt((v * v).sum())


def test_a_precondition_keeps_the_hunt_from_a_point():
    like = (np.array([0.6, 0.8]),)
    assert faults(direction, like=like)
    assert not faults(direction, like=like, where="any(v != 0)")
    assert not faults(direction, like=like, spaces={"v": "unit"})


def test_arrays_in_containers_vary_and_the_rest_is_held():
    def loss(weights, label, power):
        return (weights["a"][label] - weights["b"]).abs() ** power

    like = ({"a": torch.tensor([1.0, 2.0]), "b": torch.tensor(0.5)}, torch.tensor(1), 0.5)
    inputs = faults(loss, like=like)[0].inputs
    assert list(inputs) == ["weights_a", "weights_b"]
    assert float(inputs["weights_a"][1]) == float(inputs["weights_b"])


def test_a_module_keeps_its_state():
    norm = torch.nn.BatchNorm1d(1)
    gradharness.check(norm, like=(torch.tensor([[1.0], [3.0]]),), **QUICK)
    assert (norm.running_mean, norm.running_var, norm.num_batches_tracked) == (0, 1, 0)
    assert norm.weight.grad is None


def test_a_dtype_that_the_function_does_not_keep_is_held_to_its_own_rounding():
    results = gradharness.check(lambda x: torch.sin(x.float()), like=(0.5,), mode="value")
    assert [(x.truth, x.level) for x in results.cells] == [
        ("exact", "strict"),
        ("float64", "strict"),
    ]


@pytest.mark.parametrize(
    "function", [lambda x: (x[:0], torch.sqrt(x)), lambda x: (x[:0], jnp.sqrt(x))]
)
def test_an_empty_part_of_a_result_is_left_out(function):
    assert {f.outcome for f in faults(function, like=([0.3, 0.1],))} == {"hazard"}


def hue_and_chroma(v):
    largest, index = v.max(0)
    return torch.stack([torch.stack([v[1], 2 + v[0], 4 - v[0]])[index], largest - v.min()])


def test_one_result_may_have_a_kink_where_another_jumps():
    assert not faults(hue_and_chroma)


def test_a_kink_at_a_tie_that_no_precision_decides():
    """A third has no binary form, so where x - mean(x) is 0 no number of bits shows it."""
    assert not faults(optax.projections.projection_simplex)


def test_a_masked_softmax_is_owed_its_limit():
    def first(v):
        return torch.softmax(v, 0)[0]

    assert not faults(first, where="any(v > -inf)")
    assert not faults(first)  # a row that is all masked has no value, so it is owed none


def test_a_lone_masked_logit_is_owed_no_slope():
    found = faults(lambda v: torch.exp(v).sum().log(), like=([-np.inf],))
    assert [f.outcome for f in found if f.inputs["v"] == ["-inf"]] == ["hazard"]


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize(
    ("function", "outcomes"),
    [(torch.exp, set()), (torch.log, set()), (torch.sqrt, {"hazard"}), (torch.acos, {"hazard"})],
)
def test_a_vector_gets_the_outcomes_of_its_entries(function, outcomes, mode):
    for like in (0.3, [0.3, 0.1, 0.8]):
        assert {f.outcome for f in faults(function, like=(like,), mode=mode)} == outcomes


def test_a_nan_from_an_entry_that_was_dropped_is_a_fault():
    worst = faults(lambda x: torch.sqrt(x)[1:].square(), like=([0.3, 0.1],), where="x[1] > 0")[0]
    assert worst.outcome == "nonfinite"
    assert float(worst.inputs["x"][0]) <= 0


def test_a_cosine_that_rounds_past_one_is_blamed_on_acos():
    def angle(p, q):
        return 2 * torch.acos((p * q).sum().abs())

    like, spaces = ([1.0, 0, 0, 0], [0.6, 0.8, 0, 0]), {"p": "unit", "q": "unit"}
    found = faults(angle, like=like, spaces=spaces, mode="value", examples=24)
    assert {f.culprit.op for f in found if f.got == "nan"} == {"acos"}


SQUARE = np.array([[2.0, 0.3], [0.3, 1.0]])


@pytest.mark.parametrize(
    ("function", "like"),
    [
        (torch.median, (np.sin(np.arange(12.0)),)),
        (lambda v: torch.quantile(v, 0.5), (np.sin(np.arange(12.0)),)),
        (lambda v: torch.sort(v).values[2:-2].mean(), (np.sin(np.arange(10.0)),)),
        (torch.linalg.svdvals, (np.sin(np.arange(6.0) ** 2).reshape(3, 2),)),
    ],
)
def test_any_order_of_tied_numbers_is_admissible(function, like):
    assert not [f for f in faults(function, like=like) if f.region == "edge:kink"]


def test_a_median_that_loses_its_gradient_at_a_tie_is_wrong():
    def median(v):
        return torch.where((v == v[0]).all(), v[0].detach(), v.median())

    found = faults(median, torch.median, like=(np.sin(np.arange(5.0)),))
    assert {f.outcome for f in found} == {"wrong"}


@pytest.mark.parametrize(
    ("function", "like"),
    [
        (torch.linalg.cholesky, (SQUARE,)),
        (torch.linalg.solve, (SQUARE, np.array([0.4, -1.0]))),
        (lambda a: torch.linalg.lu_factor(a)[0], (SQUARE,)),
        (torch.nn.functional.binary_cross_entropy, ([0.3, 0.6], [0.2, 0.9])),
        (torch.remainder, (5.5, 2.0)),
        (torch.rsqrt, ([0.3, 0.6],)),
    ],
)
def test_an_op_is_not_faulted_where_its_domain_ends(function, like):
    assert not faults(function, like=like, mode="value", examples=24)


def test_zero_to_the_zero_is_owed_no_particular_slope():
    assert "wrong" not in {f.outcome for f in faults(torch.pow, like=(1.5, [0.3, 2.0]))}


def factors_in_jax(a):
    return jax.scipy.linalg.lu_factor(a)[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda a: torch.linalg.lu(a)[2],
        lambda a: torch.linalg.lu_factor_ex(a)[0],
        factors_in_jax,
    ],
)
def test_a_nan_gradient_of_lu_is_a_fault_where_only_the_last_pivot_is_zero(function):
    """Nothing is divided by that pivot, so the factors are smooth there."""
    found = faults(function, like=(SQUARE,), examples=24)
    witnesses = [np.array(f.inputs["a"], float) for f in found if f.outcome == "nonfinite"]
    assert any(a[:, 0].any() and a[0, 0] * a[1, 1] == a[0, 1] * a[1, 0] for a in witnesses)


@pytest.mark.parametrize(
    "root", [lambda x: torch.sqrt(1 + x * x), lambda x: torch.rsqrt(2 + x * x)]
)
def test_a_root_that_does_not_vanish_leaves_the_sign_of_a_pole_fixed(root):
    def rising(x):
        return root(x) / (x * x)

    def falling_at_zero(x):
        return torch.where(x == 0, -torch.inf, rising(x))

    found = faults(falling_at_zero, rising, like=(0.5,), mode="value")
    assert {f.region for f in found} == {"edge:pole"}
    assert not faults(rising, like=(0.5,), mode="value", sizes="ordinary")


def nuclear_norm(a):
    return torch.linalg.svdvals(a).sum()


@pytest.mark.parametrize(
    ("function", "entry", "ulps"),
    [
        (torch.linalg.cond, 0.93397355, [[2, 1, 1], [2, 2, 0], [2, 0, 0]]),
        (nuclear_norm, 3.0389924, [[2, 1, 2], [0, 0, 0], [1, 1, 1]]),
    ],
)
def test_no_answer_is_faulted_within_rounding_of_a_matrix_of_rank_one(function, entry, ulps):
    """Its two least singular values are then made of rounding alone."""
    matrix = np.float32(entry) + np.spacing(np.float32(entry)) * np.float32(ulps)
    results = gradharness.check(function, like=(matrix,), backend="torch", truth="exact", **QUICK)
    (cell,) = results.cells
    assert cell.counts["unspecified"]
    for finding in (f for f in cell.findings if f.outcome in ("wrong", "nonfinite")):
        (witness,) = finding.inputs.values()
        first, second, _ = np.linalg.svd(np.array(witness, float), compute_uv=False)
        assert not 1e-12 * first < second < 1e-6 * first
