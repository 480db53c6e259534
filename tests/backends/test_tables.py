import inspect
import re
import tomllib
from pathlib import Path

SPECS = {
    spec["name"]: spec
    for path in (Path(__file__).parents[2] / "specs").rglob("*.toml")
    for spec in [tomllib.loads(path.read_text(encoding="utf-8"))]
}


def test_every_binding_has_a_spec_and_a_name_of_its_own(bench):
    keys = [(one.op, one.name) for one in bench.backend.implementations()]
    assert len(keys) == len(set(keys))
    assert {op for op, _ in keys} <= set(SPECS)
    assert all(re.fullmatch(r"[\w.]+", name) for _, name in keys)


def test_a_lambda_takes_the_arguments_and_then_the_parameters_of_its_spec(bench):
    for one in bench.backend.implementations():
        spec = SPECS[one.op]
        params = list(spec.get("params", [{}])[0])
        if one.source.startswith("lambda"):
            names = list(inspect.signature(one.function).parameters)
            assert len(names) == len(spec["args"]) + len(params), one
            assert names[len(spec["args"]) :] == params, one
        if one.params is not None:
            assert list(one.params) == params, one


def test_a_preamble_holds_what_the_source_needs_and_no_more(bench_for):
    bench = bench_for("torch")
    assert bench.implementation("gelu").preamble == "import torch.nn.functional as F"
    idiom = bench.implementation("sinc", "idiom.guarded")
    assert idiom.preamble.startswith("import torch\n\ndef guarded_sinc(")
    assert "gradharness" not in idiom.preamble


def test_every_idiom_says_why_it_breaks_and_what_to_use(bench):
    idioms = [one for one in bench.backend.implementations() if one.kind == "idiom"]
    assert {"acos", "acos_clamped", "sinc", "norm", "entr"} <= {one.op for one in idioms}
    assert all(one.why and one.mend for one in idioms)


def test_a_binding_may_use_a_builtin_that_exists_only_in_kernels(bench_for):
    bench = bench_for("warp")
    by_quaternion = bench.implementation("norm", "native.quat")
    for answer in bench.run(by_quaternion, "value", {"v": [[1.0, 2.0, 2.0, 4.0]]}).values():
        assert answer.tolist() == [[5.0]]
