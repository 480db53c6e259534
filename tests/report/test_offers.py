"""What a page offers in place of a native op can be pasted, and gives the same."""

import ast
import pkgutil
import re
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest

from gradharness.backends.registry import load
from gradharness.dropin.table import paths_of
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.report.offers import offers
from gradharness.results.model import Cell, ImplementationNote

OPS = Catalogue().names()
V, W = np.float32([0.1, 0.2, 0.7]), np.float32([0.6, 0.3, 0.5])
M = np.float32([[2, 0.5, 0.1], [0.5, 3, 0.2], [0.1, 0.2, 4]])
# Arguments that leave every option at its default. A function takes those that its native does.
CALLS = [(V,), (V + 1,), (M,), (V, W), (M, M), (M, np.int64([0, 2, 1])), (V, 0), (1, V), (M, (3,))]
CALLS += [(V, 0.15, 0.5), (V, W, W), (M[None, None],) * 3]


def offered(framework):
    for op in OPS:
        cell = Cell(op, framework, "native", "cpu", "float32", "reverse", False)
        yield from offers(op, [cell], [])


def leaves(result):
    if hasattr(result, "entropy"):
        result = result.entropy()
    parts = result if isinstance(result, tuple) else [result]
    return [np.asarray(part, float) for part in parts]


def assert_agrees(offer, array):
    scope = {}
    exec(offer.line, scope)
    module, _, name = offer.replaces.rpartition(".")
    ours, native = scope[name], getattr(import_module(module), name)
    if hasattr(native, "from_rotvec"):
        ours, native = ours.from_rotvec, native.from_rotvec
    for call in CALLS:
        args = [array(x) if isinstance(x, np.ndarray) else x for x in call]
        try:
            expected = leaves(native(*args))
        except (TypeError, ValueError, RuntimeError, IndexError, AttributeError):
            continue
        if all(np.isfinite(part).all() for part in expected):
            for got, right in zip(leaves(ours(*args)), expected, strict=True):
                np.testing.assert_allclose(got, right, rtol=1e-4, atol=1e-5, err_msg=offer.line)
            return
    pytest.fail(f"no call suits {offer.replaces}")


@pytest.mark.filterwarnings("ignore:reduction")
def test_each_import_offered_for_torch_agrees_with_the_native_call():
    torch = pytest.importorskip("torch")
    every = {offer.line: offer for offer in offered("torch")}
    assert "from gradharness.dropin.torch import std" in every
    for offer in every.values():
        assert_agrees(offer, torch.tensor)


@pytest.mark.slow
def test_each_import_offered_for_jax_agrees_with_the_native_call():
    jax = pytest.importorskip("jax")
    every = {offer.line: offer for offer in offered("jax")}
    assert "from gradharness.dropin.jax.numpy import std" in every
    for offer in every.values():
        module, _, name = offer.replaces.rpartition(".")
        if hasattr(import_module(module), name):  # an older JAX lacks some
            assert_agrees(offer, jax.numpy.asarray)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_table_lists_every_drop_in_and_nothing_else(framework):
    pytest.importorskip(framework)
    package = import_module(f"gradharness.dropin.{framework}")
    below = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    modules = [package, *(import_module(x.name) for x in below if "._" not in x.name)]
    real = {
        f"{module.__name__.removeprefix('gradharness.dropin.')}.{name}"
        for module in modules
        for name in module.__all__
        if not isinstance(getattr(module, name), ModuleType)
    }
    listed = {path for op in OPS for path in paths_of(op, framework)}
    parts = (path.rpartition(".") for path in listed)
    assert real == {
        f"{home}.{name}" for home, _, name in parts if hasattr(import_module(home), name)
    }


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_drop_in_offered_is_for_the_function_that_was_judged(framework):
    pytest.importorskip(framework)
    every = load(framework).implementations()
    with_a_safe_op = {each.op for each in every if each.kind == "safe"}
    for each in every:
        if each.name == "native" and each.op in with_a_safe_op:
            name = paths_of(each.op, framework)[0].rpartition(".")[2]
            assert re.search(rf"\b{name}(_ex)?\b", each.preamble + " " + each.source), each.op


def test_a_safe_op_is_never_called_a_drop_in():
    cell = Cell("std", "warp", "safe", "cpu", "float32", "reverse", False, kind="safe")
    note = ImplementationNote("std", "warp", "safe", "safe", "safe.std", "import gradharness.safe")
    (offer,) = offers("std", [cell], [note])
    assert (offer.line, offer.replaces) == ("from gradharness.safe.warp import std", "")


@pytest.mark.parametrize("framework", ["torch", "jax", "warp"])
def test_a_traps_mend_uses_the_names_of_its_code(framework):
    pytest.importorskip(framework)
    idioms = [each for each in load(framework).implementations() if each.kind == "idiom"]
    written = [(each, re.match("Write `(.*?)`", each.mend)) for each in idioms]
    assert any(mend for _, mend in written)
    for each, mend in written:
        names = {x.id for x in ast.walk(ast.parse(mend[1] if mend else "")) if type(x) is ast.Name}
        assert names - {"safe"} <= set(re.findall(r"\w+", each.source)), each.op
