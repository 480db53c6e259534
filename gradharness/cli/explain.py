"""`gradharness explain`."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from gradharness.cli import options as o
from gradharness.errors import unknown
from gradharness.floats import Format, format_named
from gradharness.results.numbers import bracketed
from gradharness.results.wording import plain

_LOCATIONS = {
    "outside": "outside the domain: NaN is canonical",
    "undecided": "the spec makes no claim at this point",
}


@o.taking("context op inputs dtype param backend impl mode device compiled as_json")
def command(
    context: typer.Context,
    op: Annotated[str, typer.Argument(help="An op's name, or a spec file.")],
    inputs: Annotated[
        list[str], typer.Argument(help="-1, -0.0, 1e-45, -inf, 0x1p-149, 3,4,0, or [[1,2],[2,4]].")
    ],
    dtype: Annotated[str, typer.Option(help="The inputs are rounded to it.")] = "float32",
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """The truth and every backend's answer at one point."""
    from gradharness.exact.spec.catalogue import is_spec_file, resolve_spec
    from gradharness.run.explanation import explain, read_point
    from gradharness.run.selection import validate

    for text in (op, *inputs):
        if re.match(r"--[a-z]", text):
            flags = [flag for option in context.command.params for flag in option.opts]
            raise unknown("option", text, flags)
    spec, fmt = resolve_spec(op), format_named(dtype)
    options = o.options_of(
        op=spec.name, specs=op if is_spec_file(op) else None, dtype=dtype, **given
    )
    program, point = read_point(spec, fmt, inputs, options.params)
    validate(options)
    document = explain(spec, program, point, options)
    print(json.dumps(document) if as_json else plain("\n".join(_lines(document, fmt))))


def _nested(numbers: Any, show: Callable[[str], str] = str) -> str:
    return bracketed(numbers, lambda text: "unspecified" if text is None else show(text))


def _lines(document: dict[str, Any], fmt: Format) -> list[str]:
    def short(numbers: Any) -> str:
        return _nested(numbers, lambda text: fmt.short(float(text)))

    settings = [f"{name} = {short(x)}" for name, x in document["inputs"].items()]
    settings += [f"{name} = {x}" for name, x in document["params"].items()]
    lines = [f"{document['op']} at {', '.join(settings)} in {fmt.name}"]
    lines.append(f"  value    {_nested(document['value'])}")
    lines += [f"  {'d/d' + name:8} {_nested(x)}" for name, x in document["gradient"].items()]
    if "hessian" in document:
        lines.append(f"  Hessian  {_nested(document['hessian'])}")
    for edge in document["edges"]:
        lines.append(f"  edge {edge['name']} ({edge['kind'].replace('_', ' ')}): {edge['why']}")
        lines.append(f"    admissible: {edge['admissible']}")
    if document["place"] and not document["edges"]:
        lines.append("  " + _LOCATIONS.get(document["place"], f"derived edge: {document['edge']}"))
    table = []
    for row in document["observed"]:
        name = " ".join([row["backend"], row["impl"], row["mode"], *{row["device"]} - {"cpu"}])
        answer = [f"d/d{arg} {short(x)}" for arg, x in (row["gradient"] or {}).items()]
        answer += [f"Hessian {short(row['hessian'])}"] if "hessian" in row else []
        if "value" in row:
            verdict = f" ({row['value_outcome']})" * (row["value_outcome"] != "pass")
            answer.append(f"value {short(row['value'])}{verdict}")
        table.append((name, row["outcome"], row.get("message") or ", ".join(answer)))
    width = max((len(name) for name, _, _ in table), default=0)
    observed = [f"{name:{width}}  {outcome:10}  {answer}" for name, outcome, answer in table]
    return [*lines, "", *(observed or ["no installed backend offers this op"])]
