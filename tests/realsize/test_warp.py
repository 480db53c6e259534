"""What a check of Warp's launches accepts."""

import numpy as np
import pytest

import gradharness
from tests.realsize.checking import faults, printed_by

wp = pytest.importorskip("warp")

from benchmarks.pairs import of_warp  # noqa: E402


def test_a_bare_kernel_gets_a_wrapper_that_works():
    x = of_warp.randn(50)
    with pytest.raises(gradharness.UsageError, match="does not say how it is launched") as refusal:
        gradharness.check(of_warp.sine, like=(x,))
    scope = {"wp": wp, "sine": of_warp.sine}
    exec("if True:\n" + str(refusal.value).partition("\n")[2], scope)
    assert not faults(scope["run"], like=(x,))


def test_arrays_from_outside_are_judged_and_left_as_they_were():
    weight, loss = of_warp.randn(50), wp.zeros(1, dtype=float, requires_grad=True)
    before = weight.numpy().copy()

    def run(x):
        wp.launch(of_warp.cubes_by_a_rule, 50, [weight], [cubes := of_warp.fresh(weight)])
        wp.launch(of_warp.add_squares, 50, [cubes], [loss])
        wp.launch(of_warp.add_squares, 50, [x], [loss])
        return loss

    (finding,) = faults(run, like=(of_warp.randn(50, seed=1),))
    assert finding.recipe["array"] == "weight"
    assert (weight.numpy() == before).all() and not weight.grad.numpy().any()
    assert not loss.numpy().any()


def test_a_launch_of_a_constant_size_is_never_given_another():
    sizes = set()

    def run(x):
        wp.launch(of_warp.sine, 50, [x], [y := of_warp.fresh(x)])
        sizes.add(len(x))
        return y

    assert not faults(run, like=(of_warp.randn(50),))
    assert sizes == {50}


@wp.func
def scaled_length(scale: float, v: wp.vec3):
    return scale * wp.length_sq(v)


@wp.func
def singular_values(a: wp.mat22):
    u, s, v = wp.mat22(), wp.vec2(), wp.mat22()
    wp.svd2(a, u, s, v)
    return s


def test_a_number_before_a_vector_is_varied_too():
    results = gradharness.assert_conforms(
        scaled_length, like=(0.7, wp.vec3(1.0, 2.0, 3.0)), examples=0
    )
    assert results.ops["scaled_length"].args == ["scale", "v"]


def test_a_function_that_cannot_be_traced_is_differenced():
    like = (np.array([[2.0, 0.3], [-0.4, 1.0]]),)
    results = gradharness.assert_conforms(singular_values, like=like, fixed=["values"])
    assert (results.cells[1].truth, results.cells[1].level) == ("differences", "strict")


def test_a_struct_goes_into_its_reproducer(tmp_path, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    particles = of_warp.scratch_without_a_gradient(True).like[0]
    finding = faults(of_warp.twisted_moments, like=(particles, False))[0]
    assert float(printed_by(finding.reproducer, tmp_path).split()[-1]) == float(finding.got) == 0
