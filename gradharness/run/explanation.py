"""The truth and every backend's answer at one point."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradharness import plugins
from gradharness.errors import UsageError
from gradharness.exact.arithmetic.exact import exact_point
from gradharness.exact.oracle.digits import in_digits
from gradharness.exact.program.locate import edges_at, owners_of
from gradharness.exact.program.model import Program
from gradharness.exact.spec.model import Spec, StatedEdge
from gradharness.exact.spec.variants import one_program
from gradharness.floats import Floats, Format
from gradharness.options import Options
from gradharness.results.model import Cell, Witness
from gradharness.results.numbers import parse_array, to_inputs, to_params
from gradharness.run.executor import Executor
from gradharness.run.notes import admissible_in_words
from gradharness.vocabulary import ORDER


def read_point(
    spec: Spec, fmt: Format, texts: Sequence[str], params: Mapping[str, float]
) -> tuple[Program, Floats]:
    if len(texts) != len(spec.args):
        wanted = " ".join(arg.name + (",..." if arg.axes else "") for arg in spec.args)
        raise UsageError(
            f"{spec.name} takes {len(spec.args)} input(s) ({wanted}), not {len(texts)}"
        )
    arrays = {
        name: parse_array(text, fmt) for name, text in zip(spec.arg_names, texts, strict=True)
    }
    for arg in spec.args:
        if not arg.axes and arrays[arg.name].size > 1:
            count = arrays[arg.name].size
            raise UsageError(
                f"{arg.name} must be one number (the decimal mark is a point), not {count}"
            )
    length = spec.length_for({name: x.shape for name, x in arrays.items()})
    for arg, numbers in zip(spec.args, arrays.values(), strict=True):
        arg.refuse_large(length)
        if np.isnan(numbers).any():
            raise UsageError(f"{arg.name} is nan, and NaN inputs are not judged")
        if reason := arg.space(length).why_outside(numbers.ravel(), fmt):
            raise UsageError(f"{arg.name} {reason}")
    return one_program(spec, params, length), np.concatenate(list(arrays.values()), axis=None)


def explain(spec: Spec, program: Program, point: Floats, options: Options) -> dict[str, Any]:
    """The options hold the one op and dtype, and the filters."""
    exact = exact_point(point.tolist())
    _, value = in_digits(program, exact, 0)
    truth, gradient = in_digits(program, exact, 1)
    inputs, params = to_inputs(program.args.split(point)), to_params(program.params)
    place = truth.location and truth.location.removeprefix("edge:")
    document = {
        "op": spec.name,
        "dtype": options.dtypes[0],
        "inputs": inputs,
        "params": params,
        "value": value.tolist(),
        "gradient": _by_argument(program, gradient),
        "edge": place if truth.location and truth.location.startswith("edge:") else None,
        "place": truth.location,
        "edges": [
            {"name": e.name, "kind": e.kind, "why": e.why, "admissible": admissible_in_words(e)}
            for e in _declared(spec, program, exact, truth.location)
        ],
        "observed": [],
    }
    if "second" in options.modes and program.max_order == 2:
        document["hessian"] = in_digits(program, exact, 2)[1].tolist()
    if options.backends or any(map(plugins.installed, plugins.names())):
        settings = {name: float(x) for name, x in program.params.items()}
        modes = ("value", *(options.modes or ["reverse"]))
        asked = replace(options, params=settings, modes=modes)
        with Executor(asked, point=Witness(inputs, params)) as executor:
            cells = executor.run().cells
        document["observed"] = _observed(program, cells, options.modes or ["reverse"])
    return document


def _declared(spec: Spec, program: Program, point: Any, location: str | None) -> list[StatedEdge]:
    """The first matching edge of each argument."""
    edges = (edges_at(program, point) or []) if location and location.startswith("edge:") else []
    owners = dict.fromkeys(owners_of(program, edges))
    return [spec.edges[program.edges.index(edge)] for edge in owners if edge]


def _by_argument(program: Program, numbers: Any) -> dict[str, Any]:
    return {name: block.tolist() for name, block in program.args.split(numbers).items()}


def _observed(program: Program, cells: list[Cell], modes: Sequence[str]) -> list[dict[str, Any]]:
    def numbers(cell: Cell) -> Any:
        shape = program.result.shape + (program.n,) * ORDER[cell.mode]
        return np.array(cell.answers[0].got, object).reshape(shape)

    by_key = {cell.key: cell for cell in cells}
    rows = []
    for cell in cells:
        if cell.mode not in modes or cell.not_run:
            continue
        row: dict[str, Any] = {
            name: getattr(cell, name) for name in ("backend", "impl", "device", "mode")
        }
        row |= {"gradient": None, "outcome": cell.answers[0].outcome if cell.answers else "error"}
        if not cell.answers:
            row["message"] = next(
                (f.message for f in cell.findings), "it raises outside the domain"
            )
            row["outcome"] = "error" if cell.findings else "pass"
        elif ORDER[cell.mode] == 1:
            row["gradient"] = _by_argument(program, numbers(cell))
        elif cell.mode == "second":
            row["hessian"] = numbers(cell).tolist()
        if (valued := by_key[cell.key._replace(mode="value")]).answers:
            row |= {"value": numbers(valued).tolist(), "value_outcome": valued.answers[0].outcome}
        rows.append(row)
    return rows
