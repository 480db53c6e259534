"""`gradcheck` and `gradgradcheck`: torch's own, and then the check at real size."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch.autograd.gradcheck import GradcheckError

from gradharness.frameworks.torch import derivatives
from gradharness.frameworks.torch.realsize.layouts import viewed
from gradharness.frameworks.torch.realsize.settings import calling
from gradharness.gradchecks.judging import Derivative, Gradcheck
from gradharness.gradchecks.ledger import complaint
from gradharness.gradchecks.swapping import originals
from gradharness.realsize.drawing import generator
from gradharness.realsize.numbers import signed

_MOST_FOR_A_JACOBIAN = 1 << 15  # numbers; each costs torch two calls

Given = dict[str, Any]


@wraps(torch.autograd.gradcheck, assigned=("__annotations__",))
def gradcheck(*args: Any, **kwargs: Any) -> bool:
    """As `torch.autograd.gradcheck`, and also at other values, sizes, layouts and cotangents."""
    __tracebackhide__ = True
    return _both(torch.autograd.gradcheck, _first_order, args, kwargs)


@wraps(torch.autograd.gradgradcheck, assigned=("__annotations__",))
def gradgradcheck(*args: Any, **kwargs: Any) -> bool:
    """As `torch.autograd.gradgradcheck`, and also at other values, layouts and cotangents."""
    __tracebackhide__ = True
    return _both(torch.autograd.gradgradcheck, _second_order, args, kwargs)


def _both(original: Any, derive: Callable[..., Any], args: Any, kwargs: Given) -> bool:
    __tracebackhide__ = True
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    inputs = _as_tuple(given["inputs"])
    call = Gradcheck(
        "torch",
        original.__name__,
        given["func"],
        partial(derive, given, inputs),
        len(inputs),
        rtol=given.get("rtol", 0.0),
        atol=max(given.get("atol", 0.0), given.get("nondet_tol", 0.0)),
    )
    # Where its fast mode fails, torch builds the whole Jacobian after all. So ours then goes first.
    is_large = sum(inputs[k].numel() for k in _moving(inputs)) > _MOST_FOR_A_JACOBIAN
    with originals():
        if not is_large and not original(**given):
            return False
        if not (text := complaint(call)):
            return not is_large or bool(original(**given | {"fast_mode": True}))
    if given.get("raise_exception", True):
        raise GradcheckError(text)
    return False


def _as_tuple(things: Any) -> tuple[Any, ...]:
    return tuple(things) if isinstance(things, tuple | list) else (things,)


def _moving(things: tuple[Any, ...]) -> list[int]:
    return [k for k, x in enumerate(things) if torch.is_tensor(x) and x.requires_grad]


def _modes(has_reverse: bool, has_forward: bool) -> tuple[str, ...]:
    return (*(["reverse"] if has_reverse else []), *(["forward"] if has_forward else []))


def _first_order(given: Given, inputs: tuple[Any, ...], names: tuple[str, ...]) -> list[Derivative]:
    modes = _modes(given.get("check_backward_ad", True), given.get("check_forward_ad", False))
    if _moving(_results(given["func"], inputs)):
        return [Derivative(given["func"], inputs, names, modes)]
    return [Derivative(partial(_flat, given["func"]), inputs, names, modes, needs_differences=True)]


def _results(function: Callable[..., Any], inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    with calling(0, torch.device("cpu"), fills_memory=False):
        return _as_tuple(function(*inputs))


def _flat(function: Callable[..., Any], *inputs: Any) -> list[Any]:
    """To torch, a function without a gradient claims one of 0. So it gets that, to be judged."""
    floating = [x for x in inputs if torch.is_tensor(x) and x.is_floating_point()]
    zero = sum(x.flatten()[:0].sum() for x in floating)
    return [y + zero for y in _as_tuple(function(*inputs))]


def _second_order(
    given: Given, inputs: tuple[Any, ...], names: tuple[str, ...]
) -> list[Derivative]:
    if (seeds := given.get("grad_outputs")) is None:
        results = _results(given["func"], inputs)
        seeds = [_seed_for(results[k], k) for k in _moving(results)]
    seeds = _as_tuple(seeds)
    function = partial(derivatives.reverse, given["func"], _moving(inputs), len(inputs))
    names += tuple(f"cotangent{k}" for k in range(len(seeds)))
    modes = _modes(given.get("check_rev_over_rev", True), given.get("check_fwd_over_rev", False))
    return [Derivative(function, (*inputs, *seeds), names, modes, "reverse")]


def _seed_for(result: Any, place: int) -> Any:
    shaped = torch.empty(result.shape, dtype=torch.cfloat if result.is_complex() else torch.float)
    return viewed(signed(generator(0, place), shaped.numpy())).to(result).requires_grad_()
