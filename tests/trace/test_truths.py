"""A trace means what the op means, and is refused where the real numbers show that it does not."""

import inspect
import itertools
import math
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from jax import lax

import gradharness
from gradharness.exact.arithmetic.exact import try_condition
from gradharness.lowering.elementwise import FORMULAS
from tests.trace.tracing import exactly, traced


def at(function, backend, point, order=0, example=None):
    point = np.array(point, float)
    program = traced(function, backend, point if example is None else np.array(example, float))
    return exactly(program, order, point)


def test_the_padding_row_of_an_embedding_has_no_gradient():
    rows = torch.tensor([0, 1, 1, 2])

    def total(**options):
        return lambda weight: F.embedding(rows, weight, **options).sum()

    weight = [[0.5], [1.5], [2.5]]
    assert at(total(padding_idx=0), "torch", weight) == [6]
    assert at(total(padding_idx=0), "torch", weight, 1) == [0, 2, 1]
    assert at(total(padding_idx=-1), "torch", weight, 1) == [1, 2, 0]
    assert at(total(scale_grad_by_freq=True), "torch", weight, 1) == [1, 1, 1]


@pytest.mark.parametrize(("k", "largest"), [(3, True), (2, False)])
def test_an_unsorted_topk_has_torchs_order_at_every_ordering(k, largest):
    def top(x):
        values, indices = x.topk(k, largest=largest, sorted=False)
        return values + 10 * indices

    program = traced(top, "torch", np.array([0.0, 0, 0, 1]))
    for point in map(np.array, itertools.product([0.0, 1, 2, 3], repeat=4)):
        assert exactly(program, 0, point) == top(torch.tensor(point)).tolist()


def test_an_unsorted_topk_of_any_length_can_be_summed():
    line = [3, 1, 4, 1, 5, 9, 2, 6]
    assert at(lambda x: x.topk(3, sorted=False).values.sum(), "torch", line) == [20]
    with pytest.raises(gradharness.UsageError, match="unsorted topk"):
        at(lambda x: x.topk(3, sorted=False).values, "torch", line)


