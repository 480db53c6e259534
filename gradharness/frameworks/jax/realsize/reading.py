"""What a jaxpr says without being run: its rules, its dtypes, and where its arguments flow."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jax._src import core

from gradharness.floats import FORMATS
from gradharness.frameworks.jax.realsize.widening import (
    SILENT,
    inner_body,
    is_inexact,
    is_program,
    opened,
)
from gradharness.frameworks.jax.recorder.equations import definition_in
from gradharness.realsize.flow import Flow
from gradharness.realsize.subject import CustomRule

_MOVES = (
    *("reshape", "transpose", "squeeze", "broadcast_in_dim", "convert_element_type", "slice"),
    *("dynamic_slice", "gather", "concatenate", "copy", "rev", "split", "stage"),
)


_UNSEEN = ("callback", "pallas_call", "ffi_call", "custom_partitioning", "linear_call")


class Reading:
    def __init__(self, program: Any, names: Sequence[str], moving: Sequence[str]) -> None:
        self.flow = Flow({name: name for name in names})
        self.rules: list[CustomRule] = []
        self.dtypes: set[str] = set()
        self.has_sampler = self.has_kernel = False
        # By value, the leaves to which a gradient would flow from it.
        self._sources: dict[Hashable, frozenset[str]] = {name: frozenset([name]) for name in moving}
        self._numbers: dict[Hashable, int] = {}
        results = self._follow(program, names, cuts=True)
        self.sources = [self._sources.get(result, frozenset()) for result in results]

    def _follow(self, program: Any, args: Sequence[Hashable], cuts: bool) -> list[Hashable]:
        jaxpr, _ = opened(program)
        known: dict[Any, Hashable] = dict(zip(jaxpr.invars, args, strict=True))

        def read(atom: Any) -> Hashable:
            if not isinstance(atom, core.Literal):
                return known.setdefault(atom, object())
            if np.ndim(atom.val) == 0 and atom.aval.dtype.kind == "i":
                self._numbers[token := object()] = int(atom.val)
                return token
            return object()

        for equation in jaxpr.eqns:
            inputs, body = [*map(read, equation.invars)], inner_body(equation)
            self._note_rule(equation)
            if body is None:
                outputs = self._apply(equation, inputs, cuts)
            else:
                is_custom = equation.primitive.name.startswith("custom_")
                outputs = self._follow(body, inputs, cuts and not is_custom)
                if is_custom:  # its rule may give a gradient where its body has none
                    outputs = self._joined(equation, inputs, outputs)
            known.update(zip(equation.outvars, outputs, strict=True))
        return [*map(read, jaxpr.outvars)]

    def _joined(
        self, equation: Any, inputs: list[Hashable], inner: list[Hashable]
    ) -> list[Hashable]:
        outputs = self._results(equation, inputs)
        for own, output in zip(inner, outputs, strict=True):
            self.flow.follow("copy", [own], [output], only_moves=True)
        return outputs

    def _results(self, equation: Any, inputs: Sequence[Hashable]) -> list[Hashable]:
        sources = frozenset().union(*(self._sources.get(x, ()) for x in inputs))
        outputs: list[Hashable] = [object() for _ in equation.outvars]
        for output, variable in zip(outputs, equation.outvars, strict=True):
            if sources and is_inexact(dtype := getattr(variable.aval, "dtype", np.dtype(bool))):
                self._sources[output] = sources
                self.dtypes |= {dtype.name} & FORMATS.keys()
        return outputs

    def _apply(self, equation: Any, inputs: list[Hashable], cuts: bool) -> list[Hashable]:
        name = equation.primitive.name
        is_unseen = any(part in name for part in _UNSEEN) or "_prim" in equation.params
        if is_unseen and name not in SILENT and any(x in self._sources for x in inputs):
            self.has_kernel = True
        self.has_sampler |= name == "random_gamma"
        outputs = self._results(equation, () if name == "stop_gradient" and cuts else inputs)
        for program in _programs_in(equation.params):
            jaxpr, _ = opened(program)
            inner: list[Hashable] = [object() for _ in jaxpr.invars]
            self._sources |= (
                dict.fromkeys(inner, self._sources.get(outputs[0], frozenset())) if outputs else {}
            )
            self._follow(program, inner, cuts)
        label = min((self._numbers.get(x, 0) for x in inputs), default=0)
        if name in _MOVES and label:
            self._numbers |= dict.fromkeys(outputs, label)
        self.flow.follow(
            name, inputs, outputs, name in _MOVES, label if name in ("eq", "ne") else 0
        )
        return outputs

    def _note_rule(self, equation: Any) -> None:
        for key, word in (("bwd", "bwd"), ("jvp_jaxpr_fun", "jvp")):
            if (rule := equation.params.get(key)) and (site := definition_in(rule)).file:
                info = opened(inner_body(equation))[0].debug_info.func_src_info or "custom"
                jvp = site if word == "jvp" else site._replace(file="")
                owner = info.partition(" at ")[0]
                owner = (
                    owner if owner.isidentifier() else equation.primitive.name.removesuffix("_call")
                )
                self.rules.append(CustomRule(owner, word, site, jvp_site=jvp))


def _programs_in(params: Mapping[str, Any]) -> Iterator[Any]:
    for value in params.values():
        for part in value if isinstance(value, tuple) else (value,):
            if is_program(part):
                yield part
