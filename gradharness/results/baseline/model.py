"""A baseline, as objects. docs/baselines.md describes the file."""

from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from gradharness.results.baseline.ran_line import Ran
from gradharness.results.baseline.regions import read_regions
from gradharness.results.model import CellKey, Finding, Witness, grouped
from gradharness.results.regions import zone_of
from gradharness.results.worsening import Footprint

NO_WITNESS = Witness({}, {})


class Row(NamedTuple):
    """What the cells of one implementation share."""

    op: str
    backend: str
    impl: str


@dataclass(frozen=True)
class Entry:
    """One known finding; or, with a footprint, what a known fault does in one cell."""

    cell: CellKey
    outcome: str
    region: str  # with a footprint, all those of its line: see `read_regions`
    witness: Witness
    versions: str = ""  # a specifier for the framework's version; empty for all
    reason: str = ""
    comments: tuple[str, ...] = ()  # the lines above it
    footprint: Footprint | None = None
    terms: str = ""  # what narrowed the grid on which the footprint was measured

    @classmethod
    def of(cls, cell: CellKey, finding: Finding) -> "Entry":
        return cls(cell, finding.outcome, finding.region, Witness(finding.inputs, finding.params))

    @property
    def is_placed(self) -> bool:
        """Whether it knows its own regions, and where it lies in them."""
        return bool(self.footprint and self.footprint.parts)

    @property
    def regions(self) -> tuple[str, ...]:
        if self.footprint is None:
            return (self.region,)
        return tuple(self.footprint.parts) or read_regions(self.region)

    @property
    def zone(self) -> str:
        return zone_of(self.regions[0])

    @property
    def fault(self) -> tuple[object, ...]:
        """Equal for the entries that an update puts on one line."""
        return *self.cell[:4], self.cell.compiled, self.zone, self.terms, self.versions

    def describes(self, finding: Finding) -> bool:
        """An error of the whole cell also stands for one in any of its regions."""
        is_there = self.region == "all" or finding.region in self.regions
        return self.outcome == finding.outcome and is_there

    def holds_for(self, version: str) -> bool:
        if not self.versions:
            return True
        try:
            build = Version(version)
        except InvalidVersion:
            return False
        wanted = SpecifierSet(self.versions)
        # A nightly such as 2.14.0a0 is neither <2.14 nor >=2.14, so it counts as its release.
        if not any(character.isalpha() for character in self.versions):
            build = Version(build.base_version)
        return wanted.contains(build, prereleases=True)


@dataclass
class Baseline:
    entries: list[Entry] = field(default_factory=list)
    devices: dict[str, set[str]] = field(default_factory=dict)  # recorded, by backend
    heading: tuple[str, ...] = ()  # the comments at the top
    closing: tuple[str, ...] = ()  # and those below the last entry
    owners: dict[Row, str] = field(default_factory=dict)  # the user's function behind each
    ran: Ran = field(default_factory=dict)

    def by_cell(self) -> dict[CellKey, list[Entry]]:
        return grouped(self.entries, lambda entry: entry.cell)

    def witnesses(self) -> dict[CellKey, tuple[Witness, ...]]:
        return {
            cell: tuple(entry.witness for entry in entries if entry.witness.inputs)
            for cell, entries in self.by_cell().items()
        }

    def recorded_devices(self, backend: str) -> set[str]:
        """A backend that is never named takes those of the rest: a wrong file excuses nothing."""
        return self.devices.get(backend) or set().union(*self.devices.values())
