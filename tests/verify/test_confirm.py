"""`confirm` accepts a true witness, and refuses each way in which one can be false."""

import json
import math
from dataclasses import replace

import pytest

from gradharness import plugins
from gradharness.cli.app import run_app
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.floats import FORMATS
from gradharness.results.io import write_results
from gradharness.results.model import Cell, Finding, Results
from gradharness.verify.rerun import Script, rerun

second_opinion = pytest.importorskip("gradharness.verify.second_opinion", exc_type=ImportError)

INF, NAN = math.inf, math.nan


def texts(numbers):
    return [repr(float(x)) for x in numbers] if isinstance(numbers, list) else repr(float(numbers))


def finding(inputs, got, expected, params=None, **more):
    inputs = {name: texts(x) for name, x in inputs.items()}
    params = {name: texts(x) for name, x in (params or {}).items()}
    script = f"print({' '.join(texts(got))!r})"
    return Finding("wrong", inputs, texts(got), texts(expected), script, params=params, **more)


def objection(op, *args, mode="reverse", **more):
    spec = Catalogue().get(op)
    return second_opinion.objection(spec, FORMATS["float32"], mode, finding(*args, **more))


@pytest.mark.parametrize(
    ("op", "inputs", "got", "expected", "more"),
    [
        ("square", {"x": 3}, [5], [6], {}),
        ("square", {"x": 3}, [INF], [9], {"mode": "value"}),
        ("sinc", {"x": 0}, [0], [-(math.pi**2) / 3], {"mode": "second"}),
        (
            "divide",
            {"x": 1, "y": 2},
            [-0.25, 0],
            [-0.25, 0.25],
            {"mode": "second", "entry": "row 1"},
        ),
        ("norm", {"v": [0, 0]}, [NAN, NAN], [0, 0], {}),
        ("norm_p", {"v": [1, 0]}, [NAN, INF], [1, 0], {"params": {"p": 0.5}}),  # beside a cusp
        ("ldexp", {"x": 1}, [0], [2.0**-100], {"params": {"n": -100}}),
        (  # in a corner of the domain
            "binary_cross_entropy",
            {"p": 0, "y": 1},
            [-1e12, INF],
            [0, 100],
            {"params": {"floor": -100}},
        ),
        ("norm", {"v": [0, 0]}, [0.8, 0.8], [0, 0], {}),
        ("maximum", {"x": 2, "y": 2}, [1, 1], [0.5, 0.5], {}),
        ("hardshrink", {"x": 0}, [0], [1], {"params": {"lambd": 0}}),
        ("hardshrink", {"x": 0.5}, [0.5], [0], {"params": {"lambd": 0.5}}),
        ("logaddexp", {"x": 1e8, "y": 1e8}, [1, 1], [0.5, 0.5], {}),
        (  # one ULP from the tip of the cone, where the value would be 0
            "std",
            {"v": [2**23 + 1, 2**23]},
            [0],
            [0.5],
            {"mode": "value", "params": {"correction": 0}},
        ),
        ("pow", {"x": 0, "y": 2}, [0, NAN], [0, 0], {}),
        ("entr", {"x": 0}, [NAN], [0], {}),
        ("log", {"x": 0}, [0], [INF], {}),
        ("sigmoid", {"x": -INF}, [NAN], [0], {}),
        ("sqrt", {"x": 0}, [1], [0], {"mode": "masked"}),
    ],
)
def test_arb_agrees_with_a_real_fault(op, inputs, got, expected, more):
    assert objection(op, inputs, got, expected, **more) is None


def test_the_largest_float_has_no_infinite_neighbour():
    fmt = FORMATS["float64"]
    witness = finding({"x": fmt.largest, "y": fmt.largest}, [0, 0], [0.5**0.5] * 2)
    assert second_opinion.objection(Catalogue().get("hypot"), fmt, "reverse", witness) is None


