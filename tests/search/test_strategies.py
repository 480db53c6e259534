"""The strategies that the spaces own, as users and the search draw from them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings

from gradharness.errors import UsageError
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.load import parse_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.inputs import drawing, hypothesis_runs
from gradharness.inputs.search import drawn_points
from gradharness.strategies import batches, points

F32 = FORMATS["float32"]
SEEDED = settings(derandomize=True, database=None, max_examples=2000)
ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADHARNESS_CACHE", str(tmp_path / "cache"))


def program_of(op):
    return one_program(Catalogue().get(op), {})


def drawn(program, count=400, fmt=F32):
    return hypothesis_runs.draw(drawing.anywhere(program, fmt), "0", count)


def test_draws_follow_the_seed(tmp_path, monkeypatch):
    def draw(seed, cache):
        monkeypatch.setenv("GRADHARNESS_CACHE", str(tmp_path / cache))
        return drawn_points(program_of("acos"), F32, seed, 600, None).tolist()

    first = draw(1, "a")
    assert 450 < len(first) <= 600
    assert first == draw(1, "b") != draw(2, "b")


def test_draws_do_not_depend_on_the_literals_of_the_users_files(tmp_path):
    script = (
        "import mine\n"
        "from gradharness.floats import FORMATS\n"
        "from gradharness.inputs import drawing, hypothesis_runs\n"
        "from gradharness.exact.spec.catalogue import Catalogue\n"
        "from gradharness.exact.spec.variants import one_program\n"
        "points = drawing.anywhere(one_program(Catalogue().get('sin'), {}), FORMATS['float32'])\n"
        "print(hypothesis_runs.draw(points, '0', 300).tolist())\n"
    )

    def printed(literals):
        (tmp_path / "mine.py").write_text(f"SIZES = {literals}\n")
        command = [sys.executable, "-B", "-c", f"import sys; sys.path += [{str(ROOT)!r}]\n{script}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout

    assert printed([]) == printed(list(range(1000, 90000, 1001)))


def test_draws_reach_each_kind_of_number():
    sizes = np.abs(drawn(program_of("acos"), 1000))
    assert (np.abs(sizes - 1) <= 4 * F32.eps).sum() >= 10
    assert ((sizes > 0) & (sizes < F32.smallest_normal)).sum() >= 10
    assert ((sizes > 0.01) & (sizes < 100)).sum() >= 100
    assert (sizes > 1e20).sum() >= 10


def test_two_arguments_are_drawn_tied_too():
    x, y = drawn(program_of("maximum")).T
    assert ((x == y) & (x != 0)).any()
    assert ((x != y) & (np.abs(F32.rank(x) - F32.rank(y)) <= 4)).any()


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
def test_draws_are_finite_numbers_of_the_format_on_their_spaces(fmt):
    source = 'name = "f"\nargs = ["t", "q[4]", "v[17]", "A[2,3]"]\nunit = ["q"]\nvalue = "t"'
    program = one_program(parse_spec(source), {})
    rows = drawn(program, 60, fmt)
    assert np.isfinite(rows).all()
    assert (fmt.round(rows) == rows).all()
    lengths = np.linalg.norm(program.args.split(rows)["q"], axis=1)
    assert np.abs(lengths - 1).max() <= fmt.eps * 2


def test_target_steers_toward_an_edge_that_no_landmark_names():
    """Two lengths must agree, and neither argument alone shows where."""
    source = 'name = "f"\nargs = ["a[2]", "b[3]"]\nvalue = "abs(norm(a) - norm(b))"'
    program = one_program(parse_spec(source), {})
    rows = drawn_points(program, F32, 0, 512, None)
    a, b = (np.hypot.reduce(part, axis=1) for part in program.args.split(rows).values())
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = np.abs(a / b - 1)
    assert ((gaps > 1e-6) & (gaps < 1e-2)).sum() >= 10


def test_a_witness_shrinks_to_the_fewest_digits_that_fail():
    shorter = drawing.simpler(program_of("atan2").args, F32, F32.round([3.14159, 123.456]))
    failing = hypothesis_runs.shrink(shorter, lambda point: 3.13 < point[0] < 3.15, count=40)
    assert failing[-1].tolist() == F32.round([3.14, 0]).tolist()


def test_the_public_strategy_finds_and_shrinks_to_the_edge():
    assert find(points("acos"), lambda p: abs(p["x"]) >= 1, settings=SEEDED) == {"x": 1}


def test_the_public_strategy_shrinks_to_few_digits():
    assert find(points("sin"), lambda p: p["x"] > 3.5, settings=SEEDED) == {"x": 4}
    vector = find(points("norm"), lambda p: p["v"][1] > 0 > p["v"][2], settings=SEEDED)["v"]
    assert vector[0] == 0
    assert all(np.float32(f"{x:.1g}") == x for x in vector)


def test_the_strategy_of_a_matrix_finds_rank_one(tmp_path):
    (spec := tmp_path / "f.toml").write_text('name = "f"\nargs = ["A[3,3]"]\nvalue = "det(A)"')

    def is_full_and_of_rank_one(point):
        matrix = point["A"].astype(float)
        return matrix.all() and np.ptp(matrix) > 0.5 and np.linalg.matrix_rank(matrix, 1e-9) == 1

    unshrunk = settings(SEEDED, phases=[Phase.generate])
    assert find(points(spec), is_full_and_of_rank_one, settings=unshrunk)["A"].shape == (3, 3)


def test_batches_have_the_dtype_and_shape_asked_for():
    batch = find(batches("norm", "bfloat16", size=5, length=4), lambda _: True, settings=SEEDED)
    assert (batch["v"].shape, batch["v"].dtype.name) == ((5, 4), "bfloat16")
    with pytest.raises(UsageError, match="size must be from 1 to 512"):
        batches("sin", size=513)


def test_the_largest_batch_passes_the_health_checks_and_is_varied():
    distinct = []

    @settings(derandomize=True, database=None, deadline=None, max_examples=20)
    @given(batches("sin", "float64", size=512))
    def collect(batch):
        distinct.append(len(set(batch["x"].tolist())))

    collect()
    assert np.median(distinct) > 400


def test_the_guides_properties_hold():
    guide = (ROOT / "docs/strategies.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], names)
    properties = [function for name, function in names.items() if name.startswith("test_")]
    assert len(properties) == 2
    for check in properties:
        settings(derandomize=True, database=None, deadline=None, max_examples=30)(check)()
