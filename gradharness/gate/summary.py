"""The short account of a run: what is broken, where, and what to do; then the totals."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from gradharness.baseline.verdict import Verdict
from gradharness.floats import FORMATS
from gradharness.results.findings import badness, span
from gradharness.results.model import Cell, Finding, Results, grouped
from gradharness.results.numbers import from_numbers
from gradharness.results.wording import (
    allowances,
    backend_facts,
    describe,
    explain_command,
    heading,
    plain,
)
from gradharness.spaces.bands import BANDS
from gradharness.spec.catalogue import BUILT_IN
from gradharness.vocabulary import LEVELS

_MAX_CELLS = 12
_MAX_RANGES = 3
_SAFE_BACKENDS = ("torch", "jax", "warp")
_UNJUDGED = ("unspecified", "error")


def summary(results: Results, verdicts: Sequence[Verdict]) -> str:
    broken = _most_telling_first([verdict for verdict in verdicts if verdict.failing])
    lines = []
    for verdict in broken[:_MAX_CELLS]:
        lines += [*_account(verdict.cell, verdict.failing), ""]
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


def _most_telling_first(broken: list[Verdict]) -> list[Verdict]:
    """Our own and the user's ops lead, and every op has its turn before any has a second."""
    broken.sort(key=lambda v: (v.cell.mode != "reverse", v.cell.dtype != "float32"))
    turns: Counter[tuple[str, str, str]] = Counter()

    def rank(verdict: Verdict) -> tuple[int, ...]:
        cell, findings = verdict.cell, verdict.failing
        turns[row := (cell.op, cell.backend, cell.impl)] += 1
        kind = {"user": 0, "safe": 0, "native": 1}.get(cell.kind, 2)
        return kind, turns[row], -max(badness(finding.outcome) for finding in findings)

    return sorted(broken, key=rank)


def _account(cell: Cell, findings: list[Finding]) -> Iterator[str]:
    yield f"{heading(cell)}  {cell.level}"
    findings = sorted(findings, key=lambda finding: -badness(finding.outcome))
    for outcome, group in itertools.groupby(findings, lambda finding: finding.outcome):
        alike = list(group)
        yield f"  {describe(cell, alike[0])}"
        if ranges := _ranges(cell, alike):
            more = f"; and {len(ranges) - _MAX_RANGES} more" * (len(ranges) > _MAX_RANGES)
            yield f"    {outcome} for {'; '.join(ranges[:_MAX_RANGES])}{more}"
    if findings[0].outcome != "error" and (BUILT_IN / f"{cell.op}.toml").is_file():
        has_safe_op = cell.backend in _SAFE_BACKENDS and cell.kind != "safe"
        use = f"use gradharness.safe.{cell.backend}.{cell.op}, or " if has_safe_op else ""
        yield f"  {use}see: {explain_command(cell, findings[0])}"


def _ranges(cell: Cell, findings: list[Finding]) -> list[str]:
    """With one argument, neighbouring bands join, and so do the two signs."""
    texts = []
    bands: dict[int, list[Finding]] = {}
    for finding in findings:
        place = finding.region.partition(";")[0]
        band = place.lstrip("+-").removesuffix(".mixed")
        if len(finding.extent) == 1 and band in BANDS[1:]:
            bands.setdefault(BANDS.index(band), []).append(finding)
        elif finding.affects:
            note = f" ({place.replace(':', ' ')})" if place.startswith(("edge:", "outside")) else ""
            texts.append("some " * (bool(note) and "<" in finding.affects) + finding.affects + note)
    for _, run in itertools.groupby(enumerate(sorted(bands)), lambda pair: pair[1] - pair[0]):
        members = [finding for _, band in run for finding in bands[band]]
        ((name, value),) = members[0].inputs.items()
        sizes = [size for finding in members for size in from_numbers(finding.extent[name])]
        signs = "".join({finding.region[0] for finding in members})
        subject = f"max|{name}|" if isinstance(value, list) else name
        texts.append(span(FORMATS[cell.dtype], subject, min(sizes), max(sizes), signs))
    return list(dict.fromkeys(texts))


def _undecided(cells: Sequence[Cell]) -> Iterator[str]:
    first: dict[str, str] = {}
    for cell in cells:
        for finding in cell.findings:
            if finding.outcome == "unspecified":
                first.setdefault(cell.op, finding.message)
    for op, message in list(first.items())[:_MAX_RANGES]:
        yield f"{op}: some points are unspecified; {message}"


def _totals(results: Results) -> Iterator[str]:
    rows = grouped(results.cells, lambda c: (c.backend, c.impl if c.kind == "user" else c.kind))
    for (backend, kind), cells in rows.items():
        levels = Counter(cell.level for cell in cells)
        if earned := [f"{levels[level]} {level}" for level in LEVELS if levels[level]]:
            version = backend_facts(results, backend).get("version", "")
            yield f"{backend} {version} {kind}: {', '.join(earned)}"
    if limits := allowances(results, sort=False):
        yield f"these levels hold under {limits}"
    reasons = Counter(cell.not_run for cell in results.cells if cell.not_run)
    for reason, count in reasons.most_common(2):
        yield f"not run: {reason} ({count} cells)"
    if others := sum(count for _, count in reasons.most_common()[2:]):
        yield f"not run for other reasons: {others} cells"
    points = sum(n for c in results.cells for word, n in c.counts.items() if word not in _UNJUDGED)
    differing = f"; admissible answers differ in {len(results.differences):,} places"
    yield f"{points:,} points judged, seed {results.seed}" + differing * bool(results.differences)
