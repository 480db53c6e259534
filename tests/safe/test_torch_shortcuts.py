"""A large CPU tensor skips the guards that it does not need, and loses nothing by it."""

import math

import pytest

torch = pytest.importorskip("torch")

from torch.overrides import TorchFunctionMode  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from gradharness.safe import torch as safe  # noqa: E402
from tests.safe.shapes import on_real_numbers, shapes_of  # noqa: E402

FEW, COPIES = 32, 64

# Each makes the guards of a formula go one way for the whole tensor, or all but one entry.
KINDS = {
    "normal": lambda x: x,
    "inside (0, 1)": torch.sigmoid,
    "tiny": lambda x: x * 1e-200,
    "huge and negative": lambda x: x.abs() * -1e200,
    "zero": torch.zeros_like,
    "one NaN": lambda x: x.sigmoid().index_fill(0, torch.tensor(FEW - 1), math.nan),
}


def value_and_gradients(function, args, cotangent):
    args = [arg.detach().requires_grad_() for arg in args]
    value = function(*args)
    value = value[-1] if isinstance(value, tuple) else value
    spread = cotangent.reshape(-1, *[1] * (value.dim() - 1)).expand_as(value)
    return value, *torch.autograd.grad(value, args, spread)


def repeated(x):
    return torch.cat([x] * COPIES)


@pytest.mark.parametrize("name", on_real_numbers(safe.__all__))
def test_many_copies_of_a_batch_get_the_answers_of_one(name):
    generator = torch.Generator().manual_seed(0)
    draw = {"generator": generator, "dtype": torch.float64}
    cotangent = torch.randn(FEW, **draw).index_fill(0, torch.tensor(0), 0)
    for kind, change in KINDS.items():
        args = [change(torch.randn(FEW, *shape, **draw)) for shape in shapes_of(name)]
        few = value_and_gradients(getattr(safe, name), args, cotangent)
        many = value_and_gradients(getattr(safe, name), map(repeated, args), repeated(cotangent))
        for got, expected in zip(many, few, strict=True):
            size = expected.nan_to_num(0, 0, 0).abs().max().item()
            limits = {"rtol": 1e-12, "atol": 1e-14 * size, "equal_nan": True}
            assert_close(got, repeated(expected), **limits, msg=f"{kind}: {{}}".format)


@pytest.mark.parametrize("place", [0, 70_000, -1])
def test_one_edge_among_many_ordinary_numbers_keeps_its_guard(place):
    v = torch.tensor([3.0, 4.0]).repeat(100_000, 1)
    v[place], v[place - 1] = 0, torch.tensor([3e30, 4e30])
    lengths = torch.full((100_000,), 5.0)
    lengths[place], lengths[place - 1] = 0, 5e30
    directions = torch.tensor([0.6, 0.8]).repeat(100_000, 1)
    directions[place] = 0
    assert_close(value_and_gradients(safe.norm, [v], torch.ones(1)), (lengths, directions))


def test_a_result_is_laid_out_as_its_input():
    v = torch.rand(4096, 3)
    assert safe.softmax(v).is_contiguous()
    image = torch.rand(4, 3, 32, 32).to(memory_format=torch.channels_last)
    assert safe.silu(image).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("name", ["xlogy", "remainder", "pow", "logaddexp", "hypot"])
@pytest.mark.parametrize("size", [8, 64])
def test_of_two_layouts_the_first_inputs_wins_as_in_torch(name, size):
    rows, columns = torch.rand(size, size), torch.linspace(-1, 2, size**2).reshape(size, size).T
    for args in ((rows, columns), (columns, rows)):
        assert getattr(safe, name)(*args).stride() == getattr(torch, name)(*args).stride()


@pytest.mark.filterwarnings("error")
def test_a_cotangent_of_one_zero_raises_no_warning():
    v = torch.linspace(-1, 1, 2100).reshape(1, -1).requires_grad_()
    safe.cross_entropy(v).backward(torch.tensor([-0.0]))
    assert not v.grad.any()


def test_a_branch_that_no_entry_takes_is_not_computed():
    class Calls(TorchFunctionMode):
        def __init__(self):
            super().__init__()
            self.names = set()

        def __torch_function__(self, func, types, args=(), kwargs=None):
            self.names.add(func.__name__)
            return func(*args, **(kwargs or {}))

    def names_used(x):
        with Calls() as calls:
            safe.logit(x)
        return calls.names & {"log", "log1p"}

    assert names_used(torch.linspace(0.3, 0.9, 4096)) == {"log1p"}
    assert names_used(torch.linspace(0.1, 0.9, 4096)) == {"log", "log1p"}
