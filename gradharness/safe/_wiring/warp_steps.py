"""Writes a program as C++ statements that compile for the CPU and for CUDA."""

import math
from collections.abc import Callable, Sequence

from gradharness.safe._graph.node import CONDITIONS, REDUCTIONS, Precision
from gradharness.safe._graph.program import SafeProgram
from gradharness.safe._graph.schedule import (
    Schedule,
    ScheduledOp,
    condition_of_shortcuts,
    schedule,
)

Entries = list[list[str]]  # the names of the entries of each input or output

_LIBRARY = (
    "floor rint fmod sqrt pow exp exp2 log log2 log10 sin cos tan asin acos atan atan2 tanh "
    "erf erfc erfinv fma"
)
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&&", "or": "||"}
_INFIX |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}

# The C library is called directly, since Warp's own acos and asin hide a domain error.
_TEMPLATES = {
    **{name: f"::{name}{{f}}({{all}})" for name in _LIBRARY.split()},
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX.items()},
    "neg": "-{0}",
    "not": "!{0}",
    "abs": "::fabs{f}({0})",
    "copysign": "wp::copysign({0}, {1})",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    "where": "{0} ? {1} : {2}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    **dict.fromkeys(("narrow", "widen", "spread"), "{0}"),
    **dict.fromkeys((*REDUCTIONS, "position"), ""),
    "power_of_two": "_power_of_two({0})",
    "exponent": "_exponent({0})",
}

# These two work on the bits, since the library's exp2 and log2 would be most of a matrix op's time.
_HELPERS = {
    "power_of_two": """\
const auto _power_of_two = []({real} whole) {{
    const {real} field = whole > {bias} ? 2 * {bias} + 1 : whole > -{bias} ? whole + {bias} : 0;
    const union {{ {integer} bits; {real} number; }} power = {{({integer})field << {fraction}}};
    return whole == whole ? power.number : whole;
}};""",
    "exponent": """\
const auto _exponent = []({real} x) {{
    const {real} size = ::fabs{f}(x);
    const bool small = size < 1;  // it may be subnormal
    const union {{ {real} number; {integer} bits; }} moved = {{
        size * (small ? {enlarged!r}{f} : {reduced!r}{f})
    }};
    const {real} whole = (moved.bits >> {fraction}) - {bias} + (small ? -63 : 1);
    return size == 0 ? -INFINITY : size < INFINITY ? whole : size;
}};""",
}
_COMBINING = {"sum": "add", "prod": "mul", "amax": "maximum"}


def _literal(value: float, suffix: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if math.isfinite(value):
        return f"{value!r}{suffix}"
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def _helper(op: str, precision: Precision) -> str:
    single = precision.bits == 32
    return _HELPERS[op].format(
        real="float" if single else "double",
        integer="int" if single else "long long",
        f="f" if single else "",
        bias=precision.max_exponent,
        fraction=precision.digits - 1,
        reduced=2**-0.25,
        enlarged=2**63.75,
    )


def statements(
    program: SafeProgram, inputs: Entries, store: Callable[[Entries], list[str]]
) -> list[str]:
    """`store` gives the statements that keep the outputs, from their names."""

    def branch(quickly: bool) -> list[str]:
        plan = schedule(program.inputs, program.outputs, _TEMPLATES, quickly)
        lines, outputs = _declarations(plan, program.precision, inputs)
        return [*lines, *store(outputs)]

    if (condition := condition_of_shortcuts(program.outputs)) is None:
        return branch(False)
    test = schedule(program.inputs, [condition], _TEMPLATES)
    lines, (holds,) = _declarations(test, program.precision, inputs)
    return [*lines, f"if ({' && '.join(holds)}) {{", *branch(True), "} else {", *branch(False), "}"]


def _declarations(
    plan: Schedule, precision: Precision, inputs: Entries
) -> tuple[list[str], Entries]:
    """And the outputs' names."""
    length = max(map(len, inputs))
    used = {step.op for step in plan.steps.values()}
    lines = [_helper(op, precision) for op in _HELPERS if op in used]
    names: dict[int, list[str]] = {}

    def declare(step: ScheduledOp, op: str, operands: Sequence[str]) -> str:
        single = precision.bits == 32 and not step.exact
        suffix = "f" if single else ""
        is_condition = op in CONDITIONS or isinstance(step.detail, bool)
        kind = "bool" if is_condition else "float" if single else "double"
        if op == "constant":
            text = _literal(step.detail, suffix)
        else:
            text = _TEMPLATES[op].format(*operands, f=suffix, all=", ".join(operands))
        lines.append(f"const {kind} _{len(lines)} = {text};")
        return f"_{len(lines) - 1}"

    for place, step in plan.steps.items():
        sources = [names[i] for i in step.operands]
        if step.op == "input":
            names[place] = [declare(step, "narrow", [entry]) for entry in inputs[step.detail]]
        elif step.op == "position":
            names[place] = [declare(step, "narrow", [str(entry)]) for entry in range(length)]
        elif step.op in REDUCTIONS:
            # In pairs, so that rounding errors grow with the logarithm of the length.
            pending = list(sources[0])
            while len(pending) > 1:
                pending = [*pending[2:], declare(step, _COMBINING[step.op], pending[:2])]
            names[place] = pending
        else:
            names[place] = [
                declare(step, step.op, [source[entry % len(source)] for source in sources])
                for entry in range(length if step.is_vector else 1)
            ]
    return lines, [names[place] for place in plan.outputs]
