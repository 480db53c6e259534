"""The results file, as objects. docs/results.md describes each field."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

FORMAT = 1

Item = TypeVar("Item")
Key = TypeVar("Key")

# A float as a string that float() reads back exactly, or a list of them.
Numbers = str | list[str]
# An argument. A matrix is the list of its rows, and so on for more axes.
Input = str | list[Any]


class CellKey(NamedTuple):
    op: str
    backend: str
    impl: str
    device: str
    dtype: str
    mode: str
    compiled: bool

    @property
    def id(self) -> str:
        """A stable, readable name, such as `sinc-jax-native-cpu-float32-reverse`."""
        return "-".join(self[:6]) + ("-compiled" if self.compiled else "")


@dataclass(frozen=True)
class Witness:
    """A point that one cell must judge beside its grid."""

    inputs: Mapping[str, Input]
    params: Mapping[str, str]


@dataclass
class Culprit:
    """The op of a traced function at which a finding arises."""

    op: str  # the name of its spec, if it has one
    file: str
    line: int  # the innermost outside the framework
    inputs: dict[str, Input]  # the op's own, at the witness
    edge: str  # what happens there, in words
    rule: str = ""  # such as `backward`, if the fault is in a custom rule; the line is then its own

    @property
    def title(self) -> str:
        return f"{self.op}.{self.rule}" if self.rule else self.op


@dataclass
class ErrorMap:
    """Where in an array the errors lie, at the sizes at which they were first seen."""

    shape: list[int]  # of the array. Its last axis runs along a row, and the others down the rows
    # A digit for each block of entries: 0 if all are right, up to 9 if all are wrong.
    rows: list[str]


@dataclass
class Finding:
    """The points of one cell that share an outcome and a region."""

    outcome: str
    inputs: dict[str, Input]  # the witness; empty for an `error` that no one point causes
    got: Numbers | None  # a row: see Backend.reproducer
    expected: Numbers | None  # None where no number is right
    reproducer: str
    region: str = ""  # no spaces: `edge:tie`, `outside`, `+tiny`, `+tiny,-huge`, `+small;eps=0.001`
    params: dict[str, str] = field(default_factory=dict)
    count: int = 1
    # For each argument, the least and greatest size |x| (for an array, of its largest entry).
    extent: dict[str, list[str]] = field(default_factory=dict)
    affects: str = ""  # the extent in words: `1e-20 <= x <= 0.0001`
    entry: str = ""  # which numbers `got` holds: `gradient`, `Hessian row 1 of result 3`
    way: str = ""  # the layout or method that gave them
    found_by: str = "grid"  # `grid` (or a baseline's witness), `search` (Hypothesis) or `sweep`
    message: str = ""  # the cause of an `error`; which edge to declare for `unspecified`
    ordinary: bool = True  # whether the witness is of ordinary size
    scattered: bool = False  # whether points that did better lie within the extent too
    # For a band of one number: stretches of sizes with no such point. They may reach beyond it.
    runs: list[list[str]] = field(default_factory=list)
    output: int = 0  # which number of the flattened result is the worst
    culprit: Culprit | None = None  # in a check without a written spec
    mend: str | None = None  # code to write in place of the culprit, if any passed its trial
    overflows: int = 0  # how many of the points have a truth beyond the dtype; sweeps do not count
    # These count the grid alone, so no seed or baseline moves them. None if not measured.
    width: int | None = None  # how many points
    depth: str | None = None  # the mean of log10(error in ULP), where the answers are finite
    deepest: str | None = None  # the greatest of those logarithms
    deepest_at: dict[str, Input] | None = None  # the point that has it
    # Where they lie: for each argument, its size at evenly spaced quantiles, or at every point.
    quantiles: dict[str, list[str]] | None = None
    truth: str = "exact"  # or `float64` or `differences`, whose witness is a recipe and no inputs
    recipe: dict[str, Any] | None = None
    error_map: ErrorMap | None = None
    confirmed: bool = False  # in an audit: its reproducer also shows it by plain differences


@dataclass
class Answer:
    """What a cell returned at one point of an edge. Every cell of a dtype has the same points."""

    edge: str  # an edge's name, or `outside`
    inputs: dict[str, Input]
    params: dict[str, str]
    got: Numbers  # all numbers of the point, flattened
    expected: Numbers | None
    outcome: str


@dataclass
class Cell:
    op: str
    backend: str
    impl: str
    device: str
    dtype: str
    mode: str
    compiled: bool
    level: str | None = None
    not_run: str | None = None
    counts: dict[str, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # see `in_order`
    kind: str = "native"
    max_ulp: str | None = None  # among points where the truth and the answer are finite
    answers: list[Answer] = field(default_factory=list)  # in value, reverse and forward
    plot: dict[str, Any] | None = None  # in reverse
    sweep: dict[str, Any] | None = None  # the certificate, if every input of a range was judged
    left_out: list[str] = field(default_factory=list)  # parameter sets, lengths or points not run
    other_sizes: dict[str, int] = field(default_factory=dict)  # the counts that `--sizes` left out
    more_plots: list[dict[str, Any]] = field(default_factory=list)  # for further parameter sets
    rejected: int = 0  # the passes that are inputs outside the domain, at which it raised
    without_value: int = 0  # the others outside it; counted only without a written spec
    truth: str = "exact"  # the strongest that judged it: or `float64`, or `differences`

    @property
    def key(self) -> CellKey:
        return CellKey(
            self.op, self.backend, self.impl, self.device, self.dtype, self.mode, self.compiled
        )

    @property
    def identity(self) -> tuple[Any, ...]:
        """What makes it the same cell in another run. A sweep is one only over the same range."""
        sweep = table(self.sweep)
        return (*self.key, self.sweep is not None, str(sweep.get("lo")), str(sweep.get("hi")))


@dataclass
class EdgeNote:
    name: str
    at: str
    kind: str
    why: str
    args: list[str]
    admissible: str  # in words


@dataclass
class OpNote:
    """What a report needs of a spec. Formulas are in the syntax of specs."""

    args: list[str]
    value: str
    summary: str = ""
    family: str = ""
    aliases: list[str] = field(default_factory=list)
    vectors: list[str] = field(default_factory=list)  # the arguments that are vectors
    params: list[dict[str, str]] = field(default_factory=list)
    define: dict[str, str] = field(default_factory=dict)
    domain: str | None = None
    gradient: dict[str, str] = field(default_factory=dict)
    edges: list[EdgeNote] = field(default_factory=list)
    matrices: list[str] = field(default_factory=list)
    measures: str = ""  # what is judged, if it is not the result as the op returns it


@dataclass
class ImplementationNote:
    op: str
    backend: str
    impl: str
    kind: str
    source: str
    preamble: str = ""
    why: str = ""
    mend: str = ""


@dataclass
class Difference:
    """Admissible answers that differ at one point, between cells that differ in one respect."""

    op: str
    dtype: str
    edge: str
    inputs: dict[str, Input]
    params: dict[str, str]
    between: str  # backend, mode, compiled or device
    answers: dict[str, Numbers]  # by cell id


@dataclass
class Results:
    seed: int
    # {"gradharness", "python", "platform", "cpu", "date",
    #  "backends": {name: {"version", "devices": {"cpu": ..., "cuda": ...}}}}
    environment: dict[str, Any]
    cells: list[Cell]
    # {"examples", "level", "where", "sizes", "rtol", "atol", "params"}
    options: dict[str, Any] = field(default_factory=dict)
    ops: dict[str, OpNote] = field(default_factory=dict)
    implementations: list[ImplementationNote] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)


def table(value: Any) -> dict[str, Any]:
    """A free-form part of a results file as a table, whatever it really holds."""
    return value if isinstance(value, dict) else {}


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