@pytest.mark.parametrize(
    ("function", "backend", "values"),
    [
        (lambda x: x * ((x > 0).to(torch.uint8) - 1), "torch", {-2: -510, 2: 0}),
        (lambda x: x * ((x > 0).to(torch.int8) * 100 * 2), "torch", {2: -112, -2: 0}),
        (lambda x: x * ((x > 0).int() * 2**30 * 2), "torch", {1: -(2**31), -1: 0}),
        (lambda x: x * x.long().to(torch.uint8), "torch", {1.5: 1.5, -1.5: -382.5, 257: 257}),
        (lambda x: x + (x.int() * 2**30), "torch", {2.5: 2.5 - 2**31, 4.5: 4.5}),
        (lambda x: x * (x.long() // 2), "torch", {7.5: 22.5, -7.5: 30}),
        (lambda x: x * (x.long() % 3), "torch", {7.5: 7.5, -7.5: -15}),
        (lambda x: x * ((x > 0).astype(jnp.uint32) - 1), "jax", {-1: 1 - 2**32, 2: 0}),
        (lambda x: x * -(x > 0).astype(jnp.uint16), "jax", {1: 65535, -1: 0}),
        (lambda x: x * x.astype(jnp.uint8), "jax", {1.5: 1.5, -1.5: 0, 300: 76500}),
        (lambda x: x * lax.div(x.astype(int), 2), "jax", {7.5: 22.5, -7.5: 22.5}),
        (lambda x: x * (x.astype(int) % 3), "jax", {7.5: 7.5, -7.5: -15}),
    ],
)
def test_integers_wrap_saturate_and_divide_as_the_framework_has_them(function, backend, values):
    program = traced(function, backend, np.array(float(next(iter(values)))))
    assert {x: exactly(program, 0, np.array(float(x)))[0] for x in values} == values


@pytest.mark.parametrize(("xp", "backend"), [(torch, "torch"), (jnp, "jax")])
def test_a_negative_base_has_a_whole_power(xp, backend):
    program = traced(lambda v: xp.nan_to_num(v[0] ** v[1]), backend, np.array([-1.3, 6]))
    assert exactly(program, 0, np.array([-1.3, 6])) == pytest.approx([1.3**6])
    assert exactly(program, 0, np.array([-1.3, 6.5])) == [0]


def test_apply_at_an_index_is_applied_once_for_each_mention():
    twice = at(lambda x: x.at[jnp.array([0, 0])].apply(jnp.sin), "jax", [0.7, 0.2])
    assert twice == pytest.approx([math.sin(math.sin(0.7)), 0.2])


@pytest.mark.parametrize(
    ("mode", "start", "read", "added"),
    [
        ("fill", 1, [2, 3], [1, 12, 13]),
        ("fill", 2, [9, 9], [1, 2, 3]),
        ("fill", -1, [9, 9], [1, 2, 3]),
        ("clip", 2, [2, 3], [1, 12, 13]),
        ("clip", -1, [1, 2], [11, 12, 3]),
    ],
)
def test_a_window_partly_outside_is_moved_or_dropped_whole(mode, start, read, added):
    def both(x):
        index = jnp.array([start])
        numbers = lax.GatherDimensionNumbers((0,), (), (0,))
        window = lax.gather(x, index, numbers, (2,), mode=mode, fill_value=9)
        numbers = lax.ScatterDimensionNumbers((0,), (), (0,))
        return window, lax.scatter_add(x, index, jnp.full(2, 10.0), numbers, mode=mode)

    assert at(both, "jax", [1, 2, 3]) == read + added


MATRIX = np.array([[2.0, 1], [1, 3]])


def test_a_solver_that_stops_early_gives_what_it_computes():
    # One step of conjugate gradients from 0 is b (b·b) / (b·Ab).
    def one_step(b):
        return jax.scipy.sparse.linalg.cg(lambda v: MATRIX @ v, b, maxiter=1)[0]

    assert at(one_step, "jax", [1, 2]) == pytest.approx([5 / 18, 10 / 18])


def test_a_solver_that_converges_gives_the_solution():
    def solution(b):
        return jax.scipy.sparse.linalg.cg(lambda v: MATRIX @ v, b)[0]

    assert at(solution, "jax", [1, 2], 1) == pytest.approx([0.6, -0.2, -0.2, 0.4])


def test_a_solver_for_positive_matrices_reads_one_triangle():
    def solution(a):
        return jax.scipy.linalg.solve(a, jnp.array([1.0, 2]), assume_a="pos")

    assert at(solution, "jax", [[2, 1], [7, 3]], example=MATRIX) == pytest.approx([0.2, 0.6])
    # By the first entry, the solution moves by -x₀ times the inverse's first column.
    assert at(solution, "jax", MATRIX, 1)[::4] == pytest.approx([-0.12, 0.04])


@pytest.mark.parametrize(
    ("name", "args", "value"),
    [
        ("ndtr", (1,), (1 + math.erf(0.5**0.5)) / 2),
        ("erfcx", (1,), math.e * math.erfc(1)),
        ("gamma", (-0.5,), -2 * math.pi**0.5),
        ("betaln", (2, 3), -math.log(12)),
    ],
)
def test_a_special_function_of_jax_is_traced_however_it_is_computed(name, args, value):
    function = getattr(jax.scipy.special, name)
    assert at(lambda x: function(*x), "jax", args) == pytest.approx([value])


SCRIPT = """
def inner(x: Tensor):
    return (x * x + 1).log()

def curve(x: Tensor, scale: float = 2.0):
    return inner(x) * scale * x
"""


@pytest.mark.parametrize("calls_before", [0, 4])
def test_torchscript_is_judged_the_same_on_every_call(calls_before):
    with warnings.catch_warnings(action="ignore"):
        unit = torch.jit.CompilationUnit(SCRIPT)
    for _ in range(calls_before):
        for function in (unit.inner, unit.curve):
            function(torch.ones((), dtype=torch.float64, requires_grad=True))
    for _ in range(3):
        assert at(lambda x: unit.curve(x), "torch", 1, 1) == pytest.approx([2 * math.log(2) + 2])


def torch_sine(x):
    return torch.sin(x) + x  # here


def jax_sine(x):
    return jnp.sin(x) + x  # here


@pytest.mark.parametrize(("function", "backend"), [(torch_sine, "torch"), (jax_sine, "jax")])
def test_a_rule_that_disagrees_with_the_op_is_refused(function, backend, monkeypatch):
    monkeypatch.setitem(FORMULAS, "sin", FORMULAS["tan"])
    line = inspect.getsourcelines(function)[1] + 1
    message = rf"test_truths.py:{line}: cannot trace the op sin: .* 0.4794255, .* 0.5463025"
    with pytest.raises(gradharness.UsageError, match=message):
        traced(function, backend, np.array(0.5))


NEARLY_SINGULAR = [[1, 1], [1, 1 + 2**-22]]


@pytest.mark.parametrize(("xp", "backend"), [(torch, "torch"), (jnp, "jax")])
@pytest.mark.parametrize(
    ("function", "example", "value"),
    [
        (lambda xp, x: (x + 1e8) - 1e8, 1.0, [1]),
        (lambda xp, x: xp.log(xp.exp(x)), 100.0, [100]),
        (lambda xp, x: xp.exp(x) / xp.exp(x + 1), -200.0, [1 / math.e]),
        (lambda xp, x: xp.linalg.norm(x), [3 * 2.0**-100, 2.0**-98], [5 * 2.0**-100]),
        (lambda xp, x: xp.where(x + 2**-30 > x, x, -x), 1.0, [1]),
        (lambda xp, x: xp.where(x + 2**-30 == x, -x, x), 1.0, [1]),
        (lambda xp, x: xp.floor(x - 2**-30) * x, 1.0, [0]),
        (lambda xp, x: xp.sin(x * x), 4097.0, [math.sin(4097**2)]),
        (lambda xp, a: xp.linalg.inv(a / 3)[0, 1], NEARLY_SINGULAR, [-3 * 2**22]),
    ],
)
def test_what_rounding_or_range_explains_is_not_refused(xp, backend, function, example, value):
    program = traced(lambda x: function(xp, x), backend, np.array(example), "float32")
    assert exactly(program, 0, np.array(example)) == pytest.approx(value, rel=1e-6, abs=0)


def inside(function, backend, example, point):
    return try_condition(traced(function, backend, np.array(example)).domain, point)


@pytest.mark.parametrize(("xp", "backend"), [(torch, "torch"), (jnp, "jax")])
class TestRaising:
    @pytest.mark.parametrize(
        ("error", "is_inside"),
        [(ValueError, False), (AssertionError, False), (AttributeError, True), (KeyError, True)],
    )
    def test_only_validation_ends_the_domain(self, xp, backend, error, is_inside):
        def root(x):
            if x < 0:
                raise error(f"{x:.3f} is negative")
            return xp.sqrt(x)

        assert inside(root, backend, 1.0, [-1]) is is_inside

    @pytest.mark.parametrize(
        "is_sound",
        [
            lambda xp, y: xp.isfinite(y).all(),
            lambda xp, y: not (xp.isnan(y).any() or xp.isinf(y).any()),
            lambda xp, y: (y != y).sum() == 0,
        ],
    )
    def test_an_assertion_of_a_finite_result_changes_nothing(self, xp, backend, is_sound):
        def shares(x):
            y = x / x.sum()
            assert is_sound(xp, y)
            return y

        example = np.array([0.5, 1.5])
        asserted, plain = (traced(f, backend, example) for f in (shares, lambda x: x / x.sum()))
        assert asserted.domain is plain.domain
        assert asserted.formulas.nodes(0) == plain.formulas.nodes(0)

    def test_the_nan_behind_an_assertion_is_judged(self, xp, backend):
        def shares(x):
            y = x / x.sum()
            assert xp.isfinite(y).all()
            return y

        options = {"dtype": "float32", "mode": "value", "examples": 0, "backend": backend}
        (cell,) = gradharness.check(shares, like=([0.5, 1.5],), **options).cells
        assert [(f.outcome, f.inputs) for f in cell.findings] == [("hazard", {"x": ["0.0", "0.0"]})]

    def test_the_rest_of_such_an_assertion_still_validates(self, xp, backend):
        def logarithm(x):
            assert xp.isfinite(xp.log(x)) & (x < 5)
            return xp.log(x)

        assert [inside(logarithm, backend, 1.0, [x]) for x in (0, 6)] == [True, False]

    def test_a_misspelt_method_in_one_branch_is_an_error(self, xp, backend):
        def root(x):
            return xp.sqrt(x) if x >= 0 else x.sqaure()

        options = {"dtype": "float32", "mode": "value", "examples": 0, "backend": backend}
        (cell,) = gradharness.check(root, like=(0.5,), **options).cells
        assert cell.level == "failing"
        assert any(f.outcome == "error" and "sqaure" in f.message for f in cell.findings)
