"""Whatever a function does, `check` survives it and `--json` stays one document."""

import pytest

FUNCTIONS = """\
import os, signal, sys, time
import autograd.numpy as np

print("imported")


def raises(x):
    raise RuntimeError('no "tanh" today')


def hangs(x):
    time.sleep(3600)


def is_killed(x):
    os.kill(os.getpid(), signal.SIGKILL)


def exits(x):
    os._exit(0)


def prints_and_mutates(x):
    print("{", sys.stdin.read())
    os.write(1, b"[")
    y = np.tanh(x)
    if type(x) is np.ndarray:
        x[:] = 7
    return y


def dies_when_differentiated(x):
    return np.tanh(x) if type(x) is np.ndarray else os._exit(3)
"""
CHECK = "gradharness check --spec tanh --backend autograd --dtype float32"


@pytest.fixture
def user(autograd_user):
    autograd_user.write("functions.py", FUNCTIONS)
    return autograd_user


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("raises", 'RuntimeError: no "tanh" today'),
        ("hangs --timeout 0.5", "timed out after 0.5 s"),
        ("is_killed", "killed by SIGKILL"),
        ("exits", "exited with status 0"),
    ],
)
def test_a_failure_is_an_error_with_its_cause(user, function, cause):
    (cell,) = user.results(f"{CHECK} --mode value functions.py:{function}", status=1)["cells"]
    (finding,) = cell["findings"]
    assert (cell["level"], finding["outcome"]) == ("failing", "error")
    assert cause in finding["message"]


def test_a_crash_costs_one_cell(user):
    cells = user.results(f"{CHECK} functions:dies_when_differentiated", status=1)["cells"]
    assert [set(cell["counts"]) == {"error"} for cell in cells] == [False, True]


def test_printing_and_mutating_change_nothing(user):
    cells = user.results(f"{CHECK} functions.py:prints_and_mutates")["cells"]
    assert [cell["level"] in ("strict", "safe") for cell in cells] == [True, True]
