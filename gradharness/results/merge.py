"""Several results as one: from several backends, machines or kinds of run."""

from collections.abc import Sequence
from typing import Any

from gradharness.errors import UsageError
from gradharness.results.differences import differences
from gradharness.results.model import Cell, Results, table
from gradharness.vocabulary import LEVELS

_TERMS = {
    "where": "--where",
    "sizes": "--sizes",
    "rtol": "--rtol",
    "atol": "--atol",
    "params": "--param",
}


def merge(runs: Sequence[Results]) -> Results:
    """Of two cells with one key, one that ran beats one that did not, and the worse one stays.

    A sweep's certificate stands beside the sampled cell.
    """
    if not runs:
        raise UsageError("there are no results to merge")
    cells: dict[tuple[Any, ...], Cell] = {}
    for cell in (cell for run in runs for cell in run.cells):
        if cell.identity not in cells or _weight(cell) >= _weight(cells[cell.identity]):
            cells[cell.identity] = cell
    # The sampled runs speak for the whole, so they come last.
    ordered = sorted(runs, key=_is_sampled)
    notes = {(n.op, n.backend, n.impl): n for run in ordered for n in run.implementations}
    lead = next(filter(_is_sampled, runs), runs[0])
    for run in filter(_is_sampled, runs):
        _refuse_other_terms(lead, run)
    return Results(
        seed=lead.seed,
        environment=lead.environment | {"backends": _backends(runs)},
        cells=list(cells.values()),
        options=lead.options,
        ops={name: note for run in ordered for name, note in run.ops.items()},
        implementations=list(notes.values()),
        differences=differences(cells.values()),
    )


def _is_sampled(run: Results) -> bool:
    return any(not cell.sweep for cell in run.cells)


def _refuse_other_terms(one: Results, other: Results) -> None:
    """One report states one set of allowances, and would hide the other's."""
    for name, flag in _TERMS.items():
        terms = [run.options.get(name) for run in (one, other)]
        first, second = (None if term in ("0.0", {}, 0, "all") else term for term in terms)
        if first != second:
            raise UsageError(
                f"the results differ in {flag} ({first!r}, {second!r}); report them apart"
            )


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
