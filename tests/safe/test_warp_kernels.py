import importlib.util
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

wp = pytest.importorskip("warp")

from gradharness.safe import warp as safe  # noqa: E402
from gradharness.safe._graph.registry import OPS, SQUARE  # noqa: E402
from gradharness.safe.warp import acos  # noqa: E402

J = wp.JetSpace(2)
J2 = wp.JetSpace2(2)


@wp.func
def generic_root(x: Any):
    return safe.sqrt(x)


@wp.kernel
def several_types(
    x: wp.array[float], h: wp.array[wp.float16], q: wp.array[wp.quatd], out: wp.array[float]
):
    i = wp.tid()
    out[i] = acos(x[i]) + float(generic_root(h[i])) + float(safe.norm(q[i]))


@wp.kernel
def parameters(x: wp.array[float], out: wp.array[float]):
    out[0] = safe.hardshrink(x[0], wp.float64(0.3))
    out[1] = safe.hardshrink(x[0], 0.3)
    out[2] = safe.hardshrink(x[0])
    out[3] = safe.hardtanh(x[0], hi=0)


@wp.kernel
def with_jets(x: wp.array[float], slope: wp.array[float], hessians: wp.array[wp.mat22]):
    slope[0] = safe.pow(J.variable(x[0], 0), 3.0).grad[0]
    shifted = safe.sqrt(J2.variable(x[1], 0)) - 2.0
    hessians[0] = (shifted * shifted).hess
    hessians[1] = safe.norm(J2.make_vec2(J2.variable(x[0], 0), J2.variable(x[1], 1))).hess


def launch(kernel, dim, inputs, outputs):
    with wp.Tape() as tape:
        wp.launch(kernel, dim, inputs, outputs, device="cpu")
    tape.backward(grads={outputs[0]: wp.ones_like(outputs[0])})


def array(values, dtype=float):
    return wp.array(values, dtype=dtype, device="cpu", requires_grad=True)


def test_a_kernel_calls_ops_by_either_import_on_any_float_type():
    x, h = array([1, 0]), array([0, 4], wp.float16)
    q, out = array([[0, 0, 0, 0], [3, 0, 0, 4]], wp.quatd), array([0, 0])
    launch(several_types, 2, [x, h, q], [out])
    assert_allclose(out.numpy(), [0, np.pi / 2 + 7], rtol=1e-6)
    assert x.grad.numpy().tolist() == [0, -1]
    assert h.grad.numpy().tolist() == [0, 0.25]
    assert_allclose(q.grad.numpy(), [[0, 0, 0, 0], [0.6, 0, 0, 0.8]])


def test_a_parameter_is_exact_in_the_type_that_it_is_given():
    out = array([9, 9, 9, 9])
    launch(parameters, 1, [array([0.3])], [out])
    assert out.numpy().tolist() == [np.float32(0.3), 0, 0, 0]


def test_jets_give_slopes_and_hessians_and_a_tape_differentiates_them():
    x, slope, hessians = array([3, 4]), array([0]), wp.zeros(2, wp.mat22, device="cpu")
    launch(with_jets, 1, [x], [slope, hessians])
    assert_allclose(slope.numpy(), [27], rtol=1e-6)
    assert_allclose(x.grad.numpy(), [18, 0], rtol=1e-6)
    expected = [[[0.125, 0], [0, 0]], np.array([[16, -12], [-12, 9]]) / 125]
    assert_allclose(hessians.numpy(), expected, rtol=1e-6)


def load(folder, name, body):
    """A module with one kernel. Warp reads a kernel's source from its file."""
    wp.init()  # loading a module does not start Warp, as a launch does
    path = folder / f"{name}.py"
    head = (
        "import warp as wp\nfrom gradharness.safe import warp as safe\n@wp.kernel\n"
        "def kernel(x: wp.array[float], v: wp.array[wp.vec3], q: wp.array[wp.quat]):\n"
    )
    path.write_text(head + "".join(f"    {line}\n" for line in body))
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel.module


@pytest.mark.slow
def test_every_op_compiles_to_ptx(tmp_path):
    by_length = {None: "x[0]", 4: "q[0]", **dict.fromkeys([SQUARE, (3, 3)], "wp.skew(v[0])")}
    body = [
        f"wp.print(safe.{name}({', '.join(by_length.get(n, 'v[0]') for n in op.args.values())}))"
        for name, op in OPS.items()
        if name in safe.__all__
    ]
    module = load(tmp_path, "every_safe_op", body)
    wp.compile_aot_module(module, arch=90, use_ptx=True, module_dir=tmp_path)
    (ptx,) = tmp_path.glob("*.ptx")
    assert "cuda_kernel_backward" in ptx.read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("safe.sqrt(v[0])", "x must be a float"),
        ("safe.sqrt(4)", "x must be a float"),
        ("safe.norm(x[0])", "v must be a vector"),
        ("safe.hypot(x[0], wp.float64(1.0))", "x and y must have the same type"),
        ("safe.elu(wp.float64(1.0), 0.1)", "write alpha as wp.float64"),
        ("safe.elu(x[0], v[0])", "alpha must be a plain number"),
    ],
)
def test_a_wrong_argument_is_named(tmp_path, line, message):
    with pytest.raises(TypeError, match=message):
        load(tmp_path, f"wrong_{tmp_path.name}", [line]).load("cpu")


def test_a_call_from_python_says_where_to_call():
    with pytest.raises(TypeError, match="from a Warp kernel"):
        safe.sqrt(4.0)
