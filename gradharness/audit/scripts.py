"""A finding as a script that needs only numpy and the framework.

Run, it prints the wrong number. It defines `answer(dtype)` for that, and `baseline()` for the
least and the greatest right one in float64.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gradharness.audit import slopes
from gradharness.audit.auditor import Auditor, OpCall
from gradharness.realsize.drawing import Planted
from gradharness.realsize.forward import tangents_for
from gradharness.realsize.numbers import Array, Arrays, is_floating, wide
from gradharness.realsize.subject import Draw, Subject
from gradharness.realsize.surfaces import surface_of

_MOST_NUMBERS = 50_000  # that are written out
_ENDINGS = {
    "value": """
def answer(dtype):
    return float(values(checked, ARRAYS, dtype)[{place}].flat[{index}])


def baseline():
    return answer("float64"), answer("float64")
""",
    "reverse": """
def answer(dtype):
    return float({taking}(checked, ARRAYS, dtype, MOVING, SEEDS)[{place}].flat[{index}])


def baseline():
    directions = [None] * len(ARRAYS)
    directions[{place}] = np.zeros(ARRAYS[{place}].shape)
    directions[{place}].flat[{index}] = 1
    return one_sided(lambda arrays: values(plain, arrays, "float64"), ARRAYS, directions, SEEDS)
""",
    "ties": """
def answer(dtype):
    gradients = {taking}(checked, ARRAYS, dtype, MOVING, SEEDS)
    return float(sum((gradients[k] * d).sum() for k, d in enumerate(TIED) if d is not None))


def baseline():
    return one_sided(lambda arrays: values(plain, arrays, "float64"), ARRAYS, TIED, SEEDS)
""",
    "forward": """
def answer(dtype):
    return float({taking}(checked, ARRAYS, dtype, MOVING, SEEDS)[{place}].flat[{index}])


def baseline():
    weights = [np.zeros(y.shape) for y in values(plain, ARRAYS, "float64")]
    weights[{place}].flat[{index}] = 1
    return one_sided(lambda arrays: values(plain, arrays, "float64"), ARRAYS, SEEDS, weights)
""",
}


@dataclass(frozen=True)
class Checked:
    """An op's call, or a derivative of it that is taken by a route."""

    auditor: Auditor
    call: OpCall
    subject: Subject
    dtype: str
    compiled: bool
    route: str = ""

    def script(self, draw: Draw, shown: dict[str, Any]) -> str:
        text, lacking = self.written(draw, shown, with_setup=True)
        return f"# Its arrays are too large to keep: {self.call.expression}\n" if lacking else text

    def written(
        self, draw: Draw, shown: dict[str, Any], with_setup: bool
    ) -> tuple[str, dict[str, Any]]:
        """The text, empty for a flaw without one number, and the arrays that it lacks."""
        mode, array, index = shown["mode"], shown["array"], shown["index"]
        tied = draw.together if isinstance(draw, Planted) and index is None else {}
        if (index is None and not tied) or shown["again"]:
            return "", {}
        auditor, names = self.auditor, list(draw.arrays)
        results = self.subject.values(draw)
        place = (names if mode == "reverse" else list(results)).index(array)
        moving = [names.index(leaf.name) for leaf in self.subject.moving]
        own = auditor.differentiating
        helpers = [own.native, own.floats, own.values]
        taking = getattr(own, f"{mode}_over_{self.route}", getattr(own, f"{mode}_mode", own.values))
        helpers += [] if mode == "value" else [taking, slopes.one_sided]
        helpers += [getattr(auditor.derivatives, self.route)] if self.route else []
        data = {"ARRAYS": {k: wide(x) if is_floating(x) else x for k, x in draw.arrays.items()}}
        data |= {} if mode == "value" else {"SEEDS": self._seeds(draw, mode, results)}
        data |= {"TIED": {name: tied.get(name) for name in names}} if tied else {}
        is_large = sum(x.size for x in (*draw.arrays.values(), *results.values())) > _MOST_NUMBERS
        parts = [
            f"from functools import partial\n\nimport numpy as np\n{auditor.imports}\n",
            self.call.setup if with_setup else "",
            auditor.definition(self.call),
            f'DEVICE = "{self.subject.device}"',
            "" if mode == "value" else f"MOVING = {moving}",
            *(_listed(name, arrays) for name, arrays in data.items() if not is_large),
            *map(_quoted, helpers),
            self._binding(),
            _ENDINGS["ties" if tied else mode].format(
                taking=taking.__name__, place=place, index=index
            ),
            f'print(answer("{self.dtype}"))',
        ]
        text = "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n"
        return text, {name: list(arrays.values()) for name, arrays in data.items() if is_large}

    def _binding(self) -> str:
        plain, call = "partial(floats, function)", self.call
        if self.route:
            moving = [list(call.arrays).index(name) for name in call.moving]
            plain = f"partial({self.route}, {plain}, {moving}, {len(call.arrays)})"
        # torch keeps all partials in one cache, and runs them eagerly once that is full.
        compiled = f"{self.auditor.compiler}(lambda *arrays: plain(*arrays))"
        checked = compiled if self.compiled else "plain"
        return f"plain = {plain}\nchecked = {checked}"

    def _seeds(self, draw: Draw, mode: str, results: Arrays) -> Arrays:
        if mode == "forward":
            tangents = tangents_for(self.subject, draw, self.curved)
            return {name: tangents.get(name) for name in draw.arrays}
        seeded = self.subject.step(draw).seeded
        seeds = {}
        for place, (name, result) in enumerate(results.items()):
            seed = draw.cotangents(place, result) if place in seeded else None
            seeds[name] = np.zeros(result.shape) if seed is None else seed
        return seeds

    @property
    def curved(self) -> dict[str, str | None]:
        found = {x.name: surface_of(x.example) for x in self.subject.moving if x.example.size}
        return {name: kind for name, kind in found.items() if kind == "symmetric"}


def _listed(name: str, arrays: Arrays) -> str:
    lines = (f"    # {label}\n    {_literal(x)},\n" for label, x in arrays.items())
    return f"{name} = [\n{''.join(lines)}]"


def _literal(array: Array | None) -> str:
    if array is None:
        return "None"
    if not array.size:
        return (
            f"np.zeros({array.shape}, {'float' if is_floating(array) else repr(array.dtype.name)})"
        )
    numbers = (wide(array) if is_floating(array) else array).tolist()
    text = re.sub(r"inf|nan", r"np.\g<0>", repr(numbers))
    kind = "" if is_floating(array) else f", {array.dtype.name!r}"
    return textwrap.fill(
        f"np.array({text}{kind})", 92, subsequent_indent=" " * 8, break_on_hyphens=False
    )


@cache
def _quoted(function: Callable[..., Any]) -> str:
    """Without its annotations, which would need imports."""
    node = ast.parse(inspect.getsource(function))
    for part in ast.walk(node):
        if isinstance(part, ast.arg):
            part.annotation = None
        elif isinstance(part, ast.FunctionDef):
            part.returns = None
    return ast.unparse(node)
