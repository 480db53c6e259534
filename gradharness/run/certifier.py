"""All the cells of one backend, run in this process."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gradharness.backends.base import Backend, Implementation
from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.judge.referee import Referee
from gradharness.results.model import Cell, CellKey, ImplementationNote
from gradharness.run.cell import fill_cell
from gradharness.run.request import Request
from gradharness.run.sample import Sample
from gradharness.run.selection import chosen_specs, own_params
from gradharness.run.trial import Trial
from gradharness.spec.problem import Problem
from gradharness.spec.variants import USUAL_LENGTH, problems
from gradharness.vocabulary import DEVICES, MODES, ORDER

CellWatch = Callable[[CellKey], AbstractContextManager[object]]


@dataclass
class Plan:
    backend: str
    facts: dict[str, Any]  # the version and the devices
    cells: list[Cell]  # those that cannot run already say why
    implementations: list[ImplementationNote]
    impl_names: list[str]  # all that the backend has, whatever the filters


class Certifier:
    def __init__(self, request: Request, backend: Backend, user: Implementation | None) -> None:
        """With a user's implementation, only that one is run."""
        self._request, self._backend, self._is_users = request, backend, user is not None
        self._specs = chosen_specs(request)
        offered = [user] if user else backend.implementations()
        self._implementations = {(each.op, each.name): each for each in offered}

    def plan(self) -> Plan:
        request, backend = self._request, self._backend
        present = backend.devices()
        for device in request.devices:
            if device not in present:
                raise UsageError(
                    f"--device {device}: {backend.name} finds no {device.upper()} device"
                )
        devices = _kept(DEVICES, request.devices or (list(present) if self._is_users else ()))
        settings = (devices, _kept(list(FORMATS), request.dtypes), _kept(MODES, request.modes))
        cells, notes = [], []
        for op, impl, kind in self._rows():
            if each := self._implementations.get((op, impl)):
                texts = (each.source, each.preamble, each.why, each.mend)
                notes.append(ImplementationNote(op, backend.name, impl, kind, *texts))
            for device, dtype, mode in itertools.product(*settings):
                cell = Cell(
                    op, backend.name, impl, device, dtype, mode, request.compiled, kind=kind
                )
                if device not in present:
                    cell.not_run = f"no {device.upper()} device"
                elif each is None:
                    cell.not_run = f"{backend.name} has no {kind} {op}"
                cells.append(cell)
        facts = {"version": backend.version(), "devices": present}
        return Plan(backend.name, facts, cells, notes, [name for _, name in self._implementations])

    def _rows(self) -> Iterator[tuple[str, str, str]]:
        for op in self._specs:
            kinds = {} if self._is_users else {"native": "native", "safe": "safe"}
            kinds |= {
                each.name: each.kind for each in self._implementations.values() if each.op == op
            }
            for impl, kind in kinds.items():
                if (
                    self._is_users
                    or not self._request.impls
                    or {impl, kind} & {*self._request.impls}
                ):
                    yield op, impl, kind

    def prepare(self, keys: Sequence[CellKey]) -> None:
        calls = []
        for key in keys:
            for problem in self._problems(key):
                referee = Referee(problem, FORMATS[key.dtype])
                trial = Trial(self._backend, self._implementations[key.op, key.impl], key, referee)
                calls.append(trial.call(np.full((1, problem.n), 0.5)))
        self._backend.prepare(calls)

    def run(
        self, keys: Sequence[CellKey], watch: CellWatch = lambda key: nullcontext()
    ) -> Iterator[Cell]:
        def shared(key: CellKey) -> tuple[str, str]:
            return key.op, key.dtype

        for _, group in itertools.groupby(sorted(keys, key=shared), shared):
            samples: dict[str, Sample] = {}
            try:
                for key in group:
                    yield self._cell(key, samples, watch)
            finally:
                for sample in samples.values():
                    sample.referee.save()

    def _cell(self, key: CellKey, samples: dict[str, Sample], watch: CellWatch) -> Cell:
        implementation = self._implementations[key.op, key.impl]
        parts = []
        for problem in self._problems(key):
            if problem.digest not in samples:
                samples[problem.digest] = Sample(problem, FORMATS[key.dtype], self._request)
            sample = samples[problem.digest]
            trial = Trial(self._backend, implementation, key, sample.referee, partial(watch, key))
            parts.append((trial, sample))
        cell = Cell(*key, kind=implementation.kind)
        if not parts:
            cell.not_run = "it does not take these parameters or this length"
            return cell
        return fill_cell(cell, parts, self._request.witnesses.get(key, ()))

    def _problems(self, key: CellKey) -> list[Problem]:
        request, spec = self._request, self._specs[key.op]
        implementation = self._implementations[key.op, key.impl]
        chosen, pinned = own_params(request, spec), implementation.params or {}
        if any(chosen.get(name, value) != value for name, value in pinned.items()):
            return []
        lengths = [n for n in spec.lengths if n]
        if request.point:
            free = [arg.name for arg in spec.args if arg.is_vector and arg.length is None]
            lengths = [len(request.point.inputs[name]) for name in free[:1]]
        if lengths and implementation.lengths:
            lengths = [n for n in lengths if n in implementation.lengths]
            if not lengths and request.point:
                return []
            lengths = lengths or list(implementation.lengths)
        if key.mode == "second" and not self._is_users:
            # A Hessian compiles anew for each length, and over the catalogue that costs too much.
            lengths = [USUAL_LENGTH] if USUAL_LENGTH in lengths else lengths[:1]
        found = problems(spec, chosen | dict(pinned), lengths)
        return [problem for problem in found if ORDER[key.mode] <= problem.max_order]


def _kept(every: Sequence[str], chosen: Sequence[str]) -> list[str]:
    return [name for name in every if not chosen or name in chosen]
