"""Finding out how a user's function wants to be called, whatever its framework."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gradharness.backends.base import BadResult, Call, Implementation, NotRun
from gradharness.backends.running import Array, identity_of, point_shapes
from gradharness.errors import describe
from gradharness.floats import FORMATS, widen

# Calls a function on numpy arguments, as they are, and gives its result as numpy.
Trial = Callable[[Callable[..., Any], list[Array]], Array]
_Bound = Callable[[list[Array]], Array]  # to its function
Member = tuple[Implementation, tuple[int, ...]]  # of a tuple, with its shape


class ReturnsTuple(Exception):
    """A function that was taken for one result has several."""

    def __init__(self, length: int) -> None:
        self.length = length


@dataclass
class UserFunction:
    """A user's function, and what has been learnt about it for each kind of call."""

    function: Callable[..., Any]
    parameters: list[inspect.Parameter] | None  # None if the signature cannot be read
    by_keyword: bool = True
    forms: dict[tuple[Any, ...], str] = field(default_factory=dict)
    members: dict[tuple[Any, ...], list[Member]] = field(default_factory=dict)
    # Where it stands for one member of the function's tuple: which, and all of them.
    index: int | None = None
    siblings: list[Member] = field(default_factory=list)

    def __call__(self, *args: Any, **params: float) -> Any:
        positional, keywords = self.place(len(args), params)
        result = self.function(*args, *positional, **keywords)
        if self.index is None and isinstance(result, tuple | list):
            raise ReturnsTuple(len(result))
        return result if self.index is None else result[self.index]

    def place(
        self, arguments: int, params: Mapping[str, float]
    ) -> tuple[list[float], dict[str, float]]:
        """Parameters by keyword where the function has their names, else by position."""
        if self.parameters is None:
            return list(params.values()), {}
        by_position = [p for p in self.parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        named = {p.name for p in self.parameters if p.kind in _NAMEABLE}
        named -= {p.name for p in by_position[:arguments]}
        kinds = {p.kind for p in self.parameters}
        if not self.by_keyword:
            named = set()
        elif inspect.Parameter.VAR_KEYWORD in kinds and len(by_position) <= arguments:
            return [], dict(params)
        keywords = {name: value for name, value in params.items() if name in named}
        rest = [value for name, value in params.items() if name not in named]
        free = [p for p in by_position[arguments:] if p.name not in keywords and _takes_a_number(p)]
        if inspect.Parameter.VAR_POSITIONAL in kinds and len(by_position) <= arguments:
            return rest, keywords
        if free == by_position[arguments : arguments + len(free)]:
            return rest[: len(free)], keywords
        return [], keywords | {p.name: value for p, value in zip(free, rest, strict=False)}


_NAMEABLE = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def _takes_a_number(parameter: inspect.Parameter) -> bool:
    """An option such as `inplace=False` or `axis=-1` is no place for a parameter."""
    if parameter.default is parameter.empty:
        return True
    return type(parameter.default) in (int, float) and parameter.name not in ("axis", "dim")


def parameters_of(function: Any) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None


def for_member(call: Call, member: Member) -> Call:
    return replace(call, implementation=member[0], result_shape=member[1], result_parts=())


def takes_batches(call: Call, trial: Trial) -> bool:
    """Whether the call's function takes a batch, rather than one sample at a time."""
    user = call.implementation.function
    if call.implementation.one_sample or not isinstance(user, UserFunction):
        return not call.implementation.one_sample
    key = identity_of(call)
    if key not in user.forms:
        with np.errstate(all="ignore"):
            calls = [for_member(call, member) for member in user.siblings] or [call]
            forms = {_find_form(c, partial(trial, c.implementation.function)) for c in calls}
        user.forms[key] = "sample" if "sample" in forms else "batch"
    return user.forms[key] == "batch"


def ordinary_points(call: Call, dtype: str) -> Iterator[list[Array]]:
    """A few batches of unremarkable points; most domains hold one of them."""
    shapes = point_shapes(call)
    lengths = {length for shape in (*shapes, call.result_shape) for length in shape}
    # A batch as long as a vector would let a function mix up the axes unnoticed.
    count = next(size for size in (7, 11, 13, 17, 19, 23) if size not in lengths)
    random = np.random.default_rng(0)
    for low, high in ((0.1, 0.9), (-0.9, -0.1), (1.5, 6.0)):
        yield [FORMATS[dtype].cast(random.uniform(low, high, (count, *shape))) for shape in shapes]


def _find_form(call: Call, trial: _Bound) -> str:
    # One sample goes first, since a tuple of a vector's entries has another length for a batch.
    _attempt(trial, [arg[0] for arg in next(ordinary_points(call, call.dtype))])
    forms = {_form_at(points, call, trial) for points in ordinary_points(call, call.dtype)}
    if forms == {None}:
        _refuse_dtype(call, trial)
    return "sample" if "sample" in forms else "batch"


def _form_at(points: list[Array], call: Call, trial: _Bound) -> str | None:
    """None if the function raises either way."""
    whole = _attempt(trial, points)
    fits = whole is not None and whole.shape == (len(points[0]), *call.result_shape)
    if whole is not None and fits and _keeps_points_apart(points, whole, trial, call.dtype):
        return "batch"
    samples = [_attempt(trial, list(point)) for point in zip(*points, strict=True)]
    answers = [sample for sample in samples if sample is not None]
    if whole is None:
        return "sample" if answers else None
    if not answers or any(answer.shape != call.result_shape for answer in answers):
        if fits:
            raise BadResult("the result at one point depends on the other points of the batch")
        return "batch"  # whose shape is refused when it runs
    if not any(point_shapes(call)) and _is_total(whole, answers):
        return "batch"  # a scalar has no axes to reduce: this one reduces its batch
    return "sample"


def _attempt(trial: _Bound, args: list[Array]) -> Array | None:
    try:
        return widen(trial([np.array(arg) for arg in args]))
    except ReturnsTuple:
        raise
    except Exception:
        return None


def _keeps_points_apart(points: list[Array], whole: Array, trial: _Bound, dtype: str) -> bool:
    """Whether a point's result stays the same when all the others change.

    Its last digits may move: indexing by a mask shifts it between vectorised and scalar code.
    """
    for kept, filler in ((0, 0.0), (-1, 300.0), (1, np.nan)):
        changed = [np.full_like(arg, filler) for arg in points]
        for new, old in zip(changed, points, strict=True):
            new[kept] = old[kept]
        again = _attempt(trial, changed)
        if again is None:
            continue
        size = np.max(np.abs(whole[kept]), where=np.isfinite(whole[kept]), initial=0)
        slack = FORMATS[dtype].eps ** 0.5 * size
        if again.shape != whole.shape or not np.allclose(
            again[kept], whole[kept], rtol=0, atol=slack, equal_nan=True
        ):
            return False
    return True


def _is_total(whole: Array, samples: list[Array]) -> bool:
    total = np.sum(samples, axis=0)
    if whole.shape != total.shape or np.ptp(samples) == 0:
        return False
    # A sum is far from any one sample, and so from a maximum, which samples may well take.
    is_a_sample = any(np.array_equal(whole, sample) for sample in samples)
    near = (np.allclose(whole, total / count, rtol=0.02, atol=0) for count in (1, len(samples)))
    return not is_a_sample and any(near)


def _refuse_dtype(call: Call, trial: _Bound) -> None:
    """A function that always raises in this dtype, but works in another, does not offer it."""
    others = (
        _attempt(trial, args)
        for dtype in ("float32", "float64")
        if dtype != call.dtype
        for points in ordinary_points(call, dtype)
        for args in (points, [arg[0] for arg in points])
    )
    if any(answer is not None for answer in others):
        try:
            trial([np.array(arg[0]) for arg in next(ordinary_points(call, call.dtype))])
        except Exception as error:
            raise NotRun(f"the function does not take {call.dtype}: {describe(error)}") from None
