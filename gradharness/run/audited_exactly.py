"""An audited op at one small sample, by the exact truth, whose search reaches extreme inputs."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from gradharness.audit.auditor import Auditor
from gradharness.backends import registry
from gradharness.errors import UsageError
from gradharness.results.model import Cell, CellKey
from gradharness.run.runner import CellWatch, Job, Plan
from gradharness.run.selection import for_tracing
from gradharness.run.traced import TracedRunner, bind

_SAMPLES_TRIED = 4


def exact_plan(auditor: Auditor, job: Job, keys: Sequence[CellKey], watch: CellWatch) -> Plan:
    """With its cells judged: in `value` and `reverse`, unless other modes were asked for."""
    first, backend, reasons = keys[0], registry.load(auditor.backend), []
    options = replace(for_tracing(job.options), dtypes=(first.dtype,), devices=(first.device,))
    job = replace(job, options=options)
    for (function, *texts), example in itertools.islice(
        auditor.exact_examples(first.op), _SAMPLES_TRIED
    ):
        user = backend.adopt(first.op, function, auditor.impl, *texts)
        try:
            runner = TracedRunner(
                job, backend, user, None, example, bind(backend.name, user, example)
            )
            plan = runner.plan()
        except UsageError as refusal:
            reasons.append(_without_its_place(str(refusal).removeprefix(f"{first.op}: ")))
            continue
        wanted = [cell.key for cell in plan.cells if not cell.not_run and cell.key in keys]
        done = {x.key: x for x in runner.run(wanted, watch) if isinstance(x, Cell)}
        return replace(plan, cells=[done.get(cell.key, cell) for cell in plan.cells])
    why = next(iter(reasons), "it has no small, dense, finite sample for the exact truth")
    cells = [Cell(*key, not_run=f"refused: {why}") for key in keys]
    return Plan(backend.name, {}, cells, [], [], {})


def _without_its_place(refusal: str) -> str:
    """A line of the framework's own tests says nothing, and its path is this machine's."""
    place, _, rest = refusal.partition(": ")
    return rest if ".py:" in place else refusal
