"""The cells of a function with an example: by the exact truth if cheap, and on whole arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from gradharness.backends.base import Backend, Implementation
from gradharness.exact.spaces.results import space_of
from gradharness.exact.spec.model import Argument, Spec
from gradharness.floats import FORMATS
from gradharness.lowering.explore import RaisesAtExample
from gradharness.lowering.limits import Refusal
from gradharness.realsize import survey as surveys
from gradharness.realsize.cells import cell_of, together
from gradharness.realsize.culprits import whole_function
from gradharness.realsize.flaws import WRITE
from gradharness.realsize.subject import Request, Role
from gradharness.realsize.survey import ArraySurvey, ArrayTally
from gradharness.record.sites import definition_of
from gradharness.results.findings import in_order, is_fault
from gradharness.results.model import Cell, CellKey, Finding, grouped
from gradharness.run.progress import Advance
from gradharness.run.runner import CellWatch, Job, Plan, Runner
from gradharness.run.traced import TracedRunner
from gradharness.run.witnesses import Witnesses


@dataclass(frozen=True)
class ExactPart:
    make: Callable[[], TracedRunner]  # it raises a refusal if the function is beyond that truth
    has_forward: bool  # whether forward mode was asked for, and so is judged at edges too


class LikeRunner(Runner):
    def __init__(
        self,
        job: Job,
        backend: Backend,
        user: Implementation,
        owner: str | None,
        request: Request,
        survey: ArraySurvey,
        exact: ExactPart,
    ) -> None:
        self._user, self._survey, self._refusal = user, survey, ""
        self._witnesses = Witnesses(survey.subject, request, user, backend.name, job.options.out)
        self._whole = whole_function(user.op, definition_of(request.function))
        self._exact: TracedRunner | None = None
        self._exact_plan: Plan | None = None
        try:
            self._exact = exact.make()
            self._exact_plan = self._exact.plan()
        except (Refusal, RaisesAtExample) as refusal:
            self._exact, self._refusal = None, str(refusal)
        cells = self._exact_plan.cells if self._exact_plan else []
        self._exact_cells = {x.key: x for x in cells if x.mode != "forward" or exact.has_forward}
        specs = self._exact.specs if self._exact else {user.op: self._spec()}
        super().__init__(job, backend, user, owner, specs)

    def _adapted(self, implementation: Implementation) -> Implementation:
        return implementation

    def _spec(self) -> Spec:
        leaves = [x for x in self._survey.subject.moving if x.role is Role.ARGUMENT]
        args = (
            Argument(x.name, type(space_of((2,) * x.example.ndim)), x.example.shape) for x in leaves
        )
        summary = "Run at the size of its example, and held against float64 or differences."
        return Spec(self._user.op, tuple(args), value="", summary=summary, family="Traced")

    def _refuse_large(self, key: CellKey) -> None:
        pass

    def _is_surveyed(self, key: CellKey) -> bool:
        return key.device == self._survey.subject.device and key.mode in surveys.MODES

    def _is_exact(self, key: CellKey) -> bool:
        return key in self._exact_cells and not self._exact_cells[key].not_run

    def plan(self) -> Plan:
        plan = replace(super().plan(), specs=self.specs)
        if self._exact_plan:
            plan.implementations = self._exact_plan.implementations
        device, cells = self._survey.subject.device, []
        for cell in plan.cells:
            if self._is_surveyed(cell.key) or self._is_exact(cell.key):
                cells.append(cell)
            elif cell.key in self._exact_cells:
                cells.append(self._exact_cells[cell.key])
            elif cell.device == device or self._options.devices:
                why = (
                    f"`{cell.mode}` needs the exact truth, and {self._refusal or 'its own device'}"
                )
                cells.append(replace(cell, not_run=why))
        return replace(plan, cells=cells)

    def prepare(self, keys: Sequence[CellKey]) -> None:
        if self._exact:
            self._exact.prepare([key for key in keys if self._is_exact(key)])

    def run(
        self, keys: Sequence[CellKey], watch: CellWatch = lambda key: nullcontext()
    ) -> Iterator[Cell | Advance]:
        own = self._survey.drawer.own_dtype
        by_dtype = grouped(keys, lambda key: key.dtype)
        for dtype in sorted(by_dtype, key=lambda x: (x != own, x != "float32", -FORMATS[x].bits)):
            exact = [key for key in by_dtype[dtype] if self._is_exact(key)]
            found = self._exact.run(exact, watch) if self._exact else ()
            cells = {cell.key: cell for cell in found if isinstance(cell, Cell)}
            if surveyed := [key for key in by_dtype[dtype] if self._is_surveyed(key)]:
                tally, modes = ArrayTally(), [key.mode for key in surveyed]
                judged = {cell.mode for cell in cells.values() if cell.level}
                needs_values = not (judged >= {*modes} - {"forward"} and self._is_all_exact)
                timed = partial(watch, surveyed[0])
                for done, total in self._survey.run(dtype, modes, needs_values, tally, timed):
                    yield Advance(done, total, surveyed[0])
                for key in surveyed:
                    cells[key] = self._joined(key, cells.get(key), tally)
            yield from cells.values()

    @property
    def _is_all_exact(self) -> bool:
        """Whether the exact truth varies every argument, of the function as it really runs."""
        subject = self._survey.subject
        count = sum(leaf.role is Role.ARGUMENT for leaf in subject.moving)
        return len(self.specs[self._user.op].args) >= count and not subject.is_compiled

    def _joined(self, key: CellKey, exact: Cell | None, tally: ArrayTally) -> Cell:
        own = cell_of(self._survey, tally, key, self._witnesses.script, self._whole)
        if not exact or not own.counts:
            return exact or own
        if not exact.level:
            return own
        joined = together([exact, replace(own, findings=[])])
        return replace(
            joined, findings=in_order([*exact.findings, *self._news(exact, own.findings)])
        )

    def _news(self, cell: Cell, findings: list[Finding]) -> Iterator[Finding]:
        """Not what the exact truth has shown already, with a smaller witness."""
        known = {x.outcome for x in cell.findings if is_fault(x.outcome)}
        leaves = self._survey.subject.leaves
        for finding in findings:
            recipe = finding.recipe or {}
            leaf = leaves.get(recipe["array"])
            is_weight = leaf is not None and leaf.role is not Role.ARGUMENT
            is_seen = recipe["varied"] in ("example", "values", "cotangents") and self._is_all_exact
            is_seen &= not (is_weight or recipe["array"].startswith(WRITE))
            if not (is_seen and finding.outcome in known):
                yield finding
