import json

import mpmath
import pytest

from gradharness.cli.app import run_app


@pytest.fixture
def command(capsys):
    def call(line):
        status = run_app(line.split())
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def _no_frameworks(monkeypatch):
    monkeypatch.setattr("gradharness.plugins.installed", lambda name: False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --op sqr", "unknown op 'sqr' (did you mean 'sqrt'?)"),
        ("run --backend pytorch", "did you mean 'torch'"),
        ("run --dtype float33", "did you mean 'float32'"),
        ("run --mode backward", "unknown mode"),
        ("run --level sfe", "did you mean 'safe'"),
        ("run --examples -1", "--examples must be"),
        ("run --seed x", "--seed"),
        ("run --op huber --param delt=1", "did you mean 'delta'"),
        ("run --op sin --param a=1", "sin has no parameters"),
        ("run --bakend jax", "--backend"),
        ("explain sqrt one", "'one' is not a number"),
        ("explain sqrt 0,5", "the decimal mark is a point"),
        ("explain sqrt nan", "NaN inputs are not judged"),
        ("explain atan2 1", "atan2 takes 2 input(s)"),
        ("explain sqrt 1 --dtpe float64", "did you mean '--dtype'"),
        ("specs show missing.toml", "missing.toml: cannot read it"),
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(command, line, message):
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ")
    assert message in err


@pytest.mark.usefixtures("_no_frameworks")
class TestTruth:
    def truth(self, command, line):
        status, out, _ = command(f"explain {line} --json")
        assert status == 0
        return json.loads(out)

    def test_has_twenty_digits_where_the_formula_cancels(self, command):
        slope = self.truth(command, "sinc 0x1p-1000 --dtype float64")["gradient"]["x"]
        with mpmath.workdps(40):
            assert abs(mpmath.mpf(slope) / mpmath.ldexp(-(mpmath.pi**2) / 3, -1000) - 1) < 1e-22

    def test_sees_the_sign_of_zero(self, command):
        document = self.truth(command, "arctan2 -0.0 -1")
        assert document["value"].startswith("-3.14159265358979323846")
        assert document["edge"] == "cut"

    def test_takes_a_vector(self, command):
        document = self.truth(command, "norm -3,4,0")
        assert [float(x) for x in document["gradient"]["v"]] == [-0.6, 0.8, 0]
        assert (float(document["value"]), document["edge"], document["observed"]) == (5, None, [])

    def test_takes_an_infinity(self, command):
        assert float(self.truth(command, "logaddexp -inf 2")["gradient"]["y"]) == 1


def test_explain_shows_each_answer_with_its_outcome(command):
    _, out, _ = command("explain sqrt 0 --backend torch --json")
    seen = {
        row["impl"]: (row["gradient"]["x"], row["outcome"]) for row in json.loads(out)["observed"]
    }
    assert seen["native"] == ("inf", "hazard")
    assert seen["safe"] == ("0.0", "pass")


def test_specs_are_listed_and_shown(command):
    assert "atan2" in command("specs list")[1]
    assert "edge tie: kink at x == y" in command("specs show maximum")[1]


def test_run_certifies_a_folder_of_specs_and_says_why_a_cell_did_not_run(command, tmp_path):
    (tmp_path / "cube.toml").write_text('name = "cube"\nargs = ["x"]\nvalue = "x**3"')
    (tmp_path / "square.toml").write_text('name = "square"\nargs = ["x"]\nvalue = "2 * x**2"')
    filters = "--backend torch --impl native --dtype float32 --mode reverse --op cube --op square"
    status, out, _ = command(f"run --specs {tmp_path} {filters} --seed 5 --json")
    document = json.loads(out)
    cells = {(c["op"], c["device"]): (c["level"], c["not_run"]) for c in document["cells"]}
    assert (status, document["seed"]) == (1, 5)
    assert cells["cube", "cpu"] == (None, "torch has no native cube")
    assert cells["square", "cpu"] == ("failing", None)
    if "cuda" not in document["environment"]["backends"]["torch"]["devices"]:
        assert cells["square", "cuda"] == (None, "no CUDA device")
