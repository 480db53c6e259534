"""A diagnosis, as objects, as JSON and in words. docs/my-loss-is-nan.md describes each field."""

import linecache
from dataclasses import asdict, dataclass, field
from textwrap import indent
from typing import Any

from gradharness.mends.writing import Edit
from gradharness.paths import published, shown_place
from gradharness.results.model import Culprit
from gradharness.results.wording import plain, point

NO_MEND = "none: no replacement that gradharness knows passed its trial"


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

    def as_json(self) -> dict[str, Any]:
        """To be published, so its paths are relative to the project."""
        fields = asdict(self)
        for placed in (fields["culprit"], *fields["edits"]):
            placed["file"] = published(placed["file"])
        return fields

    def __str__(self) -> str:
        culprit = self.culprit
        when = "" if self.step is None else f"step {self.step}: "
        lines = [f"{when}{culprit.title} at {shown_place(culprit.file, culprit.line)}"]
        if source := linecache.getline(culprit.file, culprit.line).strip():
            lines.append(f"    {source}")
        if self.called_from:
            lines.append(f"  called from {self.called_from}")
        where = [f"at element {self.element}"] if self.element else []
        where += [f"where {point(culprit.inputs, {}, self.dtype)}"] if culprit.inputs else []
        lines.append("  " + ": ".join(filter(None, [", ".join(where), culprit.edge])))
        if self.mend:
            lines += ["mend, tried on this step:", indent(self.mend, "    ")]
        else:
            lines.append(f"mend: {NO_MEND}")
        if self.reproducer:
            lines += ["reproducer:", indent(self.reproducer.rstrip(), "    ")]
        return plain("\n".join(lines))


class NonFiniteGradient(FloatingPointError):
    """A loss or a gradient under `watch` is NaN or infinite."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis)
        self.diagnosis = diagnosis
