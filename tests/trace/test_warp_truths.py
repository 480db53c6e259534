"""The Warp tracer gives keywords, integers, references and overloads the meaning that Warp does.

Each trace is also held against a real launch, so a wrong value at the example would be refused.
"""

import math

import numpy as np
import pytest
import warp as wp

import gradharness
from gradharness.frameworks.warp.lowering.builtins import BUILTINS
from tests.trace.tracing import exactly, traced


def values(function, *points):
    program = traced(function, "warp", np.array(points[0]), "float32")
    return [exactly(program, 0, np.array(point)) for point in points]


@wp.func
def difference(a: float, b: float):
    return a - b


@wp.func
def with_keywords(x: float):
    q = wp.quat(w=4.0, z=3.0, x=x, y=2.0)
    clamped = wp.clamp(x, high=1.0, low=0.0)
    return wp.vec4(clamped, wp.pow(y=2.0, x=x), q[0] + 10.0 * q[3], difference(b=x, a=1.0))


def test_keywords_go_by_name():
    assert values(with_keywords, 0.75, 3.0) == [[0.75, 0.5625, 40.75, 0.25], [1, 9, 43, -2]]


@wp.func
def with_integers(x: float):
    i = int(x)
    halves = wp.vec2i(i, 5) / 2
    wrapped = wp.uint8(i) - wp.uint8(8)
    return wp.vec4(float(i / 2), float(i % 4), float(halves[0] + halves.y), float(wrapped)) * x


def test_integers_divide_towards_zero_and_wrap():
    assert values(with_integers, -7.5, 7.5) == [
        [-7.5 * k for k in (-3, -3, -1, 241)],
        [7.5 * k for k in (3, 3, 5, 255)],
    ]


@wp.func
def floored(x: float):
    return float(int(x) // 2) * x


def test_floor_division_is_that_of_the_installed_release():
    (below,), (above,) = values(floored, -7.5, 7.5)
    assert above == 22.5
    assert below in (30, 22.5)  # the launch has told which


@wp.func
def scale(x: float):
    return x * 2.0


@wp.func
def scale(x: int):  # noqa: F811
    return x * 3


@wp.func
def scale(x: wp.float64):  # noqa: F811
    return x * wp.float64(5.0)


@wp.func
def size(v: wp.vec4):
    return v[0]


@wp.func
def size(v: wp.quat):  # noqa: F811
    return v[3]


@wp.func
def with_overloads(x: float):
    sizes = size(wp.vec4(x, 0.0, 0.0, 1.0)) + 10.0 * size(wp.quat(x, 0.0, 0.0, 1.0))
    return wp.vec4(
        scale(x),
        float(scale(int(x))),
        float(scale(wp.float64(x) + wp.float64(1.0)) > wp.float64(10.0)),
        sizes,
    )


def test_an_overload_is_chosen_by_type():
    assert values(with_overloads, 1.5) == [[3, 3, 1, 11.5]]


@pytest.mark.skipif(not hasattr(wp, "ref"), reason="this Warp has no references")
def test_a_helper_writes_through_a_reference():
    @wp.func
    def double(x: wp.ref[float]):
        x = x * 2.0

    @wp.func
    def doubled(x: float):
        y = x
        v = wp.vec2(x, 1.0)
        double(y)
        double(x=v[1])
        return v * y

    assert values(doubled, 0.75) == [[1.125, 3]]


@wp.func
def sine(x: float):
    return wp.sin(x)


def test_a_result_that_disagrees_with_a_launch_is_refused(monkeypatch):
    assert values(sine, 0.5) == [[pytest.approx(math.sin(0.5))]]
    monkeypatch.setitem(BUILTINS, "sin", BUILTINS["tan"])
    with pytest.raises(gradharness.UsageError, match=r"truths.py:\d+: .* sine: .* 0.4794255"):
        values(sine, 0.5)
