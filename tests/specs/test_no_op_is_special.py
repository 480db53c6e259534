"""A new op needs no change to the sampler, the oracle, the judge or the report."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gradharness
from gradharness.exact.expr.library import FUNCTIONS
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.load import parse_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.inputs.grid import grid
from gradharness.verify.selfcheck import check_spec

PACKAGE = Path(gradharness.__file__).parent
GUIDE = Path(__file__).parents[2] / "docs" / "contributing" / "adding-an-op.md"


def compared_strings(path):
    """The strings that code compares with something, or keeps as the keys of a table."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Compare | ast.MatchValue | ast.Dict | ast.Set):
            for part in filter(None, node.keys) if isinstance(node, ast.Dict) else [node]:
                yield from (c.value for c in ast.walk(part) if isinstance(c, ast.Constant))


@pytest.mark.parametrize(
    "stage",
    [
        "exact/spaces",
        "exact/program",
        "inputs",
        "exact/oracle",
        "judge",
        "results/faults",
        "report",
    ],
)
def test_no_stage_tests_for_the_name_of_an_op(stage):
    # Some ops share their name with a function of the spec language, which stages may know.
    ops = set(Catalogue().names()) - set(FUNCTIONS)
    files = list((PACKAGE / stage).rglob("*.py"))
    assert files
    assert [(path.name, s) for path in files for s in compared_strings(path) if s in ops] == []


@pytest.mark.parametrize("name", ["sin", "atan2", "norm"])
def test_an_op_under_another_name_gets_the_same_samples_and_truth(name):
    spec, fmt = Catalogue().get(name), FORMATS["float16"]
    own, renamed = one_program(spec, {}), one_program(replace(spec, name="anonymous"), {})
    points = grid(own, fmt)
    assert points.tobytes() == grid(renamed, fmt).tobytes()
    ours, theirs = (Oracle(p, fmt, persistent=False).truth(points[::20], 1) for p in (own, renamed))
    assert np.array_equal(ours.numbers, theirs.numbers, equal_nan=True)


def test_the_spec_in_the_guide_holds():
    (source,) = re.findall(r"```toml\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    assert check_spec(parse_spec(source)) == []
