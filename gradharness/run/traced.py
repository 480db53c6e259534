"""The cells of a function that is its own spec, or has another function for one."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gradharness.backends.base import Backend, Implementation
from gradharness.backends.users import UserFunction
from gradharness.blame.culprit import blame_finding, quietly
from gradharness.blame.model import Symptom
from gradharness.errors import UsageError, within
from gradharness.exact.program.model import Program
from gradharness.exact.spec.model import Argument, Spec
from gradharness.exact.truth import OUTSIDE
from gradharness.floats import FORMATS, Floats
from gradharness.inputs.cotangents import split_seeded_way, split_way
from gradharness.inputs.example import Example
from gradharness.lowering.explore import RaisesAtExample, Trace, trace
from gradharness.lowering.limits import NotOffered, Refusal
from gradharness.mends.findings import Mender
from gradharness.record.sites import definition_of
from gradharness.recording import Binding, recorder_of
from gradharness.results.findings import is_fault
from gradharness.results.model import Cell, CellKey, Culprit, Finding
from gradharness.results.numbers import from_numbers
from gradharness.run.quoting import quote
from gradharness.run.runner import CellWatch, Job, Plan, Runner
from gradharness.run.sample import Sample
from gradharness.vocabulary import ORDER, allows


def bind(backend: str, user: Implementation, example: Example) -> Binding:
    if recorder := recorder_of(backend):
        return recorder.bind(user, example)
    if example.held:
        raise UsageError(f"on {backend}, like may hold floating arrays only")
    return Binding(user)


class TracedRunner(Runner):
    def __init__(
        self,
        job: Job,
        backend: Backend,
        user: Implementation,
        owner: str | None,
        example: Example,
        own: Binding,
        reference: tuple[str, Binding] | None = None,
        work: float = np.inf,
    ) -> None:
        """`reference` is the function that stands for a spec, with its name."""
        self._work = work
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
        own, bound = self._own, replace(self._own.implementation, name=user.name)
        if not own.definition:
            return bound
        lines = [user.preamble, f"checked = {user.source}"]
        if own.held:
            source, preamble = quote(own.held, "held")
            lines += [preamble, f"held = {source}"]
        plain = getattr(bound.function, "function", bound.function)

        def leaving_no_trace(*args: Any) -> Any:
            try:
                return plain(*args)
            finally:
                for repair in self._repairs:
                    repair()

        function: Any = leaving_no_trace
        if isinstance(bound.function, UserFunction):
            function = replace(bound.function, function=leaving_no_trace)
        preamble = "\n".join([*lines, own.definition])
        return replace(bound, function=function, source="bound", preamble=preamble)

    def _trace_or_refusal(self, of_reference: bool, dtype: str) -> Trace | UsageError:
        binding, fmt = self._reference if of_reference else self._own, FORMATS[dtype]
        numbers = fmt.round(self._example.numbers)
        if binding.tracer is None:
            return Refusal(f"{self.backend.name} has no recorder: pass a spec")
        if (np.isinf(numbers) != np.isinf(self._example.numbers)).any():
            return NotOffered(f"the example overflows {dtype}")
        try:
            found = trace(binding.tracer, self._op, self._example.args, numbers, fmt, self._work)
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
        cell = super()._cell(key, samples, watch)
        for finding in cell.findings:
            if finding.outcome == "unspecified":
                finding.message = "the limits there do not settle, or the error cannot be measured"
                continue
            if finding.region == OUTSIDE and finding.outcome == "hazard":
                finding.message = "in exact arithmetic it has no value there"
            elif finding.got is not None and self._own.record_at:
                # Blame only adds to a finding, so an op that cannot run alone must not lose it.
                with quietly(), suppress(Exception):
                    self._blame(cell, finding, *samples.values())
            file, line = self._definition[:2]
            whole = Culprit(self._op, file, line, dict(finding.inputs), "")
            finding.culprit = finding.culprit or whole
        return cell

    def _blame(self, cell: Cell, finding: Finding, sample: Sample) -> None:
        """Fill in its culprit, and its mend if it fails."""
        recorder, point = recorder_of(cell.backend), _witness(finding)
        assert recorder and self._own.record_at
        arrays = sample.program.args.split(sample.fmt.cast(point)).values()
        with recorder.computing(cell.dtype), recorder.calling():
            record, symptom = (
                self._own.record_at([*map(np.asarray, arrays)]),
                _symptom(cell, finding),
            )
            for value in record.arguments:
                value.may_be_mask = True
            if not (blame := blame_finding(record, symptom)):
                return
            finding.culprit = blame.culprit
            # Mends are tried as the record runs: eagerly, on the CPU, and under a cotangent of 1.
            is_tried = cell.mode in ("value", "reverse") and not (
                cell.compiled or symptom.is_signed
            )
            is_tried &= cell.device == "cpu" and not allows("safe", finding.outcome)
            if is_tried and blame.op and blame.op in record.ops and blame.op.site.file:
                mender = self._menders.setdefault(cell.dtype, Mender(sample.grader))
                finding.mend = mender.mend(record, blame.op, point)


def _spec(op: str, example: Example, reference: tuple[str, Binding] | None) -> Spec:
    """All that the results say of it, since it has no formula."""
    args = (Argument(name, type(space), space.shape) for name, space in example.args.spaces.items())
    whose = f"`{reference[0]}`" if reference else "the function itself"
    summary = f"Traced from an example, and held against {whose} in exact arithmetic."
    return Spec(op, tuple(args), value="", summary=summary, family="Traced")


def _witness(finding: Finding) -> Floats:
    return np.array([x for numbers in finding.inputs.values() for x in from_numbers(numbers)])


def _symptom(cell: Cell, finding: Finding) -> Symptom:
    got = np.array(from_numbers(finding.got or []))
    expected = np.array(from_numbers(finding.expected)) if finding.expected else got * np.nan
    cotangent, way = split_way(finding.way, FORMATS[cell.dtype])
    signed, _ = split_seeded_way(way)
    return Symptom(
        cell.mode,
        finding.output,
        got,
        expected,
        is_fault(finding.outcome),
        finding.region.startswith("edge:"),
        seed=0 if cell.mode == "masked" else cotangent * signed,
        is_signed=signed != 1,
    )
