"""The C++ of one op for one list of argument types, and that of its adjoint."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gradharness.safe._graph.program import SafeProgram
from gradharness.safe._wiring.warp_steps import Entries, statements
from gradharness.safe._wiring.warp_types import WarpType


class Pass(NamedTuple):
    """A program that fills one part of the result: the values, or one order of derivatives."""

    program: SafeProgram
    loops: str  # the directions to loop over
    inputs: Entries
    outputs: Entries


def _passes(
    program: SafeProgram, args: Mapping[str, WarpType], params: Sequence[str], result: WarpType
) -> Iterator[Pass]:
    def grouped(entries: list[str]) -> Entries:
        return [entries] if program.has_vectors else [[entry] for entry in entries]

    def inputs(*directions: str) -> Entries:
        return [g for name, arg in args.items() for g in grouped(arg.entries(name, *directions))]

    def outputs(*directions: str) -> Entries:
        return grouped(result.entries("ret", *directions))

    values = inputs() + [[name] for name in params]
    yield Pass(program, "", values, outputs())
    if result.order:
        moving = tuple(i for i, entries in enumerate(inputs("_a")) if entries[0] != "0")
        along_a, along_b, along_both = (
            [inputs(*directions)[i] for i in moving]
            for directions in (["_a"], ["_b"], ["_a", "_b"])
        )
        first = program.forward(moving)
        yield Pass(first, "a", values + along_a, outputs("_a"))
    if result.order == 2:
        second = first.forward(moving + tuple(range(len(values), len(first.inputs))))
        yield Pass(second, "ab", values + along_a + along_b + along_both, outputs("_a", "_b"))


def _block(step: Pass, result: WarpType, working: str, accumulate: bool) -> str:
    def store(names: Entries) -> list[str]:
        lines = []
        for targets, values in zip(step.outputs, names, strict=True):
            for target, value in zip(targets, values, strict=True):
                total = f"({working}){target} + {value}" if accumulate else value
                lines.append(f"{target} = {result.scalar_name}({total});")
        return lines

    lines = statements(step.program, step.inputs, store)
    loops = "".join(f"for (int _{i} = 0; _{i} < {result.width}; ++_{i}) " for i in step.loops)
    return "\n".join([loops + "{", *lines, "}\n"])


def _adjoint(step: Pass, params: Sequence[str]) -> Pass:
    wanted = tuple(i for i, entries in enumerate(step.inputs) if entries[0] not in params)
    program = step.program.reverse(wanted, tuple(range(len(step.outputs))))
    cotangents = [[f"adj_{entry}" for entry in entries] for entries in step.outputs]
    targets = [[f"adj_{entry}" for entry in step.inputs[i]] for i in wanted]
    return Pass(program, step.loops, step.inputs + cotangents, targets)


def snippets(
    program: SafeProgram, args: Mapping[str, WarpType], params: Sequence[str], result: WarpType
) -> tuple[str, str]:
    working = "float" if program.precision.bits == 32 else "double"
    passes = list(_passes(program, args, params, result))
    body = "".join(_block(step, result, working, accumulate=False) for step in passes)
    adjoint = "".join(_block(_adjoint(s, params), result, working, accumulate=True) for s in passes)
    if not result.order:
        body = f"{result.type_name} ret;\n{body}return ret;\n"
    return body, adjoint
