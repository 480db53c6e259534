"""A spec as it is written. Prose is left out of `repr`, which serves as the truth's cache key."""

from collections.abc import Mapping
from dataclasses import dataclass, field

EDGE_KINDS = ("kink", "removable", "infinite_slope", "undefined", "jump", "pole", "at_infinity")


@dataclass(frozen=True)
class Argument:
    name: str
    is_vector: bool = False
    length: int | None = None  # None for a vector of any length


@dataclass(frozen=True)
class Edge:
    name: str
    at: str
    kind: str
    why: str = field(repr=False)
    args: tuple[str, ...]
    value: str | None = None
    gradient: Mapping[str, str] = field(default_factory=dict)
    corners: tuple[str, ...] = ()  # a kink's `hull`, or a jump's `sides`
    admissible: tuple[str, ...] = ()
    has_hessian: bool = True


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    args: tuple[Argument, ...]
    value: str
    domain: str | None = None
    define: Mapping[str, str] = field(default_factory=dict)
    gradient: Mapping[str, str] = field(default_factory=dict)
    scale: Mapping[str, str] = field(default_factory=dict)
    edges: tuple[Edge, ...] = ()
    invariants: tuple[str, ...] = ()
    negative_zero: str | None = None
    unit: tuple[str, ...] = ()
    either_sign: str | None = None
    params: tuple[Mapping[str, float], ...] = field(default=({},), repr=False)
    lengths: tuple[int | None, ...] = field(default=(None,), repr=False)
    summary: str = field(default="", repr=False)
    family: str = field(default="", repr=False)
    aliases: tuple[str, ...] = field(default=(), repr=False)
    origin: str = field(default="", repr=False)  # the file, for messages

    @property
    def arg_names(self) -> tuple[str, ...]:
        return tuple(arg.name for arg in self.args)
