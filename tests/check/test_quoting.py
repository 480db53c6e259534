"""A reproducer of the Python API gives the very function that was checked, or says it cannot."""

import functools
import math
import subprocess
import sys
import threading
from fractions import Fraction
from importlib import import_module

import pytest

from gradharness.run.quoting import quote

LIBRARY = """\
import functools

class Base:
    @classmethod
    def apply(cls, x):
        return cls.factor * x

class Triple(Base):
    factor = 3

    def __call__(self, x):
        return x + 0.5

def times(x, k):
    return k * x

def make(k):
    return lambda x: k * x

instance, fivefold, sevenfold = Triple(), make(5), functools.partial(times, k=7)
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    (tmp_path / "quoted_library.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("quoted_library")
    del sys.modules["quoted_library"]


def test_each_form_of_callable_computes_the_same_in_another_process(library):
    x0, helper = 4, library.times

    def local(x: Fraction, scale=x0, *, shift=-1.5) -> Fraction:
        return helper(x, scale) + shift

    forms = [
        (math.sqrt, 2),
        (library.Triple.apply, 12),
        (library.instance, 4.5),
        (library.instance.__call__, 4.5),
        (library.fivefold, 20),
        (library.sevenfold, 28),
        (library.make(6), 24),
        (functools.partial(library.times, k=8), 32),
        (lambda x: math.sqrt(x) + x0, 6),
        (local, 14.5),
        (library.Triple(), 4.5),
        ([lambda x: x, lambda x: -x][1], -4),
        (eval("lambda x: 3 * x"), 12),
    ]
    script = [
        f"{preamble}\nx0 = 0\nprint({source}(4))" for source, preamble in map(quote, dict(forms))
    ]
    printed = subprocess.check_output([sys.executable, "-I", "-c", "\n".join(script)], text=True)
    assert [float(line) for line in printed.split()] == [value for _, value in forms]


def test_what_cannot_be_rebuilt_is_left_for_the_user_to_paste():
    lock = threading.Lock()
    assert "paste it here" in quote(lambda x: (lock, x))[1]
