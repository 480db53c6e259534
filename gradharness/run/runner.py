"""The runner: it plans and judges the cells of one backend, in this process."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from gradharness.backends.base import Backend, Implementation
from gradharness.errors import UsageError
from gradharness.exact.program.model import Program
from gradharness.exact.spaces.vector import Complex
from gradharness.exact.spec.model import USUAL_LENGTH, Spec
from gradharness.exact.spec.variants import programs
from gradharness.floats import FORMATS
from gradharness.judge.grader import Grader
from gradharness.options import Options
from gradharness.realsize.cells import together
from gradharness.results.baseline.model import Row
from gradharness.results.model import Cell, CellKey, ImplementationNote, Witness
from gradharness.results.not_run import OTHER_PARAMETERS, no_device
from gradharness.results.numbers import to_array
from gradharness.run.batches import mixed_cotangents
from gradharness.run.cell import fill_cell
from gradharness.run.lengths import LongArrays
from gradharness.run.limits import refuse_large
from gradharness.run.progress import Advance
from gradharness.run.sample import Sample
from gradharness.run.selection import chosen_specs, is_in_brief, own_params
from gradharness.run.trial import Trial, Watch
from gradharness.vocabulary import DEVICES, MODES, ORDER

CellWatch = Callable[[CellKey | None], AbstractContextManager[object]]


@dataclass(frozen=True)
class Like:
    """What a check has in place of a written spec."""

    args: Any  # one ordinary example of each; or a function that makes them, or `FILE.py:EXAMPLE`
    reference: Any = None  # another function as the spec: a callable, or `FILE.py:FUNC`
    spaces: Mapping[str, str] = field(default_factory=dict)  # by argument


@dataclass(frozen=True)
class Job:
    """All that a worker is told."""

    options: Options
    witnesses: Mapping[CellKey, tuple[Witness, ...]] = field(default_factory=dict)  # the baseline's
    point: Witness | None = None  # judge this point alone
    function: Any = None  # a user's, for the options' one op: a callable, or `FILE.py:FUNC`
    name: str | None = None  # that the user gave it
    owners: Mapping[Row, str] = field(default_factory=dict)  # the baseline's
    like: Like | None = None  # then the function is traced, and the options name no op
    recorded: frozenset[Row] = frozenset()  # the rows that ran for the baseline
    known_errors: frozenset[CellKey] = frozenset()  # the cells that it lists as crashing or hanging


@dataclass
class Plan:
    backend: str
    facts: dict[str, Any]  # the version and the devices
    cells: list[Cell]  # those that cannot run already say why
    implementations: list[ImplementationNote]
    impl_names: list[str]  # all that the backend has, whatever the filters
    claims: dict[Row, str]  # the baseline's row for a user's function, with that one's identity
    specs: Mapping[str, Spec] = field(default_factory=dict)  # those that tracing made


class Runner:
    def __init__(
        self,
        job: Job,
        backend: Backend,
        user: Implementation | None,
        owner: str | None = None,
        specs: dict[str, Spec] | None = None,
    ) -> None:
        """With a user's implementation, only that one is run."""
        self._job, self._options, self.backend = job, job.options, backend
        self._is_users = user is not None
        self._claims = {Row(user.op, backend.name, user.name): owner} if user and owner else {}
        self.specs = specs or chosen_specs(job.options)
        offered = [user] if user else backend.implementations()
        self.implementations = {(each.op, each.name): self._adapted(each) for each in offered}

    def _adapted(self, implementation: Implementation) -> Implementation:
        spec = self.specs.get(implementation.op)
        form = spec and ("complex" if spec.args[0].kind is Complex else spec.factors)
        return self.backend.adapted(implementation, form) if form else implementation

    def plan(self) -> Plan:
        options, backend = self._options, self.backend
        present = backend.devices()
        for device in options.devices:
            if device not in present:
                raise UsageError(
                    f"--device {device}: {backend.name} finds no {device.upper()} device"
                )
        devices = _kept(DEVICES, options.devices or (list(present) if self._is_users else ()))
        settings = (devices, _kept(list(FORMATS), options.dtypes), _kept(MODES, options.modes))
        cells, notes = [], []
        for op, impl, kind in self._rows():
            if each := self.implementations.get((op, impl)):
                texts = (each.source, each.preamble, each.why, each.mend)
                notes.append(ImplementationNote(op, backend.name, impl, kind, *texts))
            for device, dtype, mode in itertools.product(*settings):
                cell = Cell(
                    op, backend.name, impl, device, dtype, mode, options.compiled, kind=kind
                )
                if options.brief and not is_in_brief(cell):
                    continue
                if device not in present:
                    cell.not_run = no_device(device)
                elif each is None:
                    cell.not_run = f"{backend.name} has no {kind} {op}"
                elif self._is_users or options.specs:  # the built-in specs are small
                    self._refuse_large(cell.key)
                cells.append(cell)
        facts = {"version": backend.version(), "devices": present}
        if versions := {d: text for d, text in backend.device_versions().items() if d in present}:
            facts["versions"] = versions
        names = [name for _, name in self.implementations]
        return Plan(backend.name, facts, cells, notes, names, self._claims)

    def _refuse_large(self, key: CellKey) -> None:
        examples = -(-self._options.examples // len(self.specs[key.op].lengths))
        if not self._job.point:
            refuse_large(self._programs(key), FORMATS[key.dtype], key.mode, self._options, examples)

    def _rows(self) -> Iterator[tuple[str, str, str]]:
        wanted = () if self._is_users else self._options.impls
        for op in self.specs:
            kinds = {} if self._is_users else {"native": "native", "safe": "safe"}
            kinds |= {i.name: i.kind for i in self.implementations.values() if i.op == op}
            kinds |= {impl: kind for impl, kind in self._recorded(op) if impl not in kinds}
            for impl, kind in kinds.items():
                if not wanted or impl in wanted or kind in wanted:
                    yield op, impl, kind

    def _recorded(self, op: str) -> Iterator[tuple[str, str]]:
        """The baseline's variants of an op, so that one which has vanished is seen not to run."""
        for row in () if self._is_users else sorted(r for r in self._job.recorded if r.op == op):
            kind, dot, _ = row.impl.partition(".")
            if row.backend == self.backend.name and dot and kind in ("native", "idiom"):
                yield row.impl, kind

    def prepare(self, keys: Sequence[CellKey]) -> None:
        calls = []
        for key in keys:
            for program in self._programs(key):
                grader = Grader(program, FORMATS[key.dtype])
                trial = Trial(self.backend, self.implementations[key.op, key.impl], key, grader)
                calls.append(trial.call(np.full((1, program.n), 0.5)))
        with suppress(Exception):  # it only saves time: what fails here fails again in its cell
            self.backend.prepare(calls)

    def run(
        self, keys: Sequence[CellKey], watch: CellWatch = lambda key: nullcontext()
    ) -> Iterator[Cell | Advance]:
        def shared(key: CellKey) -> tuple[str, str]:
            return key.op, key.dtype

        for _, group in itertools.groupby(sorted(keys, key=shared), shared):
            samples: dict[str, Sample] = {}
            own, long = list(group), dict[CellKey, list[Cell]]()
            try:
                for key in own:
                    cell = self._cell(key, samples, watch)
                    if cell.level and key not in long and not self._job.point:
                        alike = [x for x in own if x._replace(mode=key.mode) == key]
                        parts = list(self._on_whole_arrays(alike, samples, partial(watch, key)))
                        long |= {x: [part for part in parts if part.key == x] for x in alike}
                    yield together([cell, *long[key]]) if cell.level and long.get(key) else cell
            finally:
                for sample in samples.values():
                    sample.grader.save()

    def _on_whole_arrays(
        self, keys: list[CellKey], samples: dict[str, Sample], watch: Watch
    ) -> Iterator[Cell]:
        """Further parts of the cells of one implementation, which differ in their modes."""
        key = keys[0]._replace(mode="reverse")
        spec, own = self.specs[key.op], self.implementations[key.op, key.impl]
        if own.kind == "user":
            if key in keys and not (own.one_sample or key.compiled):
                yield from mixed_cotangents(own, next(iter(samples.values())), key, watch)
        elif own.kind != "idiom" and not own.lengths:
            sets = dict.fromkeys(tuple(program.params.items()) for program in self._programs(key))
            for pairs in sets:
                params = {name: float(x) for name, x in pairs}
                yield from LongArrays(self.backend, self._options, spec, own, params, watch).cells(
                    keys
                )

    def _cell(self, key: CellKey, samples: dict[str, Sample], watch: CellWatch) -> Cell:
        implementation = self.implementations[key.op, key.impl]
        parts = []
        for program in self._programs(key):
            if program.digest not in samples:
                samples[program.digest] = self._sample(key, program)
            sample = samples[program.digest]
            trial = Trial(self.backend, implementation, key, sample.grader, partial(watch, key))
            parts.append((trial, sample))
        cell = Cell(*key, kind=implementation.kind)
        if not parts:
            cell.not_run = OTHER_PARAMETERS
            return cell
        return fill_cell(cell, parts, self._job.witnesses.get(key, ()))

    def _sample(self, key: CellKey, program: Program) -> Sample:
        spec, fmt = self.specs[key.op], FORMATS[key.dtype]
        return Sample(spec, program, fmt, self._options, self._job.point)

    def _programs(self, key: CellKey) -> list[Program]:
        options, spec = self._options, self.specs[key.op]
        implementation = self.implementations[key.op, key.impl]
        chosen, pinned = own_params(options, spec), implementation.params or {}
        if any(chosen.get(name, value) != value for name, value in pinned.items()):
            return []
        lengths = [n for n in spec.lengths if n]
        if point := self._job.point:
            length = spec.length_for({name: to_array(x).shape for name, x in point.inputs.items()})
            lengths = [length] if length else []
        if lengths and implementation.lengths:
            lengths = [n for n in lengths if n in implementation.lengths]
            if not lengths and point:
                return []
            lengths = lengths or list(implementation.lengths)
        if key.mode == "second" and not self._is_users:
            # A Hessian compiles anew for each length, and over the catalogue that costs too much.
            has_matrix = any(len(arg.axes) > 1 for arg in spec.args)
            lengths = [USUAL_LENGTH] if USUAL_LENGTH in lengths and not has_matrix else lengths[:1]
        found = programs(spec, chosen | dict(pinned), lengths)
        return [program for program in found if ORDER[key.mode] <= program.max_order]


def _kept(every: Sequence[str], chosen: Sequence[str]) -> list[str]:
    return [name for name in every if not chosen or name in chosen]
