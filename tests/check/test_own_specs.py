"""A user's spec of three lines, as people save it."""

import pytest

import gradharness
from gradharness.cli.app import run_app

torch = pytest.importorskip("torch")

RAMP = '# Une rampe décalée\nname = "ramp"\nargs = ["x"]\nvalue = "max(x, 0) + x"\n'
QUICK = {"dtype": "float32", "mode": "reverse", "device": "cpu", "examples": 0}


def outcome_at_zero(function, spec, **options):
    (cell,) = gradharness.check(function, spec, backend="torch", **QUICK, **options).cells
    at_zero = [f for f in cell.findings if not any(map(float, f.inputs.values()))]
    return at_zero[0] if at_zero else None


@pytest.mark.parametrize(("slope", "outcome"), [(1, None), (1.5, "convention"), (3, "wrong")])
def test_a_kink_is_derived_with_the_slopes_from_1_to_2(tmp_path, slope, outcome):
    (tmp_path / "ramp.toml").write_text(RAMP, encoding="utf-8")

    def ramp(x):
        return x * torch.where(x == 0, slope, torch.where(x > 0, 2.0, 1.0))

    finding = outcome_at_zero(ramp, tmp_path / "ramp.toml")
    assert (finding and finding.outcome) == outcome


def test_the_tip_of_a_cone_needs_no_declared_edge(tmp_path):
    spec = tmp_path / "cone.toml"
    spec.write_text('name = "cone"\nargs = ["x", "y"]\nvalue = "sqrt(x**2 + y**2)"')
    finding = outcome_at_zero(torch.hypot, spec, where="x == y")
    assert (finding.outcome, finding.region) == ("nonfinite", "edge:kink")


@pytest.mark.parametrize(
    "saved",
    [
        RAMP.encode("utf-8-sig"),
        RAMP.encode("utf-16"),
        RAMP.replace("\n", "\r\n").encode(),
        RAMP.replace("max(", "np.maximum(").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "numpy"],
)
def test_a_spec_as_people_save_it_gives_the_result_of_a_clean_one(tmp_path, saved):
    clean, theirs = tmp_path / "clean.toml", tmp_path / "ma rampe décalée.toml"
    clean.write_bytes(RAMP.encode())
    theirs.write_bytes(saved)
    first, second = (gradharness.check(torch.relu, str(path), **QUICK) for path in (clean, theirs))
    assert first.cells[0].level == "failing"
    assert first.cells == second.cells


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('value = "x^2"', "value: '^' is not a power here; write '**'"),
        ('value = "lgo(x)"', "value: unknown function 'lgo' (did you mean 'log'?)"),
        ('value = "x * k"', "value: unknown name 'k'"),
        ('value = "x"\ndomian = "x > 0"', "unknown key 'domian' (did you mean 'domain'?)"),
        ("value = \"__import__('os').getcwd()\"", "value: "),
        ('value = "x + 9**9**9**9"', "limit"),
        (f'value = "{"(" * 10_000}x{")" * 10_000}"', "value: "),
        (f'value = "x"\n{"#" * 70_000}', "limit"),
    ],
    ids=["caret", "function", "name", "key", "import", "tower", "brackets", "size"],
)
def test_a_slip_gets_exit_2_and_one_line_with_the_file(tmp_path, capsys, line, message):
    spec = tmp_path / "my op.toml"
    spec.write_text(f'name = "mine"\nargs = ["x"]\n{line}\n')
    assert run_app(["check", "torch:abs", "--spec", str(spec), "--json"]) == 2
    printed = capsys.readouterr()
    (error,) = printed.err.splitlines()
    assert error.startswith(f"error: {spec}: ")
    assert message in error
    assert printed.out == ""
