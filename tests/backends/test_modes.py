import math
from dataclasses import replace

import numpy as np
import pytest

from gradharness.backends.base import NotRun
from gradharness.floats import FORMATS

LN2 = math.log(2)
MIXED = 4 + 12 * LN2
POW_AT_2_3 = {
    "value": [[8]],
    "reverse": [[[12, 8 * LN2]]],
    "forward": [[[12, 8 * LN2]]],
    "masked": [[[0, 0]]],
    "second": [[[[12, MIXED], [MIXED, 8 * LN2**2]]]],
}
UNIT = np.array([2, 3, 6]) / 7
NORM_AT_2_3_6 = {
    "value": [[7]],
    "reverse": [[UNIT]],
    "forward": [[UNIT]],
    "masked": [[[0, 0, 0]]],
    "second": [[(np.eye(3) - np.outer(UNIT, UNIT)) / 7]],
}


@pytest.fixture(params=["cpu", "cuda"])
def device(request, bench):
    if request.param not in bench.backend.devices():
        pytest.skip("no CUDA device")
    return request.param


@pytest.mark.parametrize("mode", POW_AT_2_3)
def test_two_arguments(bench, device, mode):
    args = {"x": [2], "y": [3]}
    bench.expect(POW_AT_2_3[mode], "pow", mode, args, "float64", rtol=1e-14, device=device)


@pytest.mark.parametrize("mode", NORM_AT_2_3_6)
def test_a_vector_argument(bench, device, mode):
    bench.expect(NORM_AT_2_3_6[mode], "norm", mode, {"v": [[2, 3, 6]]}, device=device)


@pytest.mark.parametrize("dtype", FORMATS)
def test_numbers_travel_bit_for_bit(bench, device, dtype):
    form = FORMATS[dtype]
    sizes = [0.0, form.smallest, 3 * form.smallest, 1 + form.eps, form.largest, math.inf]
    points = np.array(sizes + [-size for size in sizes])
    args = {"x": np.abs(points), "y": points}
    for answer in bench.run("copysign", "value", args, dtype, device=device).values():
        assert answer.tobytes() == points.tobytes()


def test_a_long_batch_keeps_its_order(bench):
    x = np.linspace(1, 2, 4099)
    expected = np.stack([3 * x**2, x**3 * np.log(x)], axis=-1)[:, None]
    bench.expect(expected, "pow", "reverse", {"x": x, "y": 0 * x + 3}, "float64", rtol=1e-13)


def test_forward_mode_holds_the_other_argument_constant(bench):
    # By the exponent the slope is NaN here, and a zero tangent would carry it over.
    for answer in bench.run("pow", "forward", {"x": [-2], "y": [2]}, "float64").values():
        assert answer[0, 0, 0] == -4


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_zero_tangents_belong_to_masked(bench_for, name):
    ways = bench_for(name).run("pow", "masked", {"x": [-2], "y": [2]}, "float64")
    answer = next(answer for way, answer in ways.items() if "zero-tangents" in way)
    assert answer.shape == (1, 1, 2)
    assert np.isnan(answer).all()


def test_parameters_reach_the_function(bench):
    for lo, hi, expected in ((0.0, 1.0, 0.5), (0.75, 1.0, 0.75), (0.0, 0.25, 0.25)):
        bench.expect([[expected]], "clip", "value", {"x": [0.5]}, params={"lo": lo, "hi": hi})


def test_ways_can_be_restricted(bench):
    point = "pow", "masked", {"x": [2], "y": [3]}, "float64"
    *_, last = bench.run(*point)
    assert list(bench.run(*point, ways=(last,))) == [last]


def test_only_jax_flushes_on_the_cpu(bench):
    assert bench.backend.flushes("float32", "cpu", False) is (bench.name == "jax")
    assert not bench.backend.flushes("float16", "cpu", False)


@pytest.mark.parametrize(
    ("name", "op", "mode", "dtype", "reason"),
    [
        ("torch", "erfcx", "value", "float16", "not implemented for 'Half'"),
        ("torch", "hardsigmoid", "second", "float32", "hardsigmoid_backward"),
        ("jax", "ndtri", "value", "bfloat16", "not supported"),
        ("warp", "erfc", "forward", "float32", "jets do not apply"),
    ],
)
def test_a_missing_rule_is_not_run(bench_for, name, op, mode, dtype, reason):
    with pytest.raises(NotRun, match=reason):
        bench_for(name).run(op, mode, {"x": [0.5]}, dtype)


def test_warp_kernels_built_together_stay_apart_and_survive_a_bad_one(bench_for):
    bench = bench_for("warp")
    clip = {"params": {"lo": 0.0, "hi": 9.0}}
    slopes = [
        ("sqrt", {}, 0.25),
        ("log2", {}, 0.25 / LN2),
        ("clip", clip, 1),
        (bench.implementation("log_cosh", "idiom.composed"), {}, math.tanh(4)),
    ]
    point = "forward", {"x": [4]}
    calls = [bench.call(op, *point, **more) for op, more, _ in slopes]
    bench.backend.prepare([*calls, bench.call("erfinv", *point)])
    for op, more, slope in slopes:
        bench.expect([[[slope]]], op, *point, **more)
    assert len({bench.backend._kernels.get(call, "forward").module for call in calls}) == 1
    with pytest.raises(NotRun):
        bench.run("erfinv", *point)


def test_torch_is_run_in_both_layouts(bench_for):
    bench = bench_for("torch")
    seen = set()

    def double(x):
        seen.add((len(x), x.is_contiguous()))
        return 2 * x

    assert list(bench.run(bench.adopt(double), "reverse", {"x": [1] * 65})) == [
        "contiguous",
        "strided",
    ]
    assert {(128, True), (128, False)} <= seen


def test_torch_runs_vectors_both_apart_from_zeros_and_beside_them(bench_for):
    bench = bench_for("torch")

    def doubled_beside_a_zero(v):
        return v.sum(-1) * (2 if (v == 0).any() else 1)

    planted = replace(bench.implementation("prod"), function=doubled_beside_a_zero)
    ways = bench.run(planted, "reverse", {"v": [[1, 2], [0, 3], [4, 5]]})
    assert {way: answer[:, 0, 0].tolist() for way, answer in ways.items()} == {
        "contiguous": [1, 2, 1],
        "strided": [1, 2, 1],
        "beside-zeros": [2, 2, 2],
    }


def test_torch_differentiates_under_the_callers_inference_mode(bench_for):
    bench = bench_for("torch")
    import torch

    with torch.inference_mode():
        bench.expect([[[0.25]]], "sqrt", "reverse", {"x": [4]})


def test_jax_leaves_x64_as_it_was(bench_for):
    bench = bench_for("jax")
    import jax

    before = jax.config.jax_enable_x64
    bench.expect([[8]], "pow", "value", {"x": [2], "y": [3]}, "float64")
    assert jax.config.jax_enable_x64 == before
