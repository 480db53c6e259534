"""Linear algebra, complex numbers and incomplete functions, against numpy, mpmath and calculus."""

import contextlib
import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import torch
from mpmath.libmp import NoConvergence

import gradharness
from gradharness.backends.base import Implementation
from gradharness.errors import UsageError
from gradharness.exact.expr.incomplete import Tail, evaluate
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.load import parse_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.frameworks.torch.backend import TorchBackend
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.safe import jax as safe_jax
from gradharness.safe import torch as safe
from gradharness.verify.selfcheck import check_spec
from gradharness.vocabulary import Outcome

QUICK = {"dtype": "float32", "mode": "reverse", "examples": 0}
MATRIX = np.array([[2.0, -1.0, 0.5], [0.25, 3.0, 1.0], [1.5, 0.0, -2.0]])
DEFINITE = MATRIX @ MATRIX.T
U, S, VT = np.linalg.svd(MATRIX)


@pytest.mark.parametrize(
    ("op", "a", "right"),
    [
        ("det", MATRIX, np.linalg.det(MATRIX)),
        ("inv", MATRIX, np.linalg.inv(MATRIX)),
        ("cholesky", DEFINITE, np.linalg.cholesky(DEFINITE)),
        ("eigvalsh", DEFINITE, S[::-1] ** 2),
        ("svdvals", MATRIX, S),
        ("polar", MATRIX, U @ VT),
        ("sqrtm", DEFINITE, U * S @ U.T),
        ("nuclear_norm", MATRIX, S.sum()),
        ("spectral_norm", MATRIX, S[0]),
    ],
)
def test_a_safe_op_has_lapacks_value_and_the_differences_of_it(op, a, right):
    x = torch.tensor(a, requires_grad=True)
    np.testing.assert_allclose(getattr(safe, op)(x).detach(), right, rtol=1e-12, atol=1e-14)
    assert torch.autograd.gradcheck(getattr(safe, op), x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(getattr(safe, op), x, fast_mode=True)


@pytest.mark.parametrize(("op", "right"), [("polar", [0.5, -0.5]), ("sqrtm", [0.25, 0.25])])
def test_a_safe_factor_is_right_at_the_identity(op, right):
    # polar(I + E) = I + (E - Eᵀ) / 2 + ..., and sqrtm(I + E) = I + (E + Eᵀ) / 4 + ...
    expected = np.zeros((3, 3))
    expected[0, 1], expected[1, 0] = right
    identity = torch.eye(3, requires_grad=True)
    getattr(safe, op)(identity)[0, 1].backward()
    np.testing.assert_allclose(identity.grad, expected, atol=1e-6)
    # The formula is the same, and XLA takes many seconds to compile it for three rows.
    gradient = jax.grad(lambda a: getattr(safe_jax, op)(a)[0, 1])(jnp.eye(2))
    np.testing.assert_allclose(gradient, expected[:2, :2], atol=1e-6)


def test_a_matrix_that_must_be_square_is_refused_if_it_is_not():
    with pytest.raises(ValueError, match="takes square matrices"):
        safe.det(torch.ones(5, 6))


def test_another_choice_of_signs_and_order_changes_no_verdict():
    def shuffled(a):
        u, s, vh = torch.linalg.svd(a)
        return -u.flip(-1), s.flip(-1), -vh.flip(-2)

    options = QUICK | {"mode": "value", "sizes": "ordinary"}
    gradharness.assert_conforms(shuffled, "svd", **options)
    with pytest.raises(AssertionError):
        gradharness.assert_conforms(lambda a: (-shuffled(a)[0], *shuffled(a)[1:]), "svd", **options)


def test_ill_conditioning_is_no_fault():
    nearly_singular = [1, 1, 1, 1 + 2**-23]
    assert verdict_of("inv", nearly_singular, [math.inf] * 4) == "unspecified"
    assert verdict_of("inv", [1, 1, 1, 1.001], [math.inf] * 4) == "nonfinite"


@pytest.mark.parametrize("ulps", [[1, -1, 1, 1, -1, 0, -1, 0, 1], [2, 2, 0, 2, 0, 2, 0, 2, 2]])
def test_close_eigenvalues_excuse_no_error_of_a_smooth_function(ulps):
    """For the 3 × 3 matrix of ones, exp(cJ) = I + J (exp(3c) - 1) / 3."""
    entry = np.float32(4.5)
    point = entry + np.spacing(entry) * np.float32(ulps)
    right = np.eye(3).ravel() + math.expm1(13.5) / 3
    assert verdict_of("matrix_exp", point, right) in ("pass", "imprecise")
    assert verdict_of("matrix_exp", point, 1.5 * right) == "wrong"


def verdict_of(op, point, got):
    fmt, rows = FORMATS["float32"], math.isqrt(len(point))
    grader = Grader(one_program(Catalogue().get(op), {}, rows), fmt, persistent=False)
    return Outcome(
        grader.judge(fmt.round([point]), "value", Answers(np.array([got]))).outcomes[0]
    ).word


@pytest.mark.parametrize("module", [safe, safe_jax])
def test_a_users_function_gets_complex_numbers_in_either_convention(module):
    def root(z):
        assert "complex64" in str(z.dtype)
        return module.complex_sqrt(z)

    backend = module.__name__.rpartition(".")[2]
    gradharness.assert_conforms(root, "complex_sqrt", backend=backend, **QUICK)
    with pytest.raises(AssertionError):
        gradharness.assert_conforms(
            lambda z: root(z).conj(), "complex_sqrt", backend=backend, **QUICK
        )


def test_complex_gradients_follow_the_framework():
    z = torch.tensor(3 + 4j, requires_grad=True)
    safe.complex_abs(z).backward()
    assert z.grad.item() == pytest.approx(0.6 + 0.8j)
    assert complex(jax.grad(safe_jax.complex_abs)(3 + 4j)) == pytest.approx(0.6 - 0.8j)


@pytest.mark.parametrize(("a", "x"), [(0.01, 0.5), (3.0, 1.0), (3.0, 40.0), (1e4, 9.9e3)])
def test_the_incomplete_gamma_function_and_its_slope_by_the_shape(a, x):
    def upper(a):
        return mpmath.gammainc(a, x, regularized=True)

    shape = torch.tensor(a, dtype=torch.float64, requires_grad=True)
    (value := safe.gammaincc(shape, x)).backward()
    with mpmath.workdps(40):
        right = [float(upper(a)), float(mpmath.diff(upper, a))]
    assert [value.item(), shape.grad.item()] == pytest.approx(right, rel=1e-8)


@pytest.mark.slow
def test_the_new_primitives_are_traced():
    options = QUICK | {"like": (torch.tensor([0.5, 2.0]),)}
    gradharness.assert_conforms(lambda x: safe.gammainc(2.5, x * x + 1), **options)
    gradharness.assert_conforms(lambda x: safe.det(torch.stack([x, x.flip(0)])), **options)
    (cell,) = gradharness.check(lambda x: torch.linalg.matrix_exp(x.atan().diag()), **options).cells
    assert cell.counts["pass"] > 0.9 * sum(cell.counts.values())


DERIVED = 'name = "f"\nargs = ["x"]\nvalue = "abs(x - 1)"\n[[edges]]\nderived = true\nwhy = "."\n'


def test_a_derived_edge_must_be_where_the_limits_find_it():
    kink = DERIVED + 'name = "kink"\nkind = "kink"\n'
    assert check_spec(parse_spec(kink + 'at = "x == 1"')) == []
    assert len(check_spec(parse_spec(kink + 'at = "x == 2"'))) == 2


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('args = ["v[3]"]\nspaces = {v = "symmetric"}', 'written like "A\\[n,n\\]"'),
        ('args = ["v[2]"]\nspaces = {v = "compex"}', "did you mean 'complex'"),
        ('args = ["v[2]", "t"]\nspaces = {v = "complex"}', "every argument is complex"),
        ('args = ["v[2]"]\nfactors = "sum"', "unknown kind"),
    ],
)
def test_a_wrong_space_is_named(lines, message):
    with pytest.raises(UsageError, match=message):
        parse_spec(f'name = "f"\nvalue = "sum(v)"\n{lines}')


