"""The truth and every backend's answer at one point."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradharness.arithmetic.exact import exact_point
from gradharness.backends import registry
from gradharness.errors import UsageError
from gradharness.expr.library import MAX_LENGTH
from gradharness.floats import Floats, Format
from gradharness.oracle.digits import in_digits
from gradharness.results.model import Cell
from gradharness.results.notes import admissible_in_words
from gradharness.results.numbers import to_inputs, to_params
from gradharness.run.engine import run
from gradharness.run.request import Request, Witness
from gradharness.spec.locate import edges_at
from gradharness.spec.model import Spec
from gradharness.spec.problem import Problem
from gradharness.spec.variants import one_problem
from gradharness.vocabulary import ORDER


def read_point(
    spec: Spec, fmt: Format, texts: Sequence[str], params: Mapping[str, float]
) -> tuple[Problem, Floats]:
    if len(texts) != len(spec.args):
        wanted = " ".join(arg.name + ",..." * arg.is_vector for arg in spec.args)
        raise UsageError(
            f"{spec.name} takes {len(spec.args)} input(s) ({wanted}), not {len(texts)}"
        )
    args = [[fmt.parse(part) for part in text.strip("[]() ").split(",")] for text in texts]
    free = [
        len(x) for arg, x in zip(spec.args, args, strict=True) if arg.is_vector and not arg.length
    ]
    if max(free, default=0) > MAX_LENGTH:
        raise UsageError(f"a vector may have at most {MAX_LENGTH} entries")
    problem = one_problem(spec, params, free[0] if free else None)
    for (name, shape), numbers in zip(problem.shapes.items(), args, strict=True):
        if len(numbers) != math.prod(shape):
            wanted = f"{shape[0]} entries" if shape else "one number (the decimal mark is a point)"
            raise UsageError(f"{name} must be {wanted}, not {len(numbers)}")
        if any(map(math.isnan, numbers)):
            raise UsageError(f"{name} is nan, and NaN inputs are not judged")
        if name in spec.unit and abs(math.hypot(*numbers) - 1) > fmt.eps**0.5:
            raise UsageError(f"{name} must have length 1, not {math.hypot(*numbers):g}")
    return problem, np.array([x for numbers in args for x in numbers])


def explain(problem: Problem, point: Floats, request: Request) -> dict[str, Any]:
    """The request holds the one op and dtype, and the filters."""
    exact = exact_point(point.tolist())
    _, value = in_digits(problem, exact, 0)
    truth, gradient = in_digits(problem, exact, 1)
    inputs, params = to_inputs(problem.split(point)), to_params(problem.params)
    place = truth.place and truth.place.removeprefix("edge:")
    document = {
        "op": problem.spec.name,
        "dtype": request.dtypes[0],
        "inputs": inputs,
        "params": params,
        "value": value.tolist(),
        "gradient": _by_argument(problem, gradient),
        "edge": place if truth.place and truth.place.startswith("edge:") else None,
        "place": truth.place,
        "edges": [
            {"name": e.name, "kind": e.kind, "why": e.why, "admissible": admissible_in_words(e)}
            for e in _declared(problem, exact, truth.place)
        ],
        "observed": [],
    }
    if "second" in request.modes and problem.max_order == 2:
        document["hessian"] = in_digits(problem, exact, 2)[1].tolist()
    if request.backends or any(map(registry.installed, registry.names())):
        settings = {name: float(x) for name, x in problem.params.items()}
        modes = ("value", *(request.modes or ["reverse"]))
        asked = replace(request, point=Witness(inputs, params), params=settings, modes=modes)
        document["observed"] = _observed(problem, run(asked).cells, request.modes or ["reverse"])
    return document


def _declared(problem: Problem, point: Any, place: str | None) -> list[Any]:
    """The first matching edge of each argument."""
    edges = (edges_at(problem, point) or []) if place and place.startswith("edge:") else []
    firsts = (next((e for e in edges if c in e.columns), None) for c in range(problem.n))
    return [edge.edge for edge in dict.fromkeys(firsts) if edge]


def _by_argument(problem: Problem, numbers: Any) -> dict[str, Any]:
    return {name: block.tolist() for name, block in problem.split(numbers).items()}


def _observed(problem: Problem, cells: list[Cell], modes: Sequence[str]) -> list[dict[str, Any]]:
    def numbers(cell: Cell) -> Any:
        shape = problem.result_shape + (problem.n,) * ORDER[cell.mode]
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
            row["message"] = cell.findings[0].message
        elif ORDER[cell.mode] == 1:
            row["gradient"] = _by_argument(problem, numbers(cell))
        elif cell.mode == "second":
            row["hessian"] = numbers(cell).tolist()
        if (valued := by_key[cell.key._replace(mode="value")]).answers:
            row |= {"value": numbers(valued).tolist(), "value_outcome": valued.answers[0].outcome}
        rows.append(row)
    return rows
