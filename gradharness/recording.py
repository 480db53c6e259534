"""What a backend adds so that its functions can be checked without a spec, and diagnosed.

docs/adding-a-backend.md shows how.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gradharness.backends import registry
from gradharness.backends.base import Implementation
from gradharness.backends.users import UserFunction
from gradharness.errors import UsageError
from gradharness.floats import FORMATS, Floats
from gradharness.inputs.example import Example
from gradharness.lowering.assertions import Answers, past_assertions
from gradharness.lowering.elementwise import formula_for
from gradharness.lowering.explore import Tracer
from gradharness.lowering.ops import Lowering
from gradharness.lowering.path import Path
from gradharness.record.model import Array, Kernel, Op, Record, is_inexact
from gradharness.record.sites import CALLER, here
from gradharness.safe._hooks import reaching_into

if TYPE_CHECKING:
    from gradharness.realsize.subject import Request, Subject

__all__ = ["Op", "Record", "Recorder", "formula_for", "here"]


@dataclass(frozen=True)
class Binding:
    """A user's function with its held arguments put in. It takes the varied arrays alone."""

    implementation: Implementation  # for the backend to call
    tracer: Tracer | None = None  # None if the backend has no recorder
    record_at: Callable[[Sequence[Array]], Record] | None = None
    held: Sequence[Any] = ()
    definition: str = ""  # of `bound`, from `checked` and `held`, for reproducers


class Recorder(ABC):
    name: str  # the backend's
    # Defines `bound`, which gives one floating array of the `first` argument's dtype, or a tuple.
    binding = "def bound({names}):\n    return {call}\n"
    # The methods that turn an array into a truth value, with their classes.
    truth_methods: Sequence[tuple[type, str]] = ()
    # Makes a kernel of a function of the framework's arrays. Mends need it, and safe ops.
    kernel: Callable[[Callable[..., Any]], Kernel] | None = None
    axis_words = ("axis", "keepdims")

    @abstractmethod
    def record(self, function: Callable[..., Any], record: Record) -> None:
        """Call the function on the record's arguments, add each op, and set the results."""

    def lower(self, op: Op, lowering: Lowering) -> Sequence[Array | None] | None:
        """An op's results as arrays of nodes. With None, its formula is taken."""
        return None

    def prove(self) -> None:  # noqa: B027
        """Raise unless each private hook fires."""

    def native(self, array: Any) -> Any:
        """A held array, which may be another framework's, as one that this framework takes."""
        return array

    def computing(self, dtype: str) -> AbstractContextManager[object]:
        """The settings under which a checked function is recorded, and its ops run again."""
        return nullcontext()

    def calling(self) -> AbstractContextManager[object]:
        """Those under which the backend calls it too."""
        return nullcontext()

    def example_for(self, function: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments, with an array for each Python number that stands for one."""
        return args

    def is_all_exact(self, function: Any) -> bool:
        """Whether it has no size, layout or weight, so that the exact truth sees all of it."""
        return False

    def subject(self, request: "Request") -> "Subject | None":
        """The function with its example, for a check at its real size."""
        return None

    def reproducer(
        self, code: str, inputs: Mapping[str, Array], moving: Sequence[str], seed: float
    ) -> str | None:
        """A script that prints an op's result, and its gradient by the moving inputs."""
        return None

    def replay_files(self, step: Record) -> dict[str, bytes]:
        """By their names: `replay.py`, which runs the step again elsewhere, and what that reads."""
        return {}

    def failing_step(
        self, function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
    ) -> Callable[[], Record] | None:
        """For `diagnose`: a way to record the call, unless its loss and gradient are finite."""
        arrays = {k: np.asarray(x) for k, x in enumerate(args) if is_inexact(np.asarray(x))}

        def of_arrays(*given: Any) -> Any:
            moved = dict(zip(arrays, given, strict=True))
            return function(*(moved.get(*each) for each in enumerate(args)))

        record = self.recorded(of_arrays, [*arrays.values()], [names[k] for k in arrays])
        if not record.results or not is_inexact(loss := record.numbers[record.results[0]]):
            raise UsageError("the loss function must return a floating array")
        step = record.seeded({record.results[0]: np.ones_like(loss)})
        return None if step.is_finite() else lambda: step

    def recorded(
        self, function: Callable[..., Any], arrays: Sequence[Array], names: Sequence[str] = ()
    ) -> Record:
        self.record(function, record := Record.starting_from(self.name, arrays, names))
        return record

    def bind(self, user: Implementation, example: Example) -> Binding:
        held, names = [*map(self.native, example.held)], list(example.args.spaces)
        parameters = ", ".join(f"_{k}" for k in range(len(names)))
        call = f"checked({example.call})"
        definition = self.binding.format(names=parameters, first="_0", call=call)
        is_wrapped = isinstance(own := user.function, UserFunction)
        scope = {"checked": own.function if isinstance(own, UserFunction) else own, "held": held}
        exec(compile(definition, CALLER, "exec"), scope)
        checked: Any = scope["bound"]
        answers: Answers = {}

        def function(*args: Any) -> Any:
            with self.calling():
                return past_assertions(partial(checked, *args), answers, self.truth_methods)

        def tracer(path: Path, nodes: list[Array], numbers: list[Floats]) -> list[Array]:
            record = Record.starting_from(
                self.name, (np.asarray(path.fmt.cast(x)) for x in numbers)
            )
            path.answers, path.repairs = answers, record.repairs
            given = dict(zip(record.arguments, nodes, strict=True))
            with self.calling(), self.computing(path.fmt.name):
                lowering = Lowering(record, path, self.lower, given)
                return lowering.results_of(partial(self.record, checked))

        # Our backends keep what they learn of a user's function in a wrapper.
        called = UserFunction(function, None) if is_wrapped else function
        bound = replace(user, function=called, one_sample=True)
        return Binding(
            bound, tracer, partial(self.recorded, function, names=names), held, definition
        )


def as_literal(array: Array) -> str:
    """As nested lists, in the fewest digits that give the same numbers."""
    if array.ndim:
        return f"[{', '.join(as_literal(array[k, ...]) for k in range(len(array)))}]"
    if array.dtype.name not in FORMATS:
        return repr(array.item()) if np.isfinite(array) else f'complex("{array.item()}")'
    number = float(FORMATS[array.dtype.name].short(float(array)))
    return repr(number) if np.isfinite(number) else f'float("{number}")'


@cache
def recorder_of(backend: str) -> Recorder | None:
    """With its hooks proved."""
    with reaching_into(backend):
        recorder: Recorder | None = registry.backend_class(backend).recorder()
    if recorder:
        recorder.prove()
    return recorder
