"""The source text of kernels. The same text is compiled here and printed in reproducers.

Every kernel takes an array for each argument, then the parameters, then the size of the tangents if
it has jets, then `out`. That has a row for each point: the result in a `tape` kernel, and the
flattened derivatives in the others.
"""

import ast
import math
from typing import Any

import numpy as np

from gradharness.backends import running, scripts
from gradharness.backends.base import Call, NotRun
from gradharness.backends.users import UserFunction
from gradharness.floats import FORMATS
from gradharness.frameworks.warp.calls import signatures

# In a table, `real` is the float type of the call. Generated modules define it for themselves.
real: Any = float
_PLACEHOLDER = f"from {__name__} import real"

TAPE = "tape"


def ways_of(call: Call) -> list[str]:
    return [running.FORWARD_OVER_FORWARD] if call.mode == "second" else running.methods_of(call)


def kernel_kind(method: str) -> str:
    return TAPE if method in ("value", "reverse", running.ZERO_COTANGENT) else method


def parameters(call: Call) -> list[float]:
    """All by position, since Warp refuses keywords in a call of a generic function."""
    function = call.implementation.function
    if not isinstance(function, UserFunction):
        return list(call.params.values())
    values, keywords = function.place(len(call.args), call.params)
    for parameter in (function.parameters or [])[len(call.args) + len(values) :]:
        if keywords or parameter.default is not parameter.empty:
            values.append(keywords.pop(parameter.name, parameter.default))
    return values


def _parameter_types(call: Call) -> list[str]:
    places = range(len(call.args), len(call.args) + len(parameters(call)))
    return [signatures.parameter_type(call, place) for place in places]


def scalar_inputs(call: Call, kind: str) -> list[float]:
    """Each already rounded to its type, since Warp would round twice."""
    formats = FORMATS | {"real": FORMATS[call.dtype]}
    names = [name.removeprefix("wp.") for name in _parameter_types(call)]
    values = [
        float(formats[name].round(value)) if name in formats else int(value)
        for value, name in zip(parameters(call), names, strict=True)
    ]
    return values if kind == TAPE else [*values, call.tangent]


def module_text(call: Call, kind: str, standalone: bool = False) -> str:
    """A module that defines `kernel`. Unless standalone, a user's function is its global `f`."""
    implementation = call.implementation
    given = implementation.kind == "user" and not standalone
    preamble = "" if given else implementation.preamble.replace(_PLACEHOLDER, "")
    callee, definition = ("f", []) if given else _define(call)
    imports = ["import warp as wp"]
    if any("Any" in line for line in definition):
        imports.insert(0, "from typing import Any")
    if standalone:
        imports.insert(-1, "import numpy as np")

    names = (
        [f"a{place}" for place in range(len(call.args))] if given else scripts.argument_names(call)
    )
    types = signatures.argument_types(call)
    extra = {f"p{place}": name for place, name in enumerate(_parameter_types(call))}
    writer = _Body(call, names, callee, list(extra))
    body = {
        TAPE: writer.tape,
        "forward": writer.forward,
        running.ZERO_TANGENTS: writer.zero_tangents,
        running.FORWARD_OVER_FORWARD: writer.second,
    }[kind]()
    signature = [f"{n}: wp.array(dtype={t})" for n, t in zip(names, types, strict=True)]
    signature += [f"{name}: {annotation}" for name, annotation in extra.items()]
    signature += [] if kind == TAPE else ["tangent: real"]
    lines = [
        *scripts.header(preamble, imports),
        f"real = wp.{call.dtype}",
        *(f"{name} = {signatures.definition(name)}" for name in sorted(set(types) - {"real"})),
        *writer.spaces,
        *definition,
        "",
        "@wp.kernel" if kind == TAPE else "@wp.kernel(enable_backward=False)",
        f"def kernel({', '.join(signature)}, out: wp.array2d(dtype=real)):",
        *(f"    {line}" for line in ["i = wp.tid()", *body]),
    ]
    return "\n".join(lines) + "\n"


def _define(call: Call) -> tuple[str, list[str]]:
    """What the kernel calls, and the lines that define it."""
    source = call.implementation.source
    node = ast.parse(source, mode="eval").body
    if isinstance(node, ast.Lambda):
        signature = ", ".join(f"{arg.arg}: Any" for arg in node.args.args)
        return "f", ["", "@wp.func", f"def f({signature}):", f"    return {ast.unparse(node.body)}"]
    if call.implementation.kind == "user":
        return "under_test", [f"under_test = {source}"]
    # Called by its own name: Warp's cache cannot tell builtins apart behind an alias.
    return source, []


