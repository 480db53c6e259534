"""What a run is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gradharness.results.model import CellKey, Numbers

DEFAULT_EXAMPLES = 128
DEFAULT_TIMEOUT = 120.0


@dataclass(frozen=True)
class Witness:
    """A point that one cell must judge beside its grid, as a results file writes it."""

    inputs: Mapping[str, Numbers]
    params: Mapping[str, str]


@dataclass(frozen=True)
class Request:
    """An empty filter means everything that is available."""

    backends: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()  # names or aliases
    impls: tuple[str, ...] = ()  # names or kinds
    dtypes: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    compiled: bool = False
    level: str | None = None
    seed: int = 0
    examples: int = DEFAULT_EXAMPLES  # Hypothesis points for each op, parameter set and dtype
    spec_paths: tuple[Path, ...] = ()  # more specs: files, or folders of them
    params: Mapping[str, float] = field(default_factory=dict)  # replace the spec's values
    where: str | None = None
    rtol: float = 0.0
    atol: float = 0.0
    witnesses: Mapping[CellKey, tuple[Witness, ...]] = field(default_factory=dict)
    has_baseline: bool = False  # then a crash is traced to the grid or to the search
    timeout: float = DEFAULT_TIMEOUT  # seconds for one call of an implementation
    jobs: int | None = None  # worker processes; None for one a core
    point: Witness | None = None  # judge this point alone
