"""Several results as one: from several backends, machines or kinds of run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gradharness.errors import UsageError
from gradharness.results.conditions import merged_options
from gradharness.results.differences import differences
from gradharness.results.model import Cell, Results, table
from gradharness.vocabulary import LEVELS


def merge(runs: Sequence[Results]) -> Results:
    """Of two cells with one key, one that ran beats one that did not, and the worse one stays.

    A sweep's certificate stands beside the sampled cell.
    """
    if not runs:
        raise UsageError("there are no results to merge")
    runs = _without_namesakes(runs)
    cells: dict[tuple[Any, ...], Cell] = {}
    for cell in (cell for run in runs for cell in run.cells):
        if cell.identity not in cells or _weight(cell) >= _weight(cells[cell.identity]):
            cells[cell.identity] = cell
    # The sampled runs speak for the whole, so they come last.
    ordered = sorted(runs, key=_is_sampled)
    notes = {(n.op, n.backend, n.impl): n for run in ordered for n in run.implementations}
    lead = next(filter(_is_sampled, runs), runs[0])
    return Results(
        seed=lead.seed,
        environment=lead.environment | {"backends": _backends(runs)},
        cells=list(cells.values()),
        options=merged_options(runs),
        ops={name: note for run in ordered for name, note in run.ops.items()},
        implementations=list(notes.values()),
        differences=differences(cells.values()),
    )


def _is_sampled(run: Results) -> bool:
    return any(not cell.sweep for cell in run.cells)


def _without_namesakes(runs: Sequence[Results]) -> list[Results]:
    """A function that was checked without a spec is not the op that happens to have its name."""
    with_a_spec = {op for run in runs for op, note in run.ops.items() if note.value}

    def renamed(run: Results) -> Results:
        traced = {op for op, note in run.ops.items() if not note.value}
        if not (names := {op: f"{op}_checked" for op in traced & with_a_spec}):
            return run
        return replace(
            run,
            cells=[replace(cell, op=names.get(cell.op, cell.op)) for cell in run.cells],
            ops={names.get(op, op): note for op, note in run.ops.items()},
            implementations=[replace(n, op=names.get(n.op, n.op)) for n in run.implementations],
        )

    return [renamed(run) for run in runs]


def _weight(cell: Cell) -> int:
    return -1 if cell.level is None else LEVELS.index(cell.level)


def _backends(runs: Sequence[Results]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    versions: dict[str, dict[str, str]] = {}
    for run in runs:
        for name, facts in run.environment.get("backends", {}).items():
            known = merged.setdefault(name, facts | {"devices": {}})
            known["devices"] = table(facts.get("devices")) | known["devices"]
            ran = [cell for cell in run.cells if cell.backend == name and cell.level]
            for scope in {"sweep" if cell.sweep else cell.device for cell in ran}:
                version = str(table(facts.get("versions")).get(scope, facts.get("version", "")))
                first = versions.setdefault(name, {}).setdefault(scope, version)
                # A build tag such as +cpu or +cu130 does not make another release.
                if first.partition("+")[0] != version.partition("+")[0]:
                    raise UsageError(
                        f"the results are of {name} {first!r} and {version!r}, both on {scope}; "
                        "report them apart, or compare them with `gradharness diff`"
                    )
    for name, scopes in versions.items():
        main = scopes.get("cpu") or scopes.get("cuda") or next(iter(scopes.values()))
        merged[name] = {key: value for key, value in merged[name].items() if key != "versions"}
        merged[name]["version"] = main
        if others := {scope: version for scope, version in scopes.items() if version != main}:
            merged[name]["versions"] = others
    return merged
