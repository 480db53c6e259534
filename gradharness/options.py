"""What a run is asked to do, whether by a command, the Python API or the suite."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from gradharness.errors import UsageError, choose
from gradharness.floats import FORMATS
from gradharness.vocabulary import DEVICES, LENGTHS, LEVELS, MODES, SIZES, VARIED

DEFAULT_EXAMPLES = 128
MAX_EXAMPLES = 1_000_000
DEFAULT_TIMEOUT = 120.0

_FILTERS = ("backend", "op", "impl", "dtype", "mode", "device")
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("rtol", "atol", "timeout"), (Real, "a number")),
    **dict.fromkeys(("seed", "examples"), (int, "a whole number")),
    **dict.fromkeys(
        ("level", "where", "sizes", "truth"), (str, "a string, as on the command line")
    ),
    **dict.fromkeys(("baseline", "out", "junit"), (str | PathLike, "a path")),
    "params": (Mapping, 'a dict of numbers, such as {"eps": 1e-6}'),
}


@dataclass(frozen=True)
class Options:
    """An empty filter means everything that is available."""

    backends: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()  # names or aliases
    impls: tuple[str, ...] = ()  # names or kinds
    dtypes: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    wrt: tuple[str, ...] = ()  # the arguments and weights to differentiate by
    fixed: tuple[str, ...] = ()  # what a check at real size may not vary
    truth: str | None = None  # `exact` for that one alone
    compiled: bool = False
    brief: bool = False  # fewer cells of the safe ops and the idioms: see `is_in_brief`
    level: str | None = None
    seed: int = 0
    examples: int = DEFAULT_EXAMPLES  # Hypothesis points for each op, parameter set and dtype
    samples: int | None = None  # of each audited op; None for all
    specs: tuple[Path, ...] = ()  # more of them: files, or folders
    params: Mapping[str, float] = field(default_factory=dict)  # replace the spec's values
    where: str | None = None
    sizes: str = "all"
    lengths: str = "none"  # of vectors and matrices beyond the specs' own: a key of `LENGTHS`
    rtol: float = 0.0
    atol: float = 0.0
    timeout: float = DEFAULT_TIMEOUT  # seconds for one call of an implementation
    jobs: int | None = None  # worker processes; None for one a core
    shard: tuple[int, int] | None = None  # which, from 1, of how many
    scheduler: str | None = None  # the address of a Dask cluster
    baseline: Path | None = None
    update_baseline: bool = False
    strict_baseline: bool = False
    out: Path | None = None
    junit: Path | None = None

    @classmethod
    def given(cls, **keywords: Any) -> "Options":
        """From options under their public names, as users write them. None is the default."""
        values = {name: value for name, value in keywords.items() if value is not None}
        for name, (kind, wanted) in _TYPES.items():
            numbers = values[name].values() if isinstance(values.get(name), Mapping) else ()
            fits = isinstance(values.get(name), kind) and all(isinstance(x, Real) for x in numbers)
            if name in values and not fits:
                raise UsageError(f"{name} must be {wanted}")
        values |= {f"{name}s": _names(values.pop(name)) for name in _FILTERS if name in values}
        values |= {
            name: Path(values[name]) for name in values.keys() & {"baseline", "out", "junit"}
        }
        for name in values.keys() & {"wrt", "fixed"}:
            if not all(isinstance(x, str) for x in _several(values[name])):
                raise UsageError(f'{name} must be a list of names, such as ["sizes"] or ["x"]')
            parts = (part.strip() for text in _several(values[name]) for part in text.split(","))
            values[name] = tuple(filter(None, parts))
        if "shard" in values:
            values["shard"] = _shard(values["shard"])
        values["specs"] = tuple(map(Path, _several(values.get("specs", ()))))
        return cls(**values)

    def lengths_in(self, dtype: str) -> tuple[int, ...]:
        return LENGTHS[self.lengths] if dtype == "float32" or self.lengths == "all" else ()

    def __post_init__(self) -> None:
        for what, names, choices in (
            ("dtype", self.dtypes, FORMATS),
            ("mode", self.modes, MODES),
            ("device", self.devices, DEVICES),
            ("name in fixed:", self.fixed, VARIED),
            ("truth to insist on:", [] if self.truth is None else [self.truth], ["exact"]),
            ("choice of sizes", [self.sizes], SIZES),
            ("choice of lengths", [self.lengths], LENGTHS),
            ("level", [] if self.level is None else [self.level], LEVELS),
        ):
            for name in names:
                choose(what, name, choices)
        if not 0 <= self.examples <= MAX_EXAMPLES:
            raise UsageError(f"--examples must be from 0 to {MAX_EXAMPLES:,}")
        for flag, number in (("--rtol", self.rtol), ("--atol", self.atol)):
            if not 0 <= number < math.inf:
                raise UsageError(f"{flag} must be a finite number of at least 0, not {number}")
        if not self.timeout > 0:
            raise UsageError(f"--timeout must be a positive number of seconds, not {self.timeout}")
        if self.samples is not None and self.samples < 1:
            raise UsageError("--samples must be at least 1")
        if self.jobs is not None and self.jobs < 1:
            raise UsageError("--jobs must be at least 1")
        if self.jobs is not None and self.scheduler is not None:
            raise UsageError("--jobs counts local workers, so it does not go with --scheduler")
        if self.baseline is None and (self.update_baseline or self.strict_baseline):
            flag = "--update-baseline" if self.update_baseline else "--strict-baseline"
            raise UsageError(f"{flag} needs --baseline FILE")


def usual_lengths(is_compiled: object) -> str:
    """For `run` and the shipped suite. A compiler would take seconds for each length."""
    return "none" if is_compiled else "few"


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard {text!r}: write I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def _several(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _names(value: Any) -> tuple[str, ...]:
    """One name or several. A dtype object, such as `torch.float32`, stands for its name."""
    names = (str(getattr(name, "__name__", name)) for name in _several(value))
    return tuple(re.sub(r"^\w+\.(?=b?float\d+$)", "", name) for name in names)
