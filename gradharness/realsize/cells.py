"""From a survey of whole arrays to cells."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from gradharness.realsize.findings import Scripter, findings_of
from gradharness.realsize.numbers import is_floating
from gradharness.realsize.survey import ArraySurvey, ArrayTally
from gradharness.results.findings import in_order
from gradharness.results.model import Cell, CellKey, Culprit
from gradharness.vocabulary import OUTCOMES, level_of

_MOST_NAMED = 4


def surveyed(
    survey: ArraySurvey,
    key: CellKey,
    modes: Collection[str],
    script: Scripter,
    whole: Culprit | None = None,
    watch: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Iterator[Cell]:
    """The key's cell in each mode. Without `whole`, no line is blamed."""
    tally = ArrayTally()
    for _ in survey.run(key.dtype, modes, True, tally, watch):
        pass
    for mode in modes:
        yield cell_of(survey, tally, key._replace(mode=mode), script, whole)


def cell_of(
    survey: ArraySurvey, tally: ArrayTally, key: CellKey, script: Scripter, whole: Culprit | None
) -> Cell:
    cell = Cell(*key, kind="user", truth=tally.example.truth or "exact")
    if key.mode in tally.not_run or not tally.counts[key.mode]:
        return replace(cell, not_run=tally.not_run.get(key.mode, "no input satisfies --where"))
    cell.counts = _in_order(tally.counts[key.mode])
    cell.level = level_of(cell.counts)
    cell.findings = in_order(findings_of(survey, tally, key.dtype, key.mode, whole, script))
    if key.mode != "forward":
        cell.rejected, cell.without_value = tally.rejected, tally.without_value
    cell.left_out = _left_out(survey, tally) if key.mode != "value" else []
    return cell


def as_second(cell: Cell, route: str) -> Cell:
    """For the cell of a function that takes a derivative by this route."""
    way = f"by {cell.mode} mode over {route}"
    findings = [replace(x, way=f"{way}, {x.way}") for x in cell.findings]
    return replace(cell, mode="second", findings=findings)


def together(cells: Iterable[Cell]) -> Cell:
    """Parts of one cell. Of the findings that share an outcome and a region, one stands for all."""
    parts = list(cells)
    first, *others = [cell for cell in parts if cell.counts] or parts[:1]
    cell = replace(first, findings=list(first.findings))
    for other in others:
        cell.counts = _in_order(Counter(cell.counts) + Counter(other.counts))
        cell.rejected += other.rejected
        cell.without_value += other.without_value
        cell.left_out = list(dict.fromkeys([*cell.left_out, *other.left_out]))
        places = {(x.outcome, x.region): k for k, x in enumerate(cell.findings)}
        for finding in other.findings:
            if (place := places.get((finding.outcome, finding.region))) is None:
                cell.findings.append(finding)
            else:
                known = cell.findings[place]
                leading = finding if finding.confirmed and not known.confirmed else known
                cell.findings[place] = replace(leading, count=known.count + finding.count)
    return replace(cell, level=level_of(cell.counts), findings=in_order(cell.findings))


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {word: counts[word] for word in OUTCOMES if counts[word]}


def _left_out(survey: ArraySurvey, tally: ArrayTally) -> list[str]:
    subject, reference = survey.subject, survey.reference
    held = [x for x in subject.leaves.values() if is_floating(x.example) and not x.moves]
    unpaired = reference.unpaired if reference else []
    lists = {
        "not differentiated": [leaf.name for leaf in held],
        "without a gradient": [name for name in tally.example.unreached if name not in unpaired],
        "without a counterpart in the spec": unpaired,
    }
    lines = [f"{_listed(names)}: {why}" for why, names in lists.items() if names]
    return [*lines, *subject.left_out]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