@pytest.mark.parametrize(
    ("op", "inputs", "got", "expected", "complaint"),
    [
        ("square", {"x": 3}, [5], [7], "Arb expects 6.0"),
        ("square", {"x": 3}, [6], [6], "within"),
        ("square", {"x": 3}, [6.001], [6], "within"),
        ("exp", {"x": 100}, [INF], [math.exp(100)], "within"),  # it overflows float32
        ("exp", {"x": -40}, [0], [math.exp(-40)], "within"),  # merely lost
        ("sin", {"x": 2**23}, [math.cos(2**23 + 1)], [math.cos(2**23)], "within"),  # in the hull
        ("abs", {"x": 0}, [1], [0], "within"),
        ("abs", {"x": 0}, [NAN], [2], "not admissible"),
        ("norm", {"v": [0, 0]}, [0.6, 0.8], [0, 0], "within"),
        ("norm", {"v": [1, 1e-10]}, [1, 0], [1, 1e-10], "within"),  # of the vector's scale
        ("maximum", {"x": 2, "y": 2}, [0.25, 0.75], [0.5, 0.5], "within"),
        ("pow", {"x": -2, "y": 2}, [-4, NAN], [-4, 0], "within"),
        ("sqrt", {"x": 0}, [INF], [0], "within"),
        ("square", {"y": 3}, [5], [6], "not those of square"),
        ("square", {"x": [3, 4]}, [5], [6], "wrong length"),
        ("square", {"x": 3}, [5, 5], [6, 6], "shape"),
    ],
)
def test_arb_objects_to_a_false_alarm(op, inputs, got, expected, complaint):
    assert complaint in objection(op, inputs, got, expected)


def test_each_script_is_judged_by_what_it_prints_and_none_harms_the_next():
    sources = [
        "import os; os.write(1, b'noise'); secret = 1; print(1.0, 'nan')",
        "print(secret)",
        "import os; os._exit(3)",
        "print(1.0, 2.0)",
        "import time; time.sleep(60)",
        "import math; math.nan = 0.0; print(1.0, 'nan')",
        "import math; print(1.0, math.nan)",
    ]
    faults = list(rerun([Script(text, [1.0, NAN], "script") for text in sources], timeout=1))
    assert [fault and fault.split()[2] for fault in faults] == [
        *(None, "raised", "crashed,", "printed", "crashed,", None, None)
    ]


@pytest.fixture
def confirm(tmp_path, capsys, monkeypatch):
    """The command, on one finding about `square`. Its scripts need no framework."""
    monkeypatch.setattr("gradharness.plugins.installed", lambda name: True)

    def command(witness, *options, backend="torch", kind="native"):
        cell = Cell("square", backend, kind, "cpu", "float32", "reverse", False, "failing")
        cell.counts, cell.findings, cell.kind = {"wrong": 1}, [witness], kind
        write_results(Results(0, {"backends": {}}, [cell]), tmp_path / "results.json")
        status = run_app(["confirm", str(tmp_path / "results.json"), *options])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return command


TRUE_WITNESS = finding({"x": 3}, [5], [6])


def test_a_true_witness_exits_0(confirm):
    assert confirm(TRUE_WITNESS) == (0, "1 of 1 witnesses confirmed by reproducer and by Arb\n")


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"reproducer": "print(6.0)"}, "printed 6.0"), ({"expected": "7.0"}, "Arb expects 6.0")],
)
def test_a_false_witness_exits_1_with_the_reason(confirm, change, reason):
    status, printed = confirm(replace(TRUE_WITNESS, **change))
    assert status == 1
    assert "square  torch native" in printed
    assert reason in printed


def test_an_absent_framework_is_skipped_and_never_counted_as_confirmed(confirm):
    status, printed = confirm(TRUE_WITNESS, "--json", backend="absent")
    document = json.loads(printed)
    assert (status, document["confirmed"], document["skipped"]) == (0, 0, 1)
    assert "not installed" in document["witnesses"][0]["reason"]


def test_arb_still_checks_the_witness_of_an_absent_framework(confirm):
    assert confirm(replace(TRUE_WITNESS, expected="7.0"), backend="absent")[0] == 1


def test_only_native_ops_are_confirmed(confirm):
    assert "nothing to confirm" in confirm(TRUE_WITNESS, kind="idiom")[1]


@pytest.mark.parametrize("options", [("--op", "sqrt"), ("--backend", "jx"), ("--timeout", "0")])
def test_a_bad_option_exits_2_in_one_line(confirm, options):
    status, printed = confirm(TRUE_WITNESS, *options)
    assert (status, printed.count("\n")) == (2, 1)


@pytest.mark.parametrize(("backend", "op"), [("torch", "hypot"), ("jax", "i0"), ("warp", "fmod")])
@pytest.mark.slow
def test_the_faults_of_a_real_run_are_confirmed(backend, op, tmp_path, capsys):
    if not plugins.installed(backend):
        pytest.skip(f"{backend} is not installed")
    cells = ["--backend", backend, "--op", op, "--impl", "native", "--dtype", "float16"]
    options = ["--mode", "reverse", "--device", "cpu", "--examples", "0", "--out", str(tmp_path)]
    assert run_app(["run", *cells, *options]) == 1
    capsys.readouterr()
    assert run_app(["confirm", str(tmp_path), "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["confirmed"] == len(document["witnesses"]) > 0
