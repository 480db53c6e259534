"""A spec as it is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gradharness.errors import UsageError
from gradharness.exact.expr.library import MAX_LENGTH
from gradharness.exact.spaces.space import Shape, Space

USUAL_LENGTH = 3


@dataclass(frozen=True)
class Argument:
    name: str
    kind: type[Space]
    axes: tuple[int | None, ...]  # None for `n`, which takes each of the spec's lengths

    def space(self, length: int | None) -> Space:
        return self.kind(tuple(axis or length or 1 for axis in self.axes))

    def refuse_large(self, length: int | None) -> None:
        if (space := self.space(length)).size > MAX_LENGTH:
            raise UsageError(
                f"{self.name} has shape {space.shape}, but may have at most {MAX_LENGTH} entries"
            )


@dataclass(frozen=True)
class StatedEdge:
    name: str
    at: str
    kind: str
    why: str
    args: tuple[str, ...]
    value: str | None = None
    gradient: Mapping[str, str] = field(default_factory=dict)
    corners: tuple[str, ...] = ()  # a kink's `hull`, or a jump's `sides`
    admissible: tuple[str, ...] = ()
    has_hessian: bool = True
    derived: bool = False  # it only says where and why, and leaves the truth to limits


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    args: tuple[Argument, ...]
    value: str
    domain: str | None = None
    define: Mapping[str, str] = field(default_factory=dict)
    gradient: Mapping[str, str] = field(default_factory=dict)
    scale: Mapping[str, str] = field(default_factory=dict)
    edges: tuple[StatedEdge, ...] = ()
    invariants: tuple[str, ...] = ()
    negative_zero: str | None = None
    either_sign: str | None = None
    factors: str | None = None  # how an implementation's tuple becomes the value
    params: tuple[Mapping[str, float], ...] = ({},)
    lengths: tuple[int | None, ...] = (None,)
    summary: str = ""
    measures: str = ""  # a name for the value, where it is made of the op's results
    family: str = ""
    aliases: tuple[str, ...] = ()
    origin: str = ""  # the file, for messages

    @property
    def arg_names(self) -> tuple[str, ...]:
        return tuple(arg.name for arg in self.args)

    def length_for(self, shapes: Mapping[str, Shape]) -> int | None:
        """The `n` at which the arguments have these shapes. One number is also a vector of one."""
        length = None
        for arg in self.args:
            given = shapes[arg.name]
            if given in ((), (1,)) and len(arg.axes) < 2:
                given = (1,) * len(arg.axes)
            if length is None and None in arg.axes and len(given) == len(arg.axes):
                length = given[arg.axes.index(None)]
            if given != arg.space(length).shape:
                wanted = str(tuple(axis or length or "n" for axis in arg.axes)).replace("'", "")
                raise UsageError(f"{self.name}: {arg.name} must have shape {wanted}, not {given}")
        return length
