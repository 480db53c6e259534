"""A confirmed fault as a test in its framework's own style, which needs nothing of ours."""

import ast
import math
import re
import textwrap

import numpy as np

from gradharness import plugins
from gradharness.floats import FORMATS
from gradharness.results.faults.baselines import ATOL, RTOL
from gradharness.results.faults.gather import Fault
from gradharness.results.model import Cell, Finding, Results
from gradharness.results.numbers import from_numbers
from gradharness.results.wording import describe, plain, version_of

_AGAINST_DIFFERENCES = f"""\
got, wide = answer("{{dtype}}"), answer("float64")
# By differences of the forward pass in float64, from below and from above.
slopes = [x for x in baseline() if np.isfinite(x)]
message = f"got {{{{got}}}}; float64 gives {{{{wide}}}}, and differences give {{{{slopes}}}}"
slack = {ATOL} + {RTOL} * max(map(abs, slopes))
self.assertTrue(min(slopes) - slack <= got <= max(slopes) + slack, message)
"""
_AGAINST_THE_TRUTH = """\
got, wide = answer("{dtype}"), answer("float64")
expected = {expected}  # {source}
message = f"got {{got}}; float64 gives {{wide}}, and {{expected}} is right"
self.assertTrue({condition}, message)
"""


def regression_test(results: Results, fault: Fault, cell: Cell, finding: Finding) -> str:
    """For one of the fault's findings."""
    style = plugins.named(cell.backend).tests
    assert style
    *statements, _ = module = ast.parse(finding.reproducer).body
    lines = finding.reproducer.splitlines()
    if finding.recipe:
        code = "\n".join(lines[: module[-1].lineno - 1]).rstrip()
        body = _AGAINST_DIFFERENCES.format(dtype=cell.dtype)
    else:
        code, body = _in_any_dtype(statements, module[-1], cell, style), _assertion(cell, finding)
    name = re.sub(r"\W+", "_", f"{cell.op} {cell.mode} {cell.dtype}").strip("_")
    found = f"Seen with {cell.backend} {version_of(results, cell)}: {describe(cell, finding)}"
    comment = textwrap.wrap(plain(f"{fault.title}. {found}"), 98)
    return "\n".join(
        [
            *(f"# {line}" for line in comment),
            style.imports,
            code,
            f"\n\n{style.heading}\n    def test_{name}(self):",
            textwrap.indent(body, " " * 8),
            f'\nif __name__ == "__main__":\n    {style.main}\n',
        ]
    )


def _in_any_dtype(
    statements: list[ast.stmt], printing: ast.stmt, cell: Cell, style: plugins.TestStyle
) -> str:
    """A reproducer is a script for one dtype, whose last statement prints the numbers."""
    imports = [ast.unparse(x) for x in statements if isinstance(x, ast.Import | ast.ImportFrom)]
    rest = [ast.unparse(x) for x in statements if not isinstance(x, ast.Import | ast.ImportFrom)]
    # A test may not change the framework's settings for the others.
    rest = [text for text in rest if not re.match(r"\w+\.(config\.|set_)", text)]
    rest.append(re.sub(r"^print\((.*)\)$", r"return [\1]", ast.unparse(printing), flags=re.DOTALL))
    body = re.sub(rf"\b(\w+)\.{cell.dtype}\b", r"getattr(\1, dtype)", "\n".join(rest))
    if style.widening:
        body = f"with {style.widening}:\n{textwrap.indent(body, '    ')}"
    heading = "\n".join(dict.fromkeys(["import numpy as np", *imports]))
    return f"{heading}\n\n\ndef answer(dtype):\n{textwrap.indent(body, '    ')}"


def _assertion(cell: Cell, finding: Finding) -> str:
    fmt, got = FORMATS[cell.dtype], np.array(from_numbers(finding.got or []))
    with np.errstate(all="ignore"):
        expected = fmt.round(np.array(from_numbers(finding.expected or [])))
        errors = np.abs(got - expected) if len(expected) else got
    source = "by arbitrary precision"
    if finding.outcome == "nonfinite":
        owed = np.isfinite(expected).tolist() if len(expected) else [True] * len(got)
        condition = "np.isfinite(got).all()" if all(owed) else f"np.isfinite(got)[{owed}].all()"
        source += "; at a kink, other finite answers are right too"
    else:
        size = np.abs(expected[np.isfinite(expected)]).max(initial=0) or 1.0
        slack = min(math.sqrt(fmt.eps) * size, errors[np.isfinite(errors)].max(initial=0) / 2)
        condition = f"np.allclose(got, expected, rtol=0, atol={slack:.2g})"
    numbers = re.sub(r"inf|nan", r"np.\g<0>", repr(expected.tolist()))
    return _AGAINST_THE_TRUTH.format(
        dtype=cell.dtype, expected=numbers, source=source, condition=condition
    )