def test_an_entry_of_sqrtms_gradient_that_overflows_spoils_no_other():
    a = torch.diag(torch.tensor([2.0**-140, 2.0**-142])).requires_grad_()
    (gradient,) = torch.autograd.grad(safe.sqrtm(a)[0, 0], a, torch.tensor(2.0**64))
    assert gradient.tolist() == [[np.inf, 0], [0, 0]]
    _, slope = torch.func.jvp(safe.sqrtm, (a.detach(),), (torch.eye(2),))
    assert slope.tolist() == [[2.0**69, 0], [0, 2.0**70]]


@pytest.mark.parametrize(("flushes", "word"), [(True, "flushed"), (False, "wrong")])
def test_a_matrix_that_is_flushed_to_zero_has_taken_no_side(flushes, word):
    program = one_program(Catalogue().get("nuclear_norm"), {}, 3)
    grader = Grader(program, FORMATS["float64"], persistent=False)
    answers = Answers(np.zeros((1, 1, 9)), np.zeros((1, 1)))
    (outcome,) = grader.judge(np.full((1, 9), 5e-324), "reverse", answers, flushes).outcomes
    assert Outcome(outcome).word == word


@pytest.mark.parametrize("a", [1e40, 1e100, 1e300])
def test_the_oracle_gives_a_half_or_nothing_at_the_mean_of_a_huge_shape(a):
    with contextlib.suppress(NoConvergence):
        assert float(evaluate(Tail("gamma"), [mpmath.mpf(a)] * 2)[0]) == pytest.approx(0.5)
    # Far below the mean, P(a, x) is the density over the slope of its logarithm.
    with mpmath.workprec(1200):
        a, x = mpmath.mpf(a), mpmath.mpf(a) / 2
        right = mpmath.exp((a - 1) * mpmath.log(x) - x - mpmath.loggamma(a)) / ((a - 1) / x - 1)
    assert float(evaluate(Tail("gamma"), [a, x])[0] / right) == pytest.approx(1)


