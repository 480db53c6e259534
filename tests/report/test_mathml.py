import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gradharness.report.mathml import typeset


def read(node):
    """MathML as one line, with braces around what its layout groups."""
    parts = [read(child) for child in node]
    layouts = {
        "mfrac": "{{{}}}/{{{}}}",
        "msup": "{}^{{{}}}",
        "msub": "{}_{{{}}}",
        "msqrt": "√{{{}}}",
    }
    if node.tag in layouts:
        return layouts[node.tag].format(*parts)
    return (node.text or "") + "".join(parts) + (";" if node.tag == "mtr" else "")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a - (b + c)", "a−(b+c)"),
        ("(a - b) + c", "a−b+c"),
        ("a - -b", "a−(−b)"),
        ("(a + b) * c", "(a+b)c"),
        ("a * -b", "a(−b)"),
        ("-(a + b)", "−(a+b)"),
        ("-x**2", "−x^{2}"),
        ("(-x)**2", "(−x)^{2}"),
        ("(a**b)**c", "(a^{b})^{c}"),
        ("exp(x)**2", "(e^{x})^{2}"),
        ("(a / b)**2", "({a}/{b})^{2}"),
        ("2 * (1 / 3)", "2⋅{1}/{3}"),
        ("-1 / sqrt(1 - x**2)", "{−1}/{√{1−x^{2}}}"),
        ("0.10000000000000000001", "0.10000000000000000001"),
        ("2.5e-400", "2.5×10^{−400}"),
        ("0 < abs(x) <= pi", "0<|x|≤π"),
        ("(a or b) and not c", "(aorb)andnotc"),
        ("1 if x > 0 else 2 if x < 0 else 3", "{1ifx>0;2ifx<0;3otherwise;"),
        ("dot(a, b) * c", "(a⋅b)c"),
        ("v[0] / norm(v[:3])", "{v_{0}}/{‖v_{:3}‖}"),
        ("R[0][1]", "R_{0,1}"),
        ("np.log(x)", "log(x)"),
    ],
)
def test_typesetting_keeps_the_meaning(formula, expected):
    assert read(ElementTree.fromstring(typeset(formula))) == expected


@pytest.mark.parametrize(
    "text",
    ["<b>x</b>", "'<b>'", "x ^ 2", "x in y", "", "\0", "(" * 500, "-" * 3000 + "x", "\ud800"],
)
def test_what_is_no_formula_shows_as_text(text):
    escaped = text.replace("<", "&lt;").replace(">", "&gt;").replace("'", "&#39;")
    assert typeset(text) == f"<code>{escaped}</code>"


def test_every_built_in_formula_is_typeset():
    specs = [
        tomllib.loads(path.read_text("utf-8"))
        for path in (Path(__file__).parents[2] / "specs").glob("*.toml")
    ]
    assert specs
    for spec in specs:
        formulas = [spec["value"], *(edge["at"] for edge in spec.get("edges", []))]
        for formula in [
            *formulas,
            *spec.get("gradient", {}).values(),
            *spec.get("define", {}).values(),
        ]:
            assert ElementTree.fromstring(typeset(formula)).tag == "math", formula
