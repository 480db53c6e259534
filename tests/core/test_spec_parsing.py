import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradharness.errors import UsageError
from gradharness.exact.expr.library import FUNCTIONS
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.spec.catalogue import BUILT_IN, Catalogue
from gradharness.exact.spec.load import load_spec, parse_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS

HEAD = 'name = "f"\nargs = ["x"]\n'
EDGE = HEAD + 'value = "abs(x)"\n[[edges]]\nname = "a"\nat = "x == 0"\nwhy = "b"\n'
SEEDED = settings(derandomize=True, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("x^2", r"value: '\^' is not a power here; write '\*\*'"),
        ("lgo(x)", r"value: unknown function 'lgo' \(did you mean 'log'\?\)"),
        ("x + z", "value: unknown name 'z'.*declare it in args or params"),
        ("log(x, 2)", "log takes 1 argument"),
        ("x if x else 0", "a number stands where a condition"),
        ("2x", "cannot read the expression"),
        ("__import__('os').system('true')", "not part of the spec language"),
        ("open('f')", "unknown function 'open'"),
        ("x.__class__", "not part of the spec language"),
        ("(lambda: 1)()", "not part of the spec language"),
        ("[x for x in x]", "not part of the spec language"),
        ("1j * x", "not part of the spec language"),
        ("x[0]", "out of range"),
        ("9**9**9**9", "limit of 100,000"),
        ("(9**9999)**9999", "limit of 100,000 bits"),
        ("1e999999999", "limit of 5,000"),
        pytest.param("(" * 10_000 + "x" + ")" * 10_000, "limit of 100 levels", id="brackets"),
        pytest.param("-" * 10_000 + "x", "limit of 100 levels", id="signs"),
        pytest.param("x**" * 10_000 + "x", "limit of 100 levels", id="tower"),
        ("eye(10**9)", "limit of 64"),
    ],
)
def test_a_bad_expression_is_refused_with_file_field_and_cause(value, message):
    with pytest.raises(UsageError, match=f"^my.toml: .*{message}"):
        parse_spec(HEAD + f'value = "{value}"', "my.toml")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (HEAD + 'vlaue = "x"', r"unknown key 'vlaue' \(did you mean 'value'\?\)"),
        (HEAD, "value: missing"),
        (HEAD + "value = x", "not valid TOML.*line 3"),
        (HEAD + "value = “x”", "straight quotes"),
        pytest.param(HEAD + "value = " + "[" * 10_000, "nested too deeply", id="brackets"),
        (HEAD + 'value = "x"\n[gradient]\nz = "1"', "gradient: unknown argument 'z'"),
        (HEAD + 'value = "x"\n[gradient]\nx = "[1, 2]"', "gradient: x: has shape"),
        (HEAD + 'value = "x"\n[define]\ndomain = "x > 0"', r"move it above \[define\]"),
        (HEAD + 'value = "x"\nparams = {x = 1}', "declared twice"),
        (HEAD + 'value = "x"\nparams = [{a = 1}, {b = 2}]', "the same parameters"),
        (HEAD + 'value = "x"\nlengths = [2]', "lengths: no argument has an axis of any length"),
        ('name = "../f"\nargs = ["x"]\nvalue = "x"', "name: .* plain letters"),
        (EDGE + 'kind = "knik"', r"did you mean 'kink'"),
        (EDGE + 'kind = "kink"', "needs either `hull` or `admissible`"),
        (EDGE + 'kind = "pole"\nhull = [0, 1]', "kind pole has no such field"),
        (EDGE + 'kind = "kink"\nhull = [[0, 1]]', "hull: each entry must be a gradient of 1"),
    ],
)
def test_a_bad_file_is_refused_with_field_and_mend(source, message):
    with pytest.raises(UsageError, match=message):
        parse_spec(source)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    (path := tmp_path / "big.toml").write_text("#" * 70_000)
    with pytest.raises(UsageError, match="limit of 65,536 bytes"):
        load_spec(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_means_the_same(tmp_path, encoding):
    source = HEAD + 'value = """np.log(x)\n  + math.pi * np.arccos(0)"""\n'
    (path := tmp_path / "mon spéc.toml").write_bytes(source.replace("\n", "\r\n").encode(encoding))
    oracle = Oracle(one_program(load_spec(path), {}), FORMATS["float64"], persistent=False)
    assert oracle.truth(np.array([[1.0]]), 0).numbers.item() == pytest.approx(np.pi**2 / 2)


def test_each_built_in_spec_is_named_as_its_file_and_aliases_are_unique():
    catalogue = Catalogue()
    specs = [catalogue.get(name) for name in catalogue.names()]
    assert [spec.name for spec in specs] == catalogue.names()
    names = [name for spec in specs for name in (spec.name, *spec.aliases)]
    assert len(names) == len(set(names))
    assert catalogue.get("arccos").name == "acos"


def _grown(parts):
    operators = st.sampled_from(["+", "-", "*", "/", "**", "@", "<", "==", "and", ","])
    functions = st.sampled_from(sorted(FUNCTIONS))
    return st.one_of(
        st.builds("({} {} {})".format, parts, operators, parts),
        st.builds("{}({})".format, functions, parts),
        st.builds("{}({}, {})".format, functions, parts, parts),
        st.builds("({} if {} > {} else 1)".format, parts, parts, parts),
        st.builds("[{}, *{}]".format, parts, parts),
        st.builds("{}[{}]".format, parts, parts),
    )


ATOMS = st.sampled_from(["x", "x", "x", "v", "0", "-1", "2", "0.1", "1e300", "pi", "inf", "True"])


@SEEDED
@given(st.recursive(ATOMS, _grown, max_leaves=6))
def test_any_expression_is_refused_or_has_a_truth(value):
    try:
        spec = parse_spec(f'name = "f"\nargs = ["x", "v[2]"]\nvalue = "{value}"')
        oracle = Oracle(one_program(spec, {}), FORMATS["float32"], persistent=False)
        points = np.array([[0.0, 0.0, 0.0], [0.5, 1.0, -2.0], [-3e38, 1e-45, 1.0]])
        for order in range(3):
            assert oracle.truth(points, order).numbers.shape[0] == len(points)
    except UsageError as error:
        assert "\n" not in str(error)


SOURCES = [(BUILT_IN / f"{op}.toml").read_text() for op in ("acos_clamped", "norm", "maximum")]
VALUES = [
    "[]",
    "{}",
    "1",
    "1.5",
    "nan",
    "true",
    '""',
    '"x"',
    "[[]]",
    "[{}]",
    "1979-05-27",
    "{x = {}}",
]


@SEEDED
@given(st.sampled_from(SOURCES), st.integers(0, 999), st.sampled_from(VALUES), st.text(max_size=3))
def test_any_damage_to_a_file_gives_a_spec_or_one_line(source, place, value, noise):
    lines = source.splitlines()
    row = place % len(lines)
    retyped = "\n".join(
        [*lines[:row], lines[row].partition("=")[0] + "= " + value, *lines[row + 1 :]]
    )
    cut = place % len(source)
    for damaged in (retyped, source[:cut] + noise + source[cut + 1 :]):
        try:
            assert parse_spec(damaged).args
        except UsageError as error:
            assert str(error).startswith("spec: ")