class _Body:
    """The statements of each kind of kernel."""

    def __init__(self, call: Call, names: list[str], callee: str, passed: list[str]) -> None:
        self.spaces: list[str] = []  # the definitions of the jet spaces in use
        self._call = call
        self._names = names
        self._callee = callee
        self._passed = passed
        self._sizes = [math.prod(shape) for shape in running.point_shapes(call)]
        self._starts = [sum(self._sizes[:place]) for place in range(len(names))]
        self._count = sum(self._sizes)

    def _apply(self, result: str, jets: dict[int, str]) -> str:
        args = [jets.get(place, f"{name}[i]") for place, name in enumerate(self._names)]
        user, targets = self._call.implementation.function, [result]
        if isinstance(user, UserFunction) and user.index is not None:
            others = range(len(user.siblings))
            targets = [result if k == user.index else f"{result}_{k}" for k in others]
        return f"{', '.join(targets)} = {self._callee}({', '.join([*args, *self._passed])})"

    def _entries(self, result: str) -> list[str]:
        indices = np.ndindex(self._call.result_shape)
        return [f"{result}[{', '.join(map(str, at))}]" if at else result for at in indices]

    def _space(self, constructor: str, places: list[int]) -> str:
        slots = ", ".join(signatures.jet_slot(self._call, place) for place in places)
        name = f"jets{len(self.spaces)}"
        self.spaces.append(f"{name} = wp.{constructor}([{slots}])")
        return name

    def _plain(self, place: int) -> str:
        """An argument as the type that its jet is made from."""
        point = f"{self._names[place]}[i]"
        if signatures.jet_slot(self._call, place) == signatures.argument_types(self._call)[place]:
            return point
        return f"wp.quaternion({', '.join(f'{point}[{k}]' for k in range(4))})"

    def _scaled(self, jet: str, place: int) -> list[str]:
        """Warp seeds a jet with ones. At second order a vector is a jet for each entry."""
        is_vector = self._call.mode == "second" and self._sizes[place] > 1
        parts = [f"{jet}.{axis}" for axis in "xyzw"[: self._sizes[place]]] if is_vector else [jet]
        return [f"{part}.grad = {part}.grad * tangent" for part in parts]

    def _moving_alone(self, constructor: str, place: int) -> list[str]:
        jet = f"alone{place}"
        return [
            f"{jet} = {self._space(constructor, [place])}.seed({self._plain(place)})",
            *self._scaled(jet, place),
            self._apply(f"result{place}", {place: jet}),
        ]

    def tape(self) -> list[str]:
        stores = [f"out[i, {k}] = {entry}" for k, entry in enumerate(self._entries("result"))]
        return [self._apply("result", {}), *stores]

    def forward(self) -> list[str]:
        lines = []
        for place, (start, size) in enumerate(zip(self._starts, self._sizes, strict=True)):
            lines += self._moving_alone("JetSpace", place)
            for output, entry in enumerate(self._entries(f"result{place}")):
                first = output * self._count + start
                lines += [f"out[i, {first + k}] = {entry}.grad[{k}]" for k in range(size)]
        return lines

    def zero_tangents(self) -> list[str]:
        self.spaces.append("jets = wp.JetSpace(1, real)")
        jets = {}
        for place in range(len(self._names)):
            slot = signatures.jet_slot(self._call, place)
            if slot.startswith("mat"):
                raise NotRun("Warp's jets have no constant matrices")
            suffix = "" if slot == "real" else "_quat" if "quat" in slot else f"_{slot}"
            jets[place] = f"jets.constant{suffix}({self._plain(place)})"
        lines = [self._apply("result", jets)]
        for output, entry in enumerate(self._entries("result")):
            first = output * self._count
            lines += [f"out[i, {first + k}] = {entry}.grad[0]" for k in range(self._count)]
        return lines

    def second(self) -> list[str]:
        """Each argument's own block with the others constant; mixed blocks from a joint seed."""
        if len(self._call.result_shape) > 1:
            raise NotRun("Warp's second-order jets have no matrices")
        places = list(range(len(self._names)))
        owner = [place for place in places for _ in range(self._sizes[place])]
        pairs = list(np.ndindex(self._count, self._count))
        lines = []
        for place, start in enumerate(self._starts):
            lines += self._moving_alone("JetSpace2", place)
            own = [(a, b) for a, b in pairs if owner[a] == owner[b] == place]
            lines += self._store_hessian(f"result{place}", own, start)
        if len(places) > 1:
            jets = {place: f"jet{place}" for place in places}
            points = ", ".join(self._plain(place) for place in places)
            space = self._space("JetSpace2", places)
            lines += [f"{', '.join(jets.values())} = {space}.seed({points})"]
            lines += [line for place, jet in jets.items() for line in self._scaled(jet, place)]
            lines += [self._apply("result", jets)]
            lines += self._store_hessian("result", [p for p in pairs if owner[p[0]] != owner[p[1]]])
        return lines

    def _store_hessian(self, result: str, pairs: list[Any], start: int = 0) -> list[str]:
        return [
            f"out[i, {(output * self._count + a) * self._count + b}] = "
            f"{entry}.hess[{a - start}, {b - start}]"
            for output, entry in enumerate(self._entries(result))
            for a, b in pairs
        ]
