"""The cells of a function that is its own spec, or has another function for one."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gradharness.backends.base import Backend, Implementation
from gradharness.cotangents import split_seeded_way
from gradharness.diagnosis.mend.findings import Mender
from gradharness.errors import UsageError, within
from gradharness.floats import FORMATS, Floats
from gradharness.program.model import Program
from gradharness.results.findings import is_fault
from gradharness.results.model import Cell, CellKey, Culprit, Finding
from gradharness.results.numbers import from_numbers, nested
from gradharness.run.cell_runner import CellRunner, CellWatch, Job, Plan
from gradharness.run.quoting import quote
from gradharness.run.sample import Sample
from gradharness.spec.model import Argument, Spec
from gradharness.trace.binding import Binding
from gradharness.trace.blame import Symptom, blame
from gradharness.trace.example import Example
from gradharness.trace.explore import RaisesAtExample, Trace, trace
from gradharness.trace.limits import NotOffered, Refusal
from gradharness.trace.path import Rule
from gradharness.trace.places import definition_of, is_users
from gradharness.trace.safe_ops import input_names
from gradharness.truth import OUTSIDE
from gradharness.vocabulary import ORDER, allows


class TracedRunner(CellRunner):
    def __init__(
        self,
        job: Job,
        backend: Backend,
        user: Implementation,
        owner: str | None,
        example: Example,
        own: Binding,
        reference: tuple[str, Binding] | None = None,
    ) -> None:
        """`reference` is the function that stands for a spec, with its name."""
        self._op, self._example, self._own = user.op, example, own
        self._reference = reference[1] if reference else own
        self._trace = cache(self._trace_or_refusal)
        self._repairs: list[Any] = []
        self._menders: dict[str, Mender] = {}  # by dtype
        self._definition = definition_of(getattr(user.function, "function", user.function))
        super().__init__(
            job, backend, self._bound(user), owner, {user.op: _spec(user.op, example, reference)}
        )

    def _bound(self, user: Implementation) -> Implementation:
        own = self._own
        if not own.definition:
            return replace(user, function=own.function)
        lines = [user.preamble, f"checked = {user.source}"]
        if own.held:
            source, preamble = quote(own.held, "held")
            lines += [preamble, f"held = {source}"]

        def leaving_no_trace(*args: Any) -> Any:
            try:
                return own.function.function(*args)
            finally:
                for repair in self._repairs:
                    repair()

        function = replace(own.function, function=leaving_no_trace)
        return replace(
            user, function=function, source="bound", preamble="\n".join([*lines, own.definition])
        )

    def _trace_or_refusal(self, of_reference: bool, dtype: str) -> Trace | UsageError:
        binding, fmt = self._reference if of_reference else self._own, FORMATS[dtype]
        numbers = fmt.round(self._example.numbers)
        if binding.tracer is None:
            return Refusal(f"{self.backend.name} has no tracer: pass a spec")
        if (np.isinf(numbers) != np.isinf(self._example.numbers)).any():
            return NotOffered(f"the example overflows {dtype}")
        try:
            found = trace(binding.tracer, self._op, self._example.args, numbers, fmt)
        except UsageError as refusal:
            return refusal
        if binding is self._own and (repairs := found.paths[0].repairs):
            self._repairs = self._repairs or repairs
        return found

    def _trace_of_own(self, dtype: str) -> Trace | UsageError:
        return self._trace(self._own is self._reference, dtype)

    def plan(self) -> Plan:
        """A dtype that the function does not offer is not run. Any other refusal ends the check."""
        traces = {dtype: self._trace(True, dtype) for dtype in self._options.dtypes}
        refusals = {dtype: x for dtype, x in traces.items() if isinstance(x, UsageError)}
        for refusal in refusals.values():
            if len(refusals) == len(traces) or not isinstance(
                refusal, NotOffered | RaisesAtExample
            ):
                with within(self._op if self._own is self._reference else "the spec"):
                    raise refusal
        for dtype in traces.keys() - refusals.keys():
            if isinstance(own := self._trace_of_own(dtype), NotOffered):
                refusals[dtype] = own
        plan = replace(super().plan(), specs=self.specs)
        for cell in plan.cells:
            if cell.dtype in refusals:
                cell.not_run = str(refusals[cell.dtype])
            elif not self._programs(cell.key):
                cell.not_run = "a Hessian needs a smaller example, in no --space"
        return plan

    def _programs(self, key: CellKey) -> list[Program]:
        found = self._trace(True, key.dtype)
        if isinstance(found, UsageError):
            return []
        found.program.precondition(self._options.where)
        return [found.program] if ORDER[key.mode] <= found.program.max_order else []

    def _sample(self, key: CellKey, program: Program) -> Sample:
        sample, own = super()._sample(key, program), self._trace_of_own(key.dtype)
        if isinstance(own, Trace) and own.program is not program and own.program.m == program.m:
            sample.grader.computed_as.append(own.program)
        return sample

    def _cell(self, key: CellKey, samples: dict[str, Sample], watch: CellWatch) -> Cell:
        own = self._trace_of_own(key.dtype)
        cell = super()._cell(key, samples, watch)
        for finding in cell.findings:
            if finding.outcome == "unspecified":
                finding.message = "the limits there do not settle, or the error cannot be measured"
            elif finding.region == OUTSIDE and finding.outcome == "hazard":
                finding.message = "in exact arithmetic it has no value there"
            elif finding.got is not None and isinstance(own, Trace):
                finding.culprit = _culprit(own, cell, finding)
            if finding.culprit is None and finding.outcome != "unspecified":
                finding.culprit = Culprit(self._op, *self._definition, dict(finding.inputs), "")
        if isinstance(own, Trace) and key.mode in ("value", "reverse") and not key.compiled:
            self._add_mends(cell, samples)
        return cell

    def _add_mends(self, cell: Cell, samples: dict[str, Sample]) -> None:
        for finding in cell.findings:
            culprit = finding.culprit
            is_failing = not allows("safe", finding.outcome) and finding.got is not None
            is_failing &= split_seeded_way(finding.way)[0] == 1  # mends are tried under that alone
            if is_failing and culprit and is_users(culprit.file) and cell.device == "cpu":
                if cell.dtype not in self._menders:
                    (sample,) = samples.values()
                    function = self.implementations[cell.op, cell.impl].function.function  # type: ignore[attr-defined]
                    self._menders[cell.dtype] = Mender(cell.backend, function, sample.grader)
                finding.mend = self._menders[cell.dtype].mend(_witness(finding), culprit)


def _spec(op: str, example: Example, reference: tuple[str, Binding] | None) -> Spec:
    """All that the results say of it, since it has no formula."""
    args = (Argument(name, type(space), space.shape) for name, space in example.args.spaces.items())
    whose = f"`{reference[0]}`" if reference else "the function itself"
    summary = f"Traced from an example, and held against {whose} in exact arithmetic."
    return Spec(op, tuple(args), value="", summary=summary, family="Traced")


def _witness(finding: Finding) -> Floats:
    return np.array([x for numbers in finding.inputs.values() for x in from_numbers(numbers)])


def _nonlinear_rule(own: Trace) -> Culprit | None:
    """Only a custom rule can be right under a seed of 1 alone. Of several, none is singled out."""
    steps = (step for path in own.paths for step in path.steps if step.rule is Rule.CUSTOM)
    rules = {(step.op, step.place.file, step.place.line) for step in steps}
    edge = "its custom rule is not linear in its cotangent or tangent"
    return Culprit(*rules.pop(), {}, edge) if len(rules) == 1 else None


def _culprit(own: Trace, cell: Cell, finding: Finding) -> Culprit | None:
    assert finding.got is not None
    got, order = np.array(from_numbers(finding.got)), ORDER[cell.mode]
    if finding.output >= own.program.m:
        return None
    if split_seeded_way(finding.way)[0] != 1:
        return _nonlinear_rule(own)
    symptom = Symptom(
        _witness(finding),
        order,
        finding.output,
        got,
        is_fault(finding.outcome),
        finding.region.startswith("edge:"),
    )
    if not (found := blame(own, symptom)):
        return None
    step, names = found.step, input_names(found.step.op, len(found.inputs))
    inputs = {name: nested(x.tolist(), repr) for name, x in zip(names, found.inputs, strict=True)}
    return Culprit(step.op, step.place.file, step.place.line, inputs, found.edge)
