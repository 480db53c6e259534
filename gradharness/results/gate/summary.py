"""The short account of a run: what is broken, where, and what to do; then the totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from gradharness import plugins
from gradharness.dropin.table import paths_of
from gradharness.exact.spec.catalogue import BUILT_IN
from gradharness.results.baseline.verdict import Verdict
from gradharness.results.findings import badness, in_order, is_fault
from gradharness.results.model import Cell, Finding, Results, grouped
from gradharness.results.ranges import ranges_in_words
from gradharness.results.wording import (
    allowances,
    backend_facts,
    blamed,
    describe,
    explain_command,
    heading,
    plain,
    plural,
    undecided,
)
from gradharness.safe._formulas import ops_for
from gradharness.vocabulary import LEVELS, OUTCOMES

_MAX_CELLS = 12
_MAX_UNDECIDED = 3
_MAX_LEFT_OUT = 6
_MAX_ARRAYS = 4
_UNJUDGED = ("unspecified", "error")


def summary(results: Results, verdicts: Sequence[Verdict]) -> str:
    broken = _most_telling_first([verdict for verdict in verdicts if verdict.failing])
    lines = [*accounts(results, broken[:_MAX_CELLS])]
    if len(broken) > _MAX_CELLS:
        ops = list(dict.fromkeys(verdict.cell.op for verdict in broken[_MAX_CELLS:]))
        named = ", ".join(ops[:10]) + ", ..." * (len(ops) > 10)
        rest = len(broken) - _MAX_CELLS
        lines += [f"and {rest} more cells ({named}): narrow with --op, or use --out", ""]
    lines += _undecided(results.cells)
    lines += _totals(results)
    if broken:
        lines.append(f"{len(broken)} cell(s) fall short of the level demanded")
    return plain("\n".join(lines))


def accounts(results: Results, broken: Sequence[Verdict]) -> Iterator[str]:
    for verdict in broken:
        yield from (*_account(verdict.cell, verdict.failing), *_advice(results, verdict), "")


def _most_telling_first(broken: list[Verdict]) -> list[Verdict]:
    """Our own and the user's ops lead, and every op has its turn before any has a second."""
    broken.sort(key=lambda v: (v.cell.mode != "reverse", v.cell.dtype != "float32"))
    turns: Counter[tuple[str, str, str]] = Counter()

    def rank(verdict: Verdict) -> tuple[int, ...]:
        cell, findings = verdict.cell, verdict.failing
        turns[row := (cell.op, cell.backend, cell.impl)] += 1
        kind = {"user": 0, "safe": 0, "native": 1}.get(cell.kind, 2)
        return (
            kind,
            not any(f.ordinary for f in findings),
            turns[row],
            -max(badness(finding.outcome) for finding in findings),
        )

    return sorted(broken, key=rank)


def _account(cell: Cell, findings: list[Finding]) -> Iterator[str]:
    findings = in_order(findings)
    if (truth := findings[0].truth) == "exact":
        yield f"{heading(cell)}  {cell.level or 'not run'}"
    else:
        is_renamed = cell.impl.partition(".")[0] != cell.op
        yield f"{heading(cell, with_impl=is_renamed)}  {cell.level}  (truth: {truth})"
    for (outcome, *_), alike in grouped(findings, _kind_of_fault).items():
        yield f"  {describe(cell, alike[0])}"
        yield from (f"    {line}" for line in blamed(alike[0], cell.dtype))
        if alike[0].mend:
            yield from ("    mend:", *(f"      {line}" for line in alike[0].mend.splitlines()))
        if others := [str(x.recipe["array"]) for x in alike[1:] if x.recipe and x.entry]:
            yield f"    {outcome} also in {', '.join(others[:_MAX_ARRAYS])}" + (
                f" and {len(others) - _MAX_ARRAYS} more" if others[_MAX_ARRAYS:] else ""
            )
        if ranges := ranges_in_words(cell, alike):
            yield f"    {outcome} for {ranges}"


