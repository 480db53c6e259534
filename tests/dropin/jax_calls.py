"""Generated calls, which a drop-in and its native op must answer alike."""

import inspect
from functools import reduce
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import gradharness.dropin.jax as dropin

MODULES = ["numpy", "numpy.linalg", "nn", "lax", "lax.linalg", "scipy.special", "scipy.linalg"]


def find(root, path):
    return reduce(getattr, path.split("."), root)


PATHS = [
    f"{module}.{name}"
    for module in MODULES
    for name in find(dropin, module).__all__
    if find(dropin, f"{module}.{name}") is not find(jax, f"{module}.{name}")
]


def arity(path):
    """The number of arguments of an op that works entry by entry, and 0 for any other op."""
    if path.endswith(("logaddexp", "clip")):
        return 2 if path.endswith("logaddexp") else 3
    parameters = inspect.signature(find(jax, path)).parameters
    if "linalg" in path or {"axis", "axes", "query"} & set(parameters):
        return 0
    return sum(p.default is p.empty for p in parameters.values())


ELEMENTWISE = [path for path in PATHS if arity(path)]


class Call(NamedTuple):
    path: str
    args: tuple
    kwargs: dict

    def on(self, root):
        return find(root, self.path)(*self.args, **self.kwargs)

    def __repr__(self):
        def brief(x):
            return f"{x.dtype}{list(x.shape)}" if hasattr(x, "ndim") and x.size > 1 else repr(x)

        words = [*map(brief, self.args), *(f"{k}={brief(v)}" for k, v in self.kwargs.items())]
        return f"{self.path}({', '.join(words)})"


def call(path, *args, **kwargs):
    return Call(path, args, kwargs)


def staged(calls, root):
    """A function of all the calls' arrays, so that they are traced and compile together."""
    leaves, structure = jax.tree.flatten([(c.args, c.kwargs) for c in calls])
    places = [k for k, x in enumerate(leaves) if isinstance(x, np.ndarray | jax.Array)]

    def function(*arrays):
        traced = dict(zip(places, arrays, strict=True))
        arguments = structure.unflatten([traced.get(k, x) for k, x in enumerate(leaves)])
        return [Call(c.path, *own).on(root) for c, own in zip(calls, arguments, strict=True)]

    return function, [leaves[k] for k in places]


def run(function, *args):
    """Optimising would take most of a test's time."""
    options = {"xla_backend_optimization_level": 0}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return jax.tree.map(np.asarray, jax.jit(function, compiler_options=options)(*args))


def answers(calls, root):
    function, arrays = staged(calls, root)
    return run(function, *arrays)


def result_types(one, root):
    """The structure, shapes, dtypes and weak types of the result, or the type of the error."""
    function, arrays = staged([one], root)
    try:
        leaves, structure = jax.tree.flatten(jax.eval_shape(function, *arrays))
    except (TypeError, ValueError, NotImplementedError, IndexError) as error:
        return type(error)
    return structure, [(x.shape, x.dtype, x.weak_type) for x in leaves]


def operands():
    """One of each kind of argument."""
    dtypes = [np.float16, jnp.bfloat16, np.float64, np.int8, np.uint32, bool, np.complex64]
    arrays = [np.ones((2, 3), dtype) for dtype in dtypes]
    weak = jnp.broadcast_to(0.5, (3,))
    return [*arrays, weak, np.ones((0, 3), "f"), np.ones((), "f"), np.float32(1), 2, 0.5, True, 1j]


def elementwise_calls(rng, count):
    kinds = operands()
    return [
        call(path, *(kinds[k] for k in rng.integers(len(kinds), size=arity(path))))
        for path, _ in product(ELEMENTWISE, range(count))
    ]


def axis_calls(rng, count, dtypes):
    """Of every op along axes, with a random choice of its optional arguments."""

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def numbers(*shape):
        return rng.uniform(0.5, 2, shape).astype("f")

    def one(path):
        parameters = inspect.signature(find(jax, path)).parameters
        is_scan = "cum" in path
        # JAX traces cumlogsumexp of integers, but cannot compile it.
        dtype = np.float32 if path == "lax.cumlogsumexp" else pick(dtypes)
        x = (2 * rng.normal(size=(2, 3, 4))).astype(dtype)
        options = {
            "axis": pick([0, 1, 2] if is_scan else [None, 1, -1, (0, 2), (-1, 1), (1,), ()]),
            "keepdims": True,
            "where": rng.random(pick([(2, 3, 4), (3, 1), (4,)])) < 0.7,
            "initial": 1.5,
            "dtype": pick([np.float32, np.float16]),
            pick(["ddof", "correction"]): pick([1, 0.5, np.ones((), "f")]),
            "mean": numbers(1, 1, 1) / 4,
            "variance": numbers(2, 1, 1),
            "epsilon": pick([0.25, numbers()]),
            "algorithm": "stable",
            "b": numbers(3, 4) * rng.choice([0, 1, 1, -1], 4).astype("f"),
            "return_sign": True,
            "ord": pick([1, 3, 0.5, 0, -1, np.inf, -np.inf]),
            "reverse": True,
            "include_initial": True,
        }
        chosen = {k: v for k, v in options.items() if k in parameters and rng.random() < 0.6}
        if "axes" in parameters:
            chosen["axes"] = pick([(0,), (1, 2)])
        return call(path, x, **chosen)

    paths = [p for p in PATHS if {"axis", "axes"} & {*inspect.signature(find(jax, p)).parameters}]
    return [one(path) for path, _ in product(paths, range(count))]


def matrix_calls(rng, rows):
    a = (rng.normal(size=(2, rows, rows)) / 4 + 2 * np.eye(rows)).astype("f")
    b = rng.normal(size=(rows, 3)).astype("f")
    return [
        *(call(f"numpy.linalg.{name}", a) for name in ["det", "slogdet", "inv", "svdvals"]),
        *(call("numpy.linalg.matrix_norm", a, ord=k) for k in ["fro", "nuc", 2, -2, 1, -np.inf]),
        call("numpy.linalg.norm", a.T, 2, (1, 0), True),
        call("numpy.linalg.solve", a, b),
        call("numpy.linalg.solve", a, b[:, 0]),
        call("numpy.linalg.cholesky", a),
        call("numpy.linalg.cholesky", -a, upper=True),
        call("numpy.linalg.eigvalsh", a),
        call("numpy.linalg.eigvalsh", a, "U", symmetrize_input=False),
        call("lax.linalg.cholesky", a, symmetrize_input=False),
        call("scipy.linalg.cholesky", a),
        call("scipy.linalg.det", a),
        call("scipy.linalg.inv", a),
        call("scipy.linalg.solve", a[0], b),
        call("scipy.linalg.solve", a[0], b, assume_a="pos"),
        call("scipy.linalg.polar", a[0], method="svd"),
        call("scipy.linalg.polar", a[0], "left", method="svd"),
    ]


def attention_calls(rng):
    query, key, value = (rng.normal(size=(2, *n, 2)).astype("f") for n in [(3, 4), (5, 2), (5, 2)])
    mask = rng.random((2, 1, 3, 5)) < 0.6
    mask[0, 0, 1] = False
    lengths = {"query_seq_lengths": np.int32([2, 3]), "key_value_seq_lengths": np.int32([4, 1])}
    path = "nn.dot_product_attention"
    return [
        call(path, query, key, value, rng.normal(size=(4, 3, 5)).astype("f"), mask, scale=0.3),
        call(path, query[0], key[0], value[0], is_causal=True, return_residual=True),
        call(path, query, key, value, local_window_size=(1, 2), **lengths),
    ]