@pytest.mark.slow
def test_under_xla_safe_ops_survive_flushing_and_fusion():
    huge = jnp.zeros(9).at[0].set(1e38)
    # A scale does not change a normalised vector.
    assert jax.jacfwd(safe_jax.rms_norm)(huge)[0, 0] == 0
    block = jnp.ones((3, 3)).at[0, 0].set(3e38)
    np.testing.assert_allclose(safe_jax.eigvalsh(block)[:2], [0, 2], atol=1e-6)
    p = jnp.array([[2.0, -4, 1, 3]] * 64) / 30**0.5
    q = jnp.array([[-13.0, -4, 1, 3]] * 64) / 195**0.5  # half a turn from p
    between = jax.jit(safe_jax.slerp)(p, q, jnp.full(64, 0.25))
    np.testing.assert_allclose(np.linalg.norm(between, axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("z", "w", "right"), [(-2, 3, -8), (-2, -2, 0.25), (-1e-30, -7, -math.inf)]
)
def test_a_whole_power_of_a_negative_number_is_real(z, w, right):
    value = safe.complex_pow(torch.tensor(complex(z)), torch.tensor(complex(w)))
    assert (value.real.item(), value.imag.item()) == (pytest.approx(right), 0)


@pytest.mark.parametrize(("flushes", "word"), [(True, "unspecified"), (False, "wrong")])
def test_flushing_onto_a_point_with_no_claim_is_no_fault(verdict, flushes, word):
    # The imaginary part is subnormal, so XLA sees a point on the cut. These are its derivatives.
    inf = math.inf
    got = [[inf, 0, -inf, -inf], [0, inf, inf, -inf]]
    at = [-4e-308, 2e-308, -6, 0]
    assert verdict("complex_pow", at, got, dtype="float64", flushes=flushes) == word


def test_torch_compiles_an_op_that_takes_complex_numbers():
    native = TorchBackend().adapted(Implementation("complex_abs", torch.abs), "complex").function
    compiled = torch.compile(lambda z: native(z), backend="eager")
    assert compiled(torch.tensor([[3.0, 4.0]])).tolist() == [5]


@pytest.mark.parametrize(("size", "outcome"), [(1, "convention"), (1.001, "wrong")])
def test_a_corner_of_a_cones_subgradients_is_admitted_in_float64_too(size, outcome):
    """At the zero matrix, those of the largest singular value have a nuclear norm of at most 1."""
    got = [[size, 0, 0, 0], [0, 0, 0, 1]]
    grader = Grader(one_program(Catalogue().get("svdvals"), {}, 2), FORMATS["float64"])
    judged = grader.judge(np.zeros((1, 4)), "reverse", Answers(np.array([got], float)))
    assert Outcome(judged.outcomes[0]).word == outcome
