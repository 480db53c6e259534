"""What a diagnosis needs of each framework. Each is imported only once the user has."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gradharness.safe._hooks import reaching_into

if TYPE_CHECKING:
    from gradharness.diagnosis.record import Kernel, Record
    from gradharness.diagnosis.reproducer import Template

BACKENDS = ("torch", "jax", "warp")


@dataclass(frozen=True)
class Framework:
    # Calls a loss function. If its value or gradient is not finite, gives a way to record that.
    evaluate: Callable[[Callable[..., Any], Sequence[Any]], Callable[[], "Record"] | None]
    # Records a function of arrays that all move. Its results are the seeds, with cotangents of 1.
    record: Callable[[Callable[..., Any], Sequence[Any]], "Record"] | None = None
    kernel: Callable[[Callable[..., Any]], "Kernel"] | None = None  # for a function of its arrays
    reproducer: "Template | None" = None
    axis_words: tuple[str, str] = ("axis", "keepdims")
    allowing: Callable[[str], AbstractContextManager[Any]] = nullcontext  # a dtype


def framework_named(backend: str) -> Framework:
    with reaching_into(backend):
        found: Framework = import_module(f"gradharness.diagnosis.{backend}.framework").FRAMEWORK
    return found
