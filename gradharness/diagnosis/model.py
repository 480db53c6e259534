"""A diagnosis, as objects, as JSON and in words. docs/my-loss-is-nan.md describes each field."""

import linecache
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from textwrap import indent
from typing import Any

from gradharness.mends.writing import Edit
from gradharness.paths import published, shown_place
from gradharness.record.sites import Site
from gradharness.results.model import Culprit
from gradharness.results.wording import plain, point

NO_MEND = "none: no replacement that gradharness knows passed its trial"


class Reach(IntEnum):
    """How far a fault was followed back. Of several diagnoses, the lowest is the one to show."""

    OP = 0
    INPUT = 1
    UPDATE = 2  # of a weight, which may only have passed on another rank's gradient
    NOWHERE = 3
    OTHER_RANK = 4


@dataclass
class Diagnosis:
    culprit: Culprit
    backend: str
    dtype: str = "float32"
    step: int | None = None  # from 0; None for `diagnose`
    element: list[int] | None = None
    called_from: str | None = None  # the user's own line, if the culprit's is in a library
    mend: str | None = None
    edits: list[Edit] = field(default_factory=list)
    reproducer: str | None = None
    rank: int | None = None
    module: str | None = None
    parameter: str | None = None  # the weight or the buffer in which the fault began
    growth: str | None = None
    advice: str | None = None
    lasting: bool = True
    source: str = ""  # the culprit's line, since a notebook's is in no file
    reach: Reach = Reach.OP
    is_overflow: bool = False  # of a gradient, which a smaller loss scale would cure
    replay: Callable[[], dict[str, bytes]] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.source = self.source or linecache.getline(self.culprit.file, self.culprit.line).strip()

    @classmethod
    def unknown(cls, backend: str, site: Site, reason: str, advice: str) -> "Diagnosis":
        edge = f"the loss or a gradient of this step is not finite, but {reason}"
        culprit = Culprit("unknown", site.file, site.line, {}, edge)
        return cls(culprit, backend, advice=advice, reach=Reach.NOWHERE)

    @property
    def precedence(self) -> tuple[bool, Reach, int, int]:
        return not self.lasting, self.reach, self.step or 0, self.rank or 0

    def as_json(self) -> dict[str, Any]:
        """To be published, so its paths are relative to the project."""
        fields = self.as_message()
        del fields["reach"], fields["is_overflow"]
        return fields

    def as_message(self) -> dict[str, Any]:
        """For another process of the run."""
        fields = asdict(replace(self, replay=None))
        del fields["replay"]
        for placed in (fields["culprit"], *fields["edits"]):
            placed["file"] = published(placed["file"])
        return fields

    @classmethod
    def from_message(cls, fields: dict[str, Any]) -> "Diagnosis":
        own: dict[str, Any] = {
            "culprit": Culprit(**fields["culprit"]),
            "edits": [Edit(**x) for x in fields["edits"]],
            "reach": Reach(fields["reach"]),
        }
        return cls(**(fields | own))

    def __str__(self) -> str:
        lines = ["the run diverged", indent(self.growth, "  ")] if self.growth else []
        lines += self._where()
        if self.mend:
            lines += ["mend, tried on this step:", indent(self.mend, "    ")]
        else:
            lines.append(f"mend: {NO_MEND}")
        if self.advice:
            lines.append(f"next: {self.advice}")
        if self.reproducer:
            lines += ["reproducer:", indent(self.reproducer.rstrip(), "    ")]
        return plain("\n".join(lines))

    def _where(self) -> list[str]:
        culprit = self.culprit
        counts = (("rank", self.rank), ("step", self.step))
        when = ", ".join(f"{name} {count}" for name, count in counts if count is not None)
        title = f"{culprit.title} at {shown_place(culprit.file, culprit.line)}"
        lines = [f"{when}: {title}" if when else title]
        if self.source:
            lines.append(f"    {self.source}")
        if self.module:
            lines.append(f"  in the module {self.module}")
        if self.called_from:
            lines.append(f"  called from {self.called_from}")
        where = [f"at element {self.element}"] if self.element else []
        where += [f"where {point(culprit.inputs, {}, self.dtype)}"] if culprit.inputs else []
        return [*lines, "  " + ": ".join(filter(None, [", ".join(where), culprit.edge]))]


class NonFiniteGradient(FloatingPointError):
    """A loss or a gradient under `watch` is NaN or infinite."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis)
        self.diagnosis = diagnosis
