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
from gradharness.realsize.numbers import Array, is_floating, wide
from gradharness.realsize.subject import Draw, Subject
from gradharness.realsize.surfaces import surface_of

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

    def script(self, draw: Draw, shown: dict[str, Any], with_setup: bool = True) -> str:
        """Empty for a flaw that has no one number."""
        mode, array, index = shown["mode"], shown["array"], shown["index"]
        tied = draw.together if isinstance(draw, Planted) and index is None else {}
        if (index is None and not tied) or shown["again"]:
            return ""
        auditor, names = self.auditor, list(draw.arrays)
        results = self.subject.values(draw)
        place = (names if mode == "reverse" else list(results)).index(array)
        moving = [names.index(leaf.name) for leaf in self.subject.moving]
        own = auditor.differentiating
        helpers = [own.native, own.floats, own.values]
        taking = getattr(own, f"{mode}_over_{self.route}", getattr(own, f"{mode}_mode", own.values))
        helpers += [] if mode == "value" else [taking, slopes.one_sided]
        helpers += [getattr(auditor.derivatives, self.route)] if self.route else []
        parts = [
            f"from functools import partial\n\nimport numpy as np\n{auditor.imports}\n",
            self.call.setup if with_setup else "",
            auditor.definition(self.call),
            f'DEVICE = "{self.subject.device}"',
            _listed("ARRAYS", [*draw.arrays.values()], names),
            "" if mode == "value" else f"MOVING = {moving}",
            "" if mode == "value" else self._seeds(draw, mode, results),
            _listed("TIED", [tied.get(name) for name in names], names) if tied else "",
            *map(_quoted, helpers),
            self._binding(),
            _ENDINGS["ties" if tied else mode].format(
                taking=taking.__name__, place=place, index=index
            ),
            f'print(answer("{self.dtype}"))',
        ]
        return "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n"

    def _binding(self) -> str:
        plain, call = "partial(floats, function)", self.call
        if self.route:
            moving = [list(call.arrays).index(name) for name in call.moving]
            plain = f"partial({self.route}, {plain}, {moving}, {len(call.arrays)})"
        checked = f"{self.auditor.compiler}(plain)" if self.compiled else "plain"
        return f"plain = {plain}\nchecked = {checked}"

    def _seeds(self, draw: Draw, mode: str, results: dict[str, Array]) -> str:
        if mode == "forward":
            tangents = tangents_for(self.subject, draw, self.curved)
            return _listed("SEEDS", [tangents.get(x) for x in draw.arrays], list(draw.arrays))
        seeded = self.subject.step(draw).seeded
        seeds = [
            seed
            if k in seeded and (seed := draw.cotangents(k, x)) is not None
            else np.zeros(x.shape)
            for k, x in enumerate(results.values())
        ]
        return _listed("SEEDS", seeds, list(results))

    @property
    def curved(self) -> dict[str, str | None]:
        found = {x.name: surface_of(x.example) for x in self.subject.moving if x.example.size}
        return {name: kind for name, kind in found.items() if kind == "symmetric"}


def _listed(name: str, arrays: list[Array | None], labels: list[str]) -> str:
    pairs = zip(labels, map(_literal, arrays), strict=True)
    return f"{name} = [\n" + "".join(f"    # {k}\n    {x},\n" for k, x in pairs) + "]"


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
