"""`pytest --gradharness-gradcheck` on a suite that knows nothing of us."""

import json

import pytest

pytestmark = pytest.mark.slow

CONFTEST = """\
from functools import partial

from torch.autograd import gradcheck as bound_early

quick_check = partial(bound_early, fast_mode=True)
"""
SUITE = """\
import pytest
import torch
from conftest import quick_check

X = torch.tensor([[0.5, -1.0], [2.0, 1.5]], dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("label", ["a-b #1"])
def test_length(label):
    assert quick_check(lambda x: x.square().sum(-1).sqrt(), X)


def test_sine():
    assert torch.autograd.gradcheck(torch.sin, X)
    assert torch.autograd.gradgradcheck(torch.sin, X)


def test_no_check():
    pass
"""
FLAG = "pytest -q -p no:cacheprovider --gradharness-gradcheck"
KNOWN = f"{FLAG} --gradharness-baseline known.txt"


@pytest.fixture
def suite(folder):
    folder.write("conftest.py", CONFTEST)
    folder.write("test_library.py", SUITE)
    return folder


def test_a_project_adopts_it_in_one_commit(suite):
    printed = suite.run(f"{FLAG} --gradharness-out run", 1).stdout
    assert "3 of 3 calls judged; 1 test with a fault" in printed
    assert "test_library.py:10" in printed and "1 failed, 2 passed" in printed
    assert len(json.loads(suite.read("run/results.json"))["cells"]) == 3

    suite.run(f"{KNOWN} --gradharness-update-baseline -n 2")
    assert suite.read("known.txt").count("test_library.py::test_length") == 1

    suite.write("test_library.py", SUITE.replace("torch.sin, X", "lambda x: x.abs() ** 2, X"))
    assert "FAILED test_library.py::test_sine" in suite.run(KNOWN, 1).stdout

    suite.write("test_library.py", SUITE.replace("square().sum(-1).sqrt()", "norm(dim=-1)"))
    assert "No longer occurring" in suite.run(f"{KNOWN} --gradharness-strict-baseline", 1).stdout


def test_a_run_without_a_call_is_no_pass_and_imports_no_framework(folder):
    folder.write("test_it.py", "import sys\ndef test_it(): assert 'torch' not in sys.modules\n")
    assert "no gradient was judged" in folder.run(FLAG, 5).stdout


def test_a_wrong_call_is_refused_before_any_test(folder):
    assert "--gradharness-update-baseline" in folder.run(KNOWN, 4).stderr
    assert "need --gradharness-gradcheck" in folder.run("pytest --gradharness-out x", 4).stderr


def test_check_grads_is_replaced_too(folder):
    folder.write(
        "test_it.py",
        "import jax.numpy as jnp\nfrom jax.test_util import check_grads\n"
        "def test_it(): check_grads(jnp.linalg.norm, (jnp.ones(3),), 1, modes=['rev'])\n",
    )
    assert "nonfinite" in folder.run(FLAG, 1).stdout
