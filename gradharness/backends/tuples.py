"""A user's function that returns a tuple, run as one function for each member.

Differentiating them together would send a zero cotangent through the others, and so a NaN from one
member into the gradient of another, which a user who takes only that one never sees.
"""

import math
from dataclasses import replace

import numpy as np

from gradharness.backends.base import Backend, BadResult, Call
from gradharness.backends.running import Array, NoGradient, answer_shape, identity_of
from gradharness.backends.users import Member, ReturnsTuple, UserFunction, for_member
from gradharness.floats import FORMATS


def members_of(call: Call) -> list[Call]:
    """A call for each member, once `evaluate` has seen the function return a tuple."""
    user = call.implementation.function
    members = user.members.get(identity_of(call), []) if isinstance(user, UserFunction) else []
    return [for_member(call, member) for member in members]


def member_at(call: Call, output: int) -> tuple[int | None, Call, int]:
    """The index and the call of the member that holds a number of the result, and its start."""
    start = 0
    for index, member in enumerate(members_of(call)):
        if output < start + math.prod(member.result_shape):
            return index, member, start
        start += math.prod(member.result_shape)
    return None, call, 0


def evaluate(backend: Backend, call: Call) -> dict[str, Array]:
    """As `Backend.evaluate`, whether or not the function returns a tuple."""
    if not members_of(call):
        try:
            return backend.evaluate(call)
        except ReturnsTuple as returned:
            _split(call, returned.length)
    members = members_of(call)
    answers = [_evaluate_member(backend, member, index) for index, member in enumerate(members)]
    if not any(answers):
        raise NoGradient
    # A constant member has a gradient of 0, which is then right or wrong.
    zeros = [np.zeros(answer_shape(member), FORMATS[call.dtype].numpy) for member in members]
    return {
        way: np.concatenate([a.get(way, zero) for a, zero in zip(answers, zeros, strict=True)], 1)
        for way in next(filter(None, answers))
        if all(way in answer for answer in answers if answer)
    }


def _split(call: Call, length: int) -> None:
    user, shape = call.implementation.function, call.result_shape
    assert isinstance(user, UserFunction)
    shapes = call.result_parts or (shape[1:],) * (shape[0] if shape else 0)
    if not shapes or length != len(shapes):
        wanted = f"a tuple of {len(shapes)}" if call.result_parts else f"shape {shape}"
        raise BadResult(f"wrong shape: the result is a tuple, of shape ({length},), not {wanted}")
    members: list[Member] = []
    for index, member_shape in enumerate(shapes):
        function = replace(user, forms={}, members={}, index=index, siblings=members)
        members.append((replace(call.implementation, function=function), member_shape))
    user.members[identity_of(call)] = members


def _evaluate_member(backend: Backend, member: Call, index: int) -> dict[str, Array]:
    try:
        return backend.evaluate(member)
    except NoGradient:
        return {}
    except BadResult as error:
        raise BadResult(f"member {index} of the tuple: {error}") from error
