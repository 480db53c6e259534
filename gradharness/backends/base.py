"""What a backend is: numpy arrays in, numpy arrays out, and no knowledge of specs or verdicts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from gradharness.errors import UsageError, describe
from gradharness.vocabulary import DEVICES, MODES


class NotRun(Exception):
    """The framework or function does not offer this op, dtype or mode. The message says why."""


def reason_for(error: Exception) -> str:
    """Our own errors are worded for the user. Any other needs its type."""
    return str(error) if isinstance(error, UsageError | NotRun) else describe(error)


class BadResult(Exception):
    """An implementation's result has the wrong shape or dtype, or no gradient."""


@dataclass(frozen=True)
class Stall:
    """Inputs at which one call runs for minutes, and so would cost the whole cell."""

    at: Callable[..., NDArray[Any]]  # of the arguments in float64, for each point
    why: str
    devices: tuple[str, ...] = DEVICES
    modes: tuple[str, ...] = MODES


@dataclass(frozen=True)
class Implementation:
    """One way to compute an op. It is called as `function(*arguments, **parameters)`."""

    op: str
    function: Callable[..., Any]
    name: str = "native"  # letters, digits and `_.-`; unique among one op's implementations
    kind: str = "native"  # native, safe, idiom or user
    source: str = ""  # an expression that gives the function, for reproducers
    preamble: str = ""  # the imports and definitions that `source` needs
    params: Mapping[str, float] | None = None  # the only parameter values that it computes
    lengths: tuple[int, ...] | None = None  # the only lengths `n` that it takes
    why: str = ""  # for an idiom: why it breaks
    mend: str = (
        ""  # what to write instead of an idiom, or of a safe op whose input may leave its domain
    )
    stall: Stall | None = None
    one_sample: bool = False  # it takes one point and no batch, as a function with `like` does


@dataclass(frozen=True)
class Call:
    """One batch for one implementation."""

    implementation: Implementation
    mode: str
    dtype: str
    args: Mapping[str, NDArray[Any]]  # in order, of `dtype`; the points lie on the first axis
    params: Mapping[str, float] = field(default_factory=dict)
    result_shape: tuple[int, ...] = ()  # of one point's result
    device: str = "cpu"
    compiled: bool = False
    ways: tuple[str, ...] | None = None  # run only these keys of `evaluate`'s answer
    # If the result is a tuple of unlike arrays, their shapes. `result_shape` is then flat.
    result_parts: tuple[tuple[int, ...], ...] = ()
    cotangent: float = 1.0  # in `reverse`; another only if the backend `takes_cotangents`
    # The size of the tangent in `forward`, and of both seeds in `second`, if it `takes_tangents`.
    tangent: float = 1.0


class Backend(ABC):
    """One framework.

    Flatten a point's arguments, in order, into n numbers, and its result into m. For p points,
    `evaluate` gives arrays of the call's dtype and of these shapes:

        value                       (p, m)
        reverse, forward, masked    (p, m, n)
        second                      (p, m, n, n)
    """

    name: str
    # Points in a sweep's call: enough to hide the cost of calling, and a power of two.
    sweep_batch = 2**21
    # Whether `evaluate` and `reproducer` heed `Call.cotangent`. If not, `scaled` is not run.
    takes_cotangents = False
    takes_tangents = False  # the same for `Call.tangent`
    # Whether a bad input may trip an assert on the GPU. If so, each batch runs on the CPU first.
    asserts_on_gpu = True

    @abstractmethod
    def version(self) -> str:
        """The framework's version."""

    def device_versions(self) -> dict[str, str]:
        """For a device whose compiler comes in a package of its own, a version that names it."""
        return {}

    def devices(self) -> dict[str, str]:
        """The devices present, `cpu` and perhaps `cuda`, each with a description."""
        return {"cpu": "CPU"}

    def flushes(self, dtype: str, device: str, compiled: bool) -> bool:
        """Whether a probe shows that arithmetic flushes subnormals to zero."""
        return False

    def flushes_in(self, call: Call) -> bool:
        """The same for one call, where that depends on its mode or its op."""
        return self.flushes(call.dtype, call.device, call.compiled)

    @abstractmethod
    def implementations(self) -> Sequence[Implementation]:
        """The framework's own ops, our safe ops and the idioms."""

    def adopt(
        self, op: str, function: Any, name: str, source: str, preamble: str
    ) -> Implementation:
        """A user's function as an implementation."""
        return Implementation(op, function, name, "user", source, preamble)

    def adapted(self, implementation: Implementation, form: str) -> Implementation:
        """For an op that takes complex numbers or gives factors: one on real arrays alone."""
        return implementation

    def prepare(self, calls: Sequence[Call]) -> None:  # noqa: B027
        """A chance to compile together what will be asked next. Each call holds one point."""

    @classmethod
    def recorder(cls) -> Any:
        """A `gradharness.recording.Recorder`, for `like`, `diagnose` and `watch`; or None."""
        return None

    @classmethod
    def watching(cls, session: Any) -> AbstractContextManager[object]:
        """Within this, tell the session of each step whose loss or gradient is not finite."""
        return nullcontext()

    @abstractmethod
    def evaluate(self, call: Call) -> dict[str, NDArray[Any]]:
        """One array for each way of running the call (a memory layout, a way to a Hessian).

        The worst way counts. Raise `NotRun` for what is not offered; any other exception is the
        implementation's `error`.
        """

    @abstractmethod
    def reproducer(self, call: Call, way: str, output: int, row: int) -> str:
        """A standalone script for a call of one point.

        It prints one line of floats with spaces between: of `evaluate(call)[way]`, the numbers
        `[0]` in `value`, `[0, output, row]` in `second`, and `[0, output]` in the other modes.
        """
