"""A program as a line of JSON, from which another process builds it again.

Saved graphs hold these lines, so a change to their form breaks files that users have.
"""

import json
from functools import lru_cache
from typing import Any

from gradharness.safe._graph.node import Precision
from gradharness.safe._graph.program import SafeProgram
from gradharness.safe._graph.registry import OPS, trace


def derive(program: SafeProgram, mode: str, *places: tuple[int, ...]) -> SafeProgram:
    """`program.forward(*places)` or `program.reverse(*places)`, which then has a recipe too."""
    derived = program.forward(*places) if mode == "forward" else program.reverse(*places)
    if "recipe" not in derived.memo:
        recipe = _recipe(program)
        steps = [*recipe.get("derivatives", []), [mode, *places]]
        derived.memo["recipe"] = recipe | {"derivatives": steps}
    return derived


def recipe_of(program: SafeProgram) -> str:
    return json.dumps({key: value for key, value in _recipe(program).items() if value})


def _recipe(program: SafeProgram) -> dict[str, Any]:
    of_op = {"op": program.name, "params": program.params, "size": program.size}
    return program.memo.get("recipe", of_op)


@lru_cache(maxsize=1024)
def program_of(line: str, precision: Precision) -> SafeProgram:
    recipe = json.loads(line)
    if recipe["op"] not in OPS:
        raise ValueError(f"this version of gradharness has no safe op {recipe['op']!r}")
    params = tuple(recipe.get("params", ()))
    program, _ = trace(OPS[recipe["op"]], precision, params, recipe.get("size", 0))
    for mode, *places in recipe.get("derivatives", ()):
        program = derive(program, mode, *map(tuple, places))
    return program
