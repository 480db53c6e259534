"""Each way to a gradient is seen, and leads to the line."""

import pytest

ROOTS = """
    def f(x):
        y = x * x
        return y.sqrt().sum()  # guilty: sqrt
    x, xs = torch.tensor([1.0, 0.0]), torch.tensor([[1.0, 2.0], [3.0, 0.0]])
    from torch.func import grad, hessian, jacfwd, jacrev, jvp, vjp, vmap
    from torch.autograd import forward_ad, functional
"""


@pytest.mark.parametrize(
    "way",
    [
        "f(x.requires_grad_()).backward()",
        "torch.autograd.backward([f(x.requires_grad_())], inputs=[x])",
        "torch.autograd.grad(f(x.requires_grad_()), x)",
        "torch.autograd.grad(f(x.requires_grad_()), x, create_graph=True)",
        "grad(f)(x)",
        "vjp(f, x)[1](torch.ones(()))",
        "jacrev(f)(x)",
        "jacfwd(f)(x)",
        "jvp(f, (x,), (x,))",
        "hessian(f)(x)",
        "vmap(grad(f))(xs)",
        "vmap(lambda row: grad(lambda w: f(w * row))(xs[0]))(xs)",
        "grad(lambda w: vmap(lambda row: f(w * row))(xs).sum())(xs[0])",
        "vmap(vmap(f))(xs.requires_grad_()).sum().backward()",
        "functional.jacobian(f, x, vectorize=True)",
        "functional.vjp(f, x)",
        "with forward_ad.dual_level(): forward_ad.unpack_dual(f(forward_ad.make_dual(x, x)))",
        "from torch.utils.checkpoint import checkpoint\n"
        "checkpoint(f, x.requires_grad_(), use_reentrant=True).backward()",
        "from concurrent.futures import ThreadPoolExecutor\n"
        "with ThreadPoolExecutor() as pool: pool.submit(lambda: f(x.requires_grad_()).backward())",
        "torch.optim.LBFGS([x.requires_grad_()]).step(lambda: f(x).backward() or 0)",
        pytest.param("torch.compile(grad(f), backend='aot_eager')(x)", marks=pytest.mark.slow),
    ],
)
def test_of_torch(torch_script, way):
    torch_script.blamed(ROOTS, way)


JAX_ROOTS = """
    def f(x):
        y = x * x
        return jnp.sqrt(y).sum()  # guilty: sqrt
    x, xs = jnp.array([1.0, 0.0]), jnp.array([[1.0, 2.0], [3.0, 0.0]])
"""


@pytest.mark.parametrize(
    "way",
    [
        "jax.vjp(f, x)[1](1.0)",
        "jax.jacrev(f)(x)",
        "jax.jacfwd(f)(x)",
        "jax.jvp(f, (x,), (x,))",
        "jax.linearize(f, x)[1](x)",
        "jax.vmap(jax.grad(f))(xs)",
        "jax.grad(lambda x: f(x) if x[0] > 0 else 0.0)(x)",
        "jax.jit(jax.jacfwd(f))(x)",
        "jax.jit(lambda x: jax.vjp(f, x)[1](1.0))(x)",
        "jax.jit(jax.grad(f)).lower(x).compile()(x)",
        "jax.jit(lambda k, x: k * jax.grad(f)(x), static_argnums=0).lower(2, x).compile()(x)",
        "step = jax.jit(lambda x, k: x - k * jax.grad(f)(x),\n"
        "    static_argnames='k', donate_argnums=0)\n"
        "step(step(step(jnp.array([2.0, 5.0]), k=1), k=1), k=1)",
        "jax.lax.scan(lambda x, _: (x - jax.grad(f)(x), None), xs[0] + 1, length=4)",
        "import threading\n"
        "threading.excepthook, before = id, threading.excepthook\n"
        "thread = threading.Thread(target=jax.jit(jax.grad(f)), args=[x])\n"
        "thread.start(); thread.join(); threading.excepthook = before",
    ],
)
def test_of_jax(jax_script, way):
    jax_script.blamed(JAX_ROOTS, way)


def test_of_jax_at_second_order(jax_script):
    found = jax_script.diagnosis(JAX_ROOTS, "jax.hessian(f)(x)")
    assert found.source.endswith("# guilty: sqrt")


@pytest.mark.parametrize("transform", ["", "nnx.jit"])
def test_of_flax_nnx(jax_script, transform):
    pytest.importorskip("flax")
    source = f"""
        from flax import nnx
        model = nnx.Linear(3, 2, rngs=nnx.Rngs(0))
        def loss(model, x):
            return jnp.linalg.norm(model(x))  # guilty: norm
        step = {transform}(lambda model, x: nnx.grad(loss)(model, x))
        step(model, jnp.ones(3))
        step(model, jnp.zeros(3))
    """
    jax_script.blamed(source)


KERNELS = """
    @wp.func
    def length(v: wp.vec3):
        harmless = wp.log(v[2] - 5.0)
        return wp.sqrt(wp.dot(v, v)){root}

    @wp.struct
    class Springs:
        rest: wp.array[float]
        stiffness: float

    @wp.kernel
    def stretch(x: wp.array[wp.vec3], springs: Springs, strain: wp.array[float]):
        i = wp.tid()
        strain[i] = springs.stiffness * length(x[i + 1] - x[i]) / springs.rest[i]{divide}

    @wp.kernel
    def add(strain: wp.array[float], loss: wp.array[float]):
        wp.atomic_add(loss, 0, strain[wp.tid()])

    rows = [[0, 0, 0], [1, 0, 0], [{last}, 0, 0]]
    points = wp.array(rows, wp.vec3, requires_grad=True, device="cpu")
    springs = Springs()
    springs.rest, springs.stiffness = wp.array([1, {rest}], float, device="cpu"), 2.0
    strains, energy = (wp.zeros(k, requires_grad=True, device="cpu") for k in (2, 1))
    with wp.Tape() as tape:
        wp.launch(stretch, 2, [points, springs], [strains], device="cpu")
        wp.launch(add, 2, [wp.clone(strains), energy], device="cpu")
    tape.backward(energy)
"""
AT_A_ROOT = KERNELS.format(root="  # guilty: sqrt", divide="", last=1, rest=1)


@pytest.mark.slow
def test_of_warp_down_to_the_adjoint_in_a_function(warp_script):
    culprit = warp_script.blamed(AT_A_ROOT).culprit
    assert culprit.inputs == {"wp.dot(v, v)": "0.0"}
    assert "the gradient of points (in launch 0 of the tape, of stretch on points" in culprit.edge


@pytest.mark.slow
def test_of_warp_down_to_the_value_in_a_kernel(warp_script):
    source = KERNELS.format(root="", divide="  # guilty: divide", last=2, rest=0)
    assert "reaches strains" in warp_script.blamed(source).culprit.edge


@pytest.mark.slow
@pytest.mark.parametrize("number", [1.0, float("nan"), float("-inf")])
def test_the_kernel_that_screens_warps_arrays_on_a_gpu(number):
    import warp as wp

    from gradharness.frameworks.warp.watcher.gauge import are_finite_on_their_devices

    arrays = [wp.ones((2, 3), float, "cpu"), wp.array([[1, 2, number]], wp.vec3, device="cpu")]
    assert are_finite_on_their_devices(arrays) == (number == 1)
