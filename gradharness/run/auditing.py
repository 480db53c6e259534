"""An audit of a framework's own ops, spread over workers. A crash or a hang costs one sample."""

import gc
import itertools
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gradharness.audit.auditor import Auditor, OpCall, auditor_of
from gradharness.audit.judging import judge_call
from gradharness.backends import registry
from gradharness.errors import UsageError
from gradharness.exact.spec.model import Spec
from gradharness.options import Options
from gradharness.realsize.cells import together
from gradharness.results.findings import error_finding
from gradharness.results.model import Cell, CellKey, Results, Witness, grouped
from gradharness.run.audited_exactly import exact_plan
from gradharness.run.cluster import pool_for
from gradharness.run.executor import Progress
from gradharness.run.notes import results_of
from gradharness.run.pool import MOST_WORKERS, STARTING_SECONDS, Pool, cores
from gradharness.run.runner import CellWatch, Job, Plan
from gradharness.run.selection import chosen_backends, shard_of
from gradharness.run.worker import Lost

_EXACT = -1  # the place, among an op's samples, of its run by the exact truth
_LARGE = 100_000  # numbers; one such sample takes as long as hundreds
_SUMMARY = "Called at its sample inputs with edges planted in them, and held against float64."


@dataclass(frozen=True)
class AuditTask:
    """The cells of one op, device and dtype."""

    job: Job
    keys: tuple[CellKey, ...]


def run_audit(
    options: Options, witnesses: Mapping[CellKey, tuple[Witness, ...]], progress: Progress | None
) -> Results:
    backends = [str(name) for name in chosen_backends(options)]
    with closing(pool_for(options.scheduler, options.jobs or min(cores(), MOST_WORKERS))) as pool:
        listed = {task[0]: plan for task, plan in pool.map(_plan, [(x, options) for x in backends])}
        plans = [listed[name] for name in backends if listed[name]]
        if not plans:
            raise UsageError(f"{backends[0]} has no calls to audit")
        if unknown := set(options.ops) - {name for plan in plans for name in plan.impl_names}:
            raise UsageError(
                f"unknown op {min(unknown)!r}; with one --backend, the nearest is named"
            )
        cells = {cell.key: cell for plan in plans for cell in plan.cells}
        if options.shard:
            own = shard_of(cells, *options.shard)
            cells = {key: cell for key, cell in cells.items() if key in own}
        specs = {name: spec for plan in plans for name, spec in plan.specs.items()}
        runnable = (key for key, cell in cells.items() if not cell.not_run)
        tasks = [
            AuditTask(Job(options, {k: witnesses[k] for k in keys if k in witnesses}), tuple(keys))
            for keys in grouped(runnable, lambda key: key[:5]).values()
        ]
        for done, (task, plan) in enumerate(pool.map(_audit, tasks), 1):
            cells |= {cell.key: cell for cell in plan.cells}
            specs |= {k: replace(x, family=specs[k].family) for k, x in plan.specs.items()}
            if progress:
                progress(done, len(tasks), task.keys[0])
    return results_of(options, specs, plans, list(cells.values()))


def _plan(pool: Pool, task: tuple[str, Options]) -> Iterator[Plan | None]:
    backend, options = task
    patience = options.timeout + STARTING_SECONDS
    try:
        yield from pool.ask(backend, _plan_here, task, options.timeout, patience)
    except Lost as loss:
        raise UsageError(f"cannot load the calls of {backend}: {loss}") from None


def _audit(pool: Pool, task: AuditTask) -> Iterator[Plan]:
    first, timeout, start = task.keys[0], task.job.options.timeout, _EXACT
    parts: list[tuple[int, Plan]] = []
    while True:
        place = None
        try:
            asked = first.backend, _audit_here, (task, start), timeout, timeout + STARTING_SECONDS
            for answer in pool.ask(*asked):
                if isinstance(answer, int):
                    place = answer
                else:
                    parts.append(answer)
            break
        except Lost as loss:
            pool.check_open()
            parts.append((place or 0, _lost(task.keys, place, str(loss))))
            if place is None:
                break
            start = place + 1
    yield _joined(task.keys, parts)


def _lost(keys: Sequence[CellKey], place: int | None, cause: str) -> Plan:
    where = "" if place in (None, _EXACT) else f"at sample {place}, "
    finding = replace(error_finding(where + cause), region=f"sample:{place}" if where else "all")
    return _part([Cell(*key, "failing", None, {"error": 1}, [finding]) for key in keys])


def _part(cells: list[Cell], specs: Mapping[str, Spec] | None = None) -> Plan:
    return Plan(cells[0].backend, {}, cells, [], [], {}, specs or {})


