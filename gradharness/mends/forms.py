"""What a mend may be: each safe op, and a few compositions.

A form is the very text that is offered. With the safe ops for `safe` it runs; with their specs, it
gives its mathematics.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.library import Array, array
from gradharness.exact.spaces.vector import Complex
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.lowering.safe_ops import value_of

_ALONG_THE_LAST_AXIS = ("cumprod", "logcumsumexp")
_NOTHING_WITHOUT_PARAMETERS = ("betainc", "clip", "cross_entropy", "ldexp", "norm_p", "polygamma")
_NO_FORMS = (*_ALONG_THE_LAST_AXIS, *_NOTHING_WITHOUT_PARAMETERS)
_SCALAR_COMPOSITIONS = (
    "safe.acos_clamped({0}, eps=0)",
    "safe.acosh(safe.clip({0}, 1, None))",
    "safe.asin(safe.clip({0}, -1, 1))",
    "safe.entr(safe.clip({0}, 0, None))",
    "safe.entr(safe.exp({0}))",
    "safe.log_sigmoid(-{0})",
    f"safe.sinc({{0}} / {math.pi})",
    "safe.sqrt(safe.clip({0}, 0, None))",
)
_VECTOR_COMPOSITIONS = ("safe.entr(safe.softmax({0}{axis}))", "safe.std({0}, correction=1{axis})")


@dataclass(frozen=True)
class Form:
    template: str  # with {0} and {1} for its arguments, and perhaps {axis} for keywords
    length: int | None = None  # of its vectors: None for numbers, 0 for any

    @property
    def count(self) -> int:
        return 2 if "{1}" in self.template else 1

    def mathematics(self, *args: Array) -> Array:
        return array(compiled(self.template.replace("{axis}", ""), _Specs())(*args))

    @cached_property
    def on_variables(self) -> Array:
        """For vectors of any length, at length 2."""
        shape = () if self.length is None else (self.length or 2,)
        size = math.prod(shape)
        entries = np.array([*map(g.variable, range(self.count * size))], object)
        return self.mathematics(*(x.reshape(shape) for x in np.split(entries, self.count)))


def compiled(template: str, safe: Any) -> Callable[..., Any]:
    code = compile(f"lambda x, y=None: {template.format('x', 'y')}", "<gradharness mend>", "eval")
    function: Callable[..., Any] = eval(code, {"safe": safe})
    return function


def safe_ops_of(backend: str) -> Any:
    return import_module(f"gradharness.safe.{backend}")


class _Specs:
    def __getattr__(self, name: str) -> Callable[..., Array]:
        spec = Catalogue().get(name)

        def value(*args: Any, **keywords: Any) -> Array:
            given = dict(zip(spec.params[0], args[len(spec.args) :], strict=False)) | keywords
            params = [
                (math.inf if key == "hi" else default) if given.get(key) is None else given[key]
                for key, default in spec.params[0].items()
            ]
            own = args[: len(spec.args)]
            if any(arg.axes for arg in spec.args):
                return value_of(spec, [*own, *params])
            each = np.frompyfunc(lambda *x: value_of(spec, [*x, *params]).item(), len(own), 1)
            return array(each(*own))

        return value


@cache
def all_forms() -> list[Form]:
    catalogue, forms = Catalogue(), [Form("{0}")]
    for spec in map(catalogue.get, catalogue.names()):
        axes = spec.args[0].axes
        is_alike = all(arg.axes == axes and arg.kind is not Complex for arg in spec.args)
        if len(spec.args) <= 2 and len(axes) <= 1 and is_alike and spec.name not in _NO_FORMS:
            args = "{0}, {1}" if spec.args[1:] else "{0}"
            keywords = "{axis}" if axes == (None,) else ""
            forms.append(
                Form(f"safe.{spec.name}({args}{keywords})", (axes[0] or 0) if axes else None)
            )
    forms += map(Form, _SCALAR_COMPOSITIONS)
    return forms + [Form(template, 0) for template in _VECTOR_COMPOSITIONS]
