"""The drop-ins lie at JAX's paths, with its signatures, and leave every other name alone."""

import inspect
import pickle
import subprocess
import sys

import pytest

jax = pytest.importorskip("jax")

import gradharness.dropin.jax as dropin  # noqa: E402
from tests.dropin.jax_calls import MODULES, PATHS, find  # noqa: E402

ROTATION = "scipy.spatial.transform.Rotation"
METHODS = ["from_rotvec", "from_matrix", "as_rotvec", "magnitude", "inv", "mean"]


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def test_each_drop_in_has_the_native_signature():
    paths = [*PATHS, *(f"{ROTATION}.{name}" for name in METHODS)]
    assert [p for p in paths if parameters(find(dropin, p)) != parameters(find(jax, p))] == []


def test_each_drop_in_pickles_by_name():
    for path in [*PATHS, ROTATION]:
        assert pickle.loads(pickle.dumps(find(dropin, path))) is find(dropin, path), path


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("path", [*MODULES, "scipy", "scipy.spatial", "scipy.spatial.transform"])
def test_every_other_name_is_that_of_jax(path):
    ours, native = find(dropin, path), find(jax, path)
    assert set(dir(native)) <= set(dir(ours))
    for name in set(dir(native)) - {*ours.__all__, "linalg"}:
        assert name.startswith("_") or getattr(ours, name) is getattr(native, name), name
    with pytest.raises(AttributeError, match="no_such_op"):
        _ = ours.no_such_op


def test_an_alias_of_a_drop_in_is_a_drop_in():
    replaced = {id(find(jax, path)) for path in PATHS}
    for path in MODULES:
        aliases = {name for name, op in vars(find(jax, path)).items() if id(op) in replaced}
        assert aliases <= set(find(dropin, path).__all__)


def test_the_import_brings_neither_torch_nor_the_harness():
    code = "import sys, gradharness.dropin.jax.numpy as jnp; jnp.linalg.norm; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    parts = {name.split(".")[1] for name in loaded if name.startswith("gradharness.")}
    assert parts == {"dropin", "safe"}
    assert not {"torch", "warp", "mpmath"} & set(loaded)