def _advice(results: Results, verdict: Verdict) -> Iterator[str]:
    cell, first = verdict.cell, in_order(verdict.failing)[0]
    is_explicable = first.inputs and first.outcome != "error" and not first.culprit
    if not is_explicable or not (BUILT_IN / f"{cell.op}.toml").is_file():
        return
    has_safe_op = plugins.is_ours(cell.backend) and cell.kind != "safe"
    has_safe_op = has_safe_op and cell.op in ops_for(cell.backend)
    use = f"use gradharness.safe.{cell.backend}.{cell.op}, or " if has_safe_op else ""
    # A safe op has its own defaults, so only a drop-in can take a native call's place.
    if cell.kind == "native" and (paths := paths_of(cell.op, cell.backend)):
        use = f"use gradharness.dropin.{paths[0]}, or "
    yield f"  {use}see: {explain_command(cell, first)}"
    for note in results.implementations if has_safe_op else ():
        if (note.op, note.backend, note.kind) == (cell.op, cell.backend, "safe") and note.mend:
            yield f"  {note.mend}"


def _kind_of_fault(finding: Finding) -> tuple[Any, ...]:
    culprit = finding.culprit
    place = culprit and (culprit.op, culprit.file, culprit.line)
    return (
        finding.outcome,
        finding.ordinary,
        place,
        finding.recipe and (finding.way, finding.message),
    )


def _undecided(cells: Sequence[Cell]) -> Iterator[str]:
    doubtful = [cell for cell in cells if cell.counts.get("unspecified")]
    for cell in doubtful[:_MAX_UNDECIDED]:
        yield f"{heading(cell)}: {undecided(cell)}"
    if len(doubtful) > _MAX_UNDECIDED:
        yield f"and {plural(len(doubtful) - _MAX_UNDECIDED, 'more cell')} with unspecified points"


def _other_sizes(cells: Sequence[Cell]) -> Iterator[str]:
    counts = sum((Counter(cell.other_sizes) for cell in cells), Counter[str]())
    faults = [
        f"{counts[word]:,} {word}" for word in OUTCOMES[::-1] if is_fault(word) and counts[word]
    ]
    if counts:
        shown = ", ".join(faults) or "no fault"
        yield f"--sizes all would show {shown} in {plural(counts.total(), 'more point')}"


def _outside(cells: Sequence[Cell]) -> Iterator[str]:
    if count := sum(cell.rejected for cell in cells):
        yield f"outside the domain: {plural(count, 'input')} that raised"
    if count := sum(cell.without_value for cell in cells):
        yield f"outside the domain: {plural(count, 'input')} with no value, as under a full mask"


def _totals(results: Results) -> Iterator[str]:
    rows = grouped(results.cells, lambda c: (c.backend, c.impl if c.kind == "user" else c.kind))
    for (backend, kind), cells in rows.items():
        levels = Counter(cell.level for cell in cells)
        if earned := [f"{levels[level]} {level}" for level in LEVELS if levels[level]]:
            version = backend_facts(results, backend).get("version", "")
            yield f"{backend} {version} {kind}: {', '.join(earned)}"
    if limits := allowances(results, sort=False):
        yield f"these levels hold under {limits}"
    yield from _other_sizes(results.cells)
    yield from _outside(results.cells)
    reasons = Counter(cell.not_run for cell in results.cells if cell.not_run)
    for reason, count in reasons.most_common(2):
        yield f"not run: {reason} ({count} cells)"
    if others := sum(count for _, count in reasons.most_common()[2:]):
        yield f"not run for other reasons: {others} cells"
    own = (part for cell in results.cells if cell.kind == "user" for part in cell.left_out)
    yield from (f"left out: {part}" for part in list(dict.fromkeys(own))[:_MAX_LEFT_OUT])
    points = sum(n for c in results.cells for word, n in c.counts.items() if word not in _UNJUDGED)
    differing = f"; admissible answers differ in {len(results.differences):,} places"
    yield f"{points:,} points judged, seed {results.seed}" + differing * bool(results.differences)
