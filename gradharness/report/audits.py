"""The audits of the frameworks: a page that lists them, and a site of its own for each."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradharness.results.conditions import is_audited
from gradharness.results.faults.gather import faults_of
from gradharness.results.merge import merge
from gradharness.results.model import Results, grouped
from gradharness.results.not_run import judged_a_gradient
from gradharness.results.wording import backend_facts, plural
from gradharness.vocabulary import MODES, ordered


@dataclass
class Audit:
    backend: str
    results: Results
    scopes: list[str]  # of each run in it, in words

    @property
    def version(self) -> str:
        return str(backend_facts(self.results, self.backend).get("version", ""))

    @property
    def ops(self) -> int:
        return len({cell.op for cell in self.results.cells})

    @property
    def judged(self) -> int:
        answered = (cell for cell in self.results.cells if cell.counts.keys() != {"error"})
        return len({cell.op for cell in answered if judged_a_gradient(cell)})

    @property
    def confirmed(self) -> list[str]:
        """The op of each fault that plain differences have confirmed."""
        faults = faults_of(self.results)
        return [x.cell.op for x in faults if any(finding.confirmed for _, finding in x.found)]


def is_audit(run: Results) -> bool:
    return bool(run.cells) and all(map(is_audited, run.cells))


def audits_in(runs: Sequence[Results]) -> list[Audit]:
    parts = [
        Results(run.seed, run.environment, own, run.options, run.ops)
        for run in runs
        for own in grouped(run.cells, lambda cell: cell.backend).values()
    ]
    return [
        Audit(backend, _of_one(backend, merge(own)), list(dict.fromkeys(map(_scope, own))))
        for backend, own in grouped(parts, lambda part: part.cells[0].backend).items()
    ]


def _of_one(backend: str, results: Results) -> Results:
    results.environment |= {"backends": {backend: backend_facts(results, backend)}}
    return results


def _scope(run: Results) -> str:
    modes = ", ".join(ordered((cell.mode for cell in run.cells if cell.level), MODES))
    how = " compiled" if run.cells[0].compiled else ""
    most = run.options.get("samples")
    samples = f"up to {plural(most, 'sample')}" if isinstance(most, int) else "every sample"
    return f"{modes}{how}: {samples} of {plural(len({cell.op for cell in run.cells}), 'op')}"
