import gc
import sys

import numpy as np
import pytest

from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.load import parse_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.judge.rule import EXACT
from gradharness.vocabulary import ORDER, Outcome

# With three frameworks loaded, frequent collections are slow.
gc.set_threshold(50_000)


def modes_of_torch():
    torch = sys.modules["torch"]
    return {
        "gradients": torch.is_grad_enabled(),
        "saved tensor hooks": torch._C._autograd._saved_tensors_hooks_is_enabled(),
        "no transform": not torch._C._are_functorch_transforms_active(),
        "no dual level": torch.autograd.forward_ad._current_level < 0,
        "no autocast": not torch.is_autocast_enabled("cpu"),
    }


@pytest.fixture(autouse=True)
def torch_is_left_as_it_was():
    """Or a leak would fail some later test, and only in some orders."""
    yield
    if hasattr(sys.modules.get("torch"), "autograd"):
        assert [name for name, holds in modes_of_torch().items() if not holds] == []


@pytest.fixture
def formula():
    """A user's smallest spec."""

    def build(value, args=("x",), more=""):
        return parse_spec(f'name = "f"\nargs = {list(args)}\nvalue = "{value}"\n{more}')

    return build


@pytest.fixture
def verdict():
    """The outcome of one answer at one point."""

    def judge(
        op,
        at,
        got,
        mode="reverse",
        dtype="float32",
        flushes=False,
        tolerance=EXACT,
        value=None,
        **params,
    ):
        spec = Catalogue().get(op) if isinstance(op, str) else op
        fmt, point = FORMATS[dtype], np.atleast_1d(at)
        program = one_program(spec, params, len(point) // len(spec.args))
        answers = Answers(
            fmt.round(got).reshape(1, *program.shape(ORDER[mode])),
            None if value is None else fmt.round(value).reshape(1, -1),
        )
        grader = Grader(program, fmt, tolerance, persistent=False)
        return Outcome(
            grader.judge(fmt.round(point)[None], mode, answers, flushes).outcomes[0]
        ).word

    return judge
