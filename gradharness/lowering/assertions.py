"""Running a function past its assertions that a result is finite.

Such an assertion hides the very NaN or infinity that is to be judged. So if a call raises, it is
made again with each of those tests answered as if all were well.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from gradharness.errors import is_validation
from gradharness.record.sites import Frame, instruction_here

# What Python must be told, at each place where it asks, for the function to go on.
Answers = dict[Frame | None, bool]


def past_assertions(
    call: Callable[[], Any], answers: Answers, conversions: Sequence[tuple[type, str]]
) -> Any:
    """The `conversions` are the methods that turn an array into a truth value."""
    try:
        return call()
    except Exception as error:
        if not (answers and is_validation(error)):
            raise
    with ExitStack() as stack:
        for kind, name in conversions:
            stack.enter_context(patch.object(kind, name, _answering(getattr(kind, name), answers)))
        return call()


def _answering(convert: Callable[..., Any], answers: Answers) -> Callable[..., Any]:
    def answer(array: Any, *args: Any) -> Any:
        instruction = instruction_here()
        return answers[instruction] if instruction in answers else convert(array, *args)

    return answer