def _joined(keys: Sequence[CellKey], parts: list[tuple[int, Plan]]) -> Plan:
    cells = []
    for key in keys:
        own = [(place, x) for place, part in parts for x in part.cells if x.key == key]
        # What the exact truth refuses, the samples have judged.
        own = [(k, x) for k, x in own if k != _EXACT or x.level] or own
        cell = together(x for _, x in own) if own else Cell(*key, not_run="it has no sample input")
        if skipped := [x.not_run for _, x in own if x.not_run and cell.counts]:
            why, total = Counter(skipped).most_common(1)[0][0], sum(k != _EXACT for k, _ in own)
            cell.left_out = [*cell.left_out, f"{len(skipped)} of {total} samples, as where: {why}"]
        cells.append(replace(cell, kind="native"))
    return _part(cells, {name: x for _, part in parts for name, x in part.specs.items()})


# These run in the worker.


def _plan_here(watch: CellWatch, backend: str, options: Options) -> Iterator[Plan | None]:
    if not (auditor := auditor_of(backend)):
        yield None
        return
    loaded, families = registry.load(backend), auditor.ops()
    for device in set(options.devices) - loaded.devices().keys():
        raise UsageError(f"--device {device}: {backend} finds no {device.upper()} device")
    chosen = _chosen(auditor, options)
    ops = [op for op in families if not options.ops or any(op in own for own in chosen.values())]
    offered = auditor.compiled_modes if options.compiled else auditor.modes
    settings = (
        ops,
        options.devices or ["cpu"],
        options.dtypes,
        options.modes or offered or ["reverse"],
    )
    cells = []
    for op, device, dtype, mode in itertools.product(*settings):
        cells.append(cell := Cell(op, backend, auditor.impl, device, dtype, mode, options.compiled))
        if mode not in offered:
            cell.not_run = f"an audit of {backend} has no {'compiled ' * options.compiled}`{mode}`"
    specs = {op: Spec(op, (), "", summary=_SUMMARY, family=families[op]) for op in ops}
    facts = {"version": loaded.version(), "devices": loaded.devices()}
    yield Plan(backend, facts, cells, [], list(chosen), {}, specs)


def _chosen(auditor: Auditor, options: Options) -> dict[str, list[str]]:
    """A name may be meant for another backend."""
    chosen = {}
    for name in options.ops:
        try:
            chosen[name] = auditor.names_for(name)
        except UsageError:
            if len(options.backends) == 1:
                raise
    return chosen


def _audit_here(watch: CellWatch, task: AuditTask, start: int) -> Iterator[Any]:
    """Each sample's place as it begins, and then that with its cells."""
    warnings.simplefilter("ignore")  # many of the ops are deprecated
    options, first, modes = task.job.options, task.keys[0], [key.mode for key in task.keys]
    auditor = auditor_of(first.backend)
    assert auditor
    registry.load(first.backend)  # which sets the framework up as a worker's
    if start == _EXACT and (options.truth == "exact" or not (options.samples or options.compiled)):
        yield _EXACT
        yield _EXACT, exact_plan(auditor, task.job, task.keys, watch)
    calls = [] if options.truth == "exact" else auditor.calls(first.op, first.dtype)
    for place, call in _spread(calls, options.samples):
        if place < start:
            continue
        yield place
        if isinstance(call, str):
            yield place, _part([Cell(*key, not_run=call) for key in task.keys])
            continue
        cells = judge_call(auditor, call, first, modes, options.seed, partial(watch, first))
        yield place, _part(list(cells))
        if any(x.size > _LARGE for x in call.arrays.values()):
            gc.collect()  # which counts objects, and so is blind to a few huge arrays


def _spread(calls: Sequence[OpCall | str], most: int | None) -> list[tuple[int, OpCall | str]]:
    """All, or some from all over the list, and then such as have room for an edge."""
    every = list(enumerate(calls))
    if most is None or len(every) <= most:
        return every
    sound = [(k, x) for k, x in every if isinstance(x, OpCall)]
    roomy = [(k, x) for k, x in sound if _has_room(x)]
    pool = roomy or sound or every
    places = {(2 * k + 1) * len(pool) // (2 * most) for k in range(most)}
    return [pool[k] for k in sorted(places)]


def _has_room(call: OpCall) -> bool:
    sizes = {name: array.size for name, array in call.arrays.items()}
    is_fit = all(0 < size <= _LARGE for size in sizes.values())
    return is_fit and any(sizes[name] > 2 for name in call.moving)
