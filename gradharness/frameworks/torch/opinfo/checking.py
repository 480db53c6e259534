"""Checking the ops of PyTorch's OpInfo, each as a function that is its own spec."""

import itertools
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace

from gradharness import plugins
from gradharness.backends import registry
from gradharness.errors import UsageError, unknown
from gradharness.exact.spec.model import Spec
from gradharness.inputs.example import Example
from gradharness.options import Options
from gradharness.results.findings import error_finding
from gradharness.results.model import Cell, CellKey, Results, Witness
from gradharness.run.executor import Progress
from gradharness.run.notes import results_of
from gradharness.run.pool import MOST_WORKERS, STARTING_SECONDS, Pool, cores
from gradharness.run.runner import CellWatch, Job, Plan
from gradharness.run.traced import TracedRunner, bind
from gradharness.run.worker import Lost

_IMPL = "opinfo"
_SAMPLES_TRIED = 4


def check_opinfo(
    options: Options, witnesses: Mapping[CellKey, tuple[Witness, ...]], progress: Progress | None
) -> Results:
    if not plugins.installed("torch"):
        raise UsageError("torch is not installed: pip install 'gradharness[opinfo]'")
    patience = options.timeout + STARTING_SECONDS

    def check(pool: Pool, name: str) -> Iterator[Plan]:
        own = {key: points for key, points in witnesses.items() if key.op == name}
        try:
            _, plan = pool.ask(
                "torch", _check, (Job(options, own), name), options.timeout, patience
            )
        except Lost as loss:
            plan = _without_a_trace(options, name, facts, str(loss))
            for cell in plan.cells:
                cell.level, cell.not_run, cell.counts = "failing", None, {"error": 1}
                cell.findings = [error_finding(str(loss))]
        yield plan

    with closing(Pool(options.jobs or min(cores(), MOST_WORKERS))) as pool:
        try:
            ((every, facts),) = pool.ask("torch", _list, (options,), options.timeout, patience)
        except Lost as loss:
            raise UsageError(f"cannot load PyTorch's OpInfo: {loss}") from None
        names, plans = _chosen(options, every), {}
        for name, plan in pool.map(check, names):
            plans[name] = plan
            if progress:
                progress(len(plans), len(names), plan.cells[0].key)
    ordered = [plans[name] for name in names]
    specs = {name: replace(plans[name].specs[name], family=_family(name)) for name in names}
    return results_of(options, specs, ordered, [cell for plan in ordered for cell in plan.cells])


def _chosen(options: Options, every: dict[str, str]) -> list[str]:
    """An op's name stands for all its variants."""
    for name in options.ops:
        if name not in (*every, *every.values()):
            raise unknown("OpInfo", name, every)
    return [full for full, name in every.items() if {full, name} & set(options.ops or [full])]


def _family(name: str) -> str:
    prefixes = ("nn.functional", "linalg", "special", "masked", "fft")
    return next((f"torch.{x}" for x in prefixes if name.startswith(f"{x}.")), "torch")


def _without_a_trace(options: Options, name: str, facts: dict[str, object], why: str) -> Plan:
    settings = itertools.product(options.devices or ["cpu"], options.dtypes, options.modes)
    cells = [Cell(name, "torch", _IMPL, *each, False, not_run=why) for each in settings]
    return Plan("torch", facts, cells, [], [], {}, {name: Spec(name, (), "")})


# These run in the worker.


def _facts() -> dict[str, object]:
    backend = registry.load("torch")
    return {"version": backend.version(), "devices": backend.devices()}


def _list(watch: CellWatch, options: Options) -> Iterator[object]:
    from gradharness.frameworks.torch.opinfo.samples import differentiable_ops

    for device in set(options.devices) - registry.load("torch").devices().keys():
        raise UsageError(f"--device {device}: torch finds no {device.upper()} device")
    yield {full: op.name for full, op in differentiable_ops().items()}, _facts()


def _check(watch: CellWatch, job: Job, name: str) -> Iterator[Plan | None]:
    warnings.simplefilter("ignore")  # many of the ops are deprecated
    runner, plan = _first_that_traces(job, name)
    yield None  # from here on, only a call of the op is timed
    keys = [cell.key for cell in plan.cells if not cell.not_run]
    answers = runner.run(keys, watch) if runner else ()
    done = {cell.key: cell for cell in answers if isinstance(cell, Cell)}
    cells = [replace(done.get(cell.key, cell), kind="native") for cell in plan.cells]
    notes = [replace(note, kind="native") for note in plan.implementations]
    yield replace(plan, cells=cells, implementations=notes)


def _first_that_traces(job: Job, name: str) -> tuple[TracedRunner | None, Plan]:
    from gradharness.frameworks.torch.opinfo import samples as opinfo

    backend, reasons = registry.load("torch"), []
    function = opinfo.differentiable_ops()[name].op
    user = backend.adopt(name, function, _IMPL, opinfo.source_of(name), opinfo.PREAMBLE)
    for args, keywords in itertools.islice(opinfo.samples_of(name), _SAMPLES_TRIED):
        try:
            example = Example(args, None, {}, keywords)
            runner = TracedRunner(job, backend, user, None, example, bind("torch", user, example))
            return runner, runner.plan()
        except UsageError as refusal:
            reasons.append(_without_its_place(str(refusal).removeprefix(f"{name}: ")))
    why = next(iter(reasons), "it has no small, dense, finite sample with a gradient")
    return None, _without_a_trace(job.options, name, _facts(), f"refused: {why}")


def _without_its_place(refusal: str) -> str:
    """A line of torch's own tests says nothing, and its path is this machine's."""
    place, _, rest = refusal.partition(": ")
    return rest if ".py:" in place else refusal
