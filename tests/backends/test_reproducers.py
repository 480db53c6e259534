import math

import pytest

from gradharness import vocabulary

# A backend meets `scaled` as `reverse` with a cotangent.
MODES = [mode for mode in vocabulary.MODES if mode != "scaled"]

# A vector result from a vector and a scalar, with a parameter; and a function named like ours.
USERS = {
    "torch": "import torch\ndef f(v, s, gain):\n    return gain * s[..., None] * torch.sin(v * v)",
    "jax": "import jax\ndef f(v, s, gain):\n    return gain * s[..., None] * jax.lax.sin(v * v)",
}
ONE_SAMPLE = "def g(x):\n    if x == 0:\n        return 1.0\n    return x * x * x"


def adopted(bench, preamble, name):
    scope = {}
    exec(preamble, scope)
    return bench.adopt(scope[name], name, preamble)


@pytest.mark.slow
def test_reproducers_print_the_same_numbers_without_gradharness(bench, assert_reproduced):
    sinc = bench.implementation("sinc", "idiom.guarded")
    calls = [bench.call("pow", mode, {"x": [0.3], "y": [1.7]}, "float64") for mode in MODES]
    calls += [
        bench.call("norm", "second", {"v": [[0.1, -2.0, 3.0]]}),
        bench.call(sinc, "reverse", {"x": [1e-4]}),
        bench.call("clip", "value", {"x": [1]}, params={"lo": -math.inf, "hi": 0.3}),
        bench.call("copysign", "value", {"x": [1e-39], "y": [-0.0]}, "bfloat16"),
        bench.call("copysign", "value", {"x": [0.0], "y": [-math.inf]}, "float16"),
    ]
    if bench.name in USERS:
        mine = adopted(bench, USERS[bench.name], "f")
        args = {"v": [[0.3, 0.7]], "seed": [1.1]}
        more = {"params": {"gain": 0.1}, "result_shape": (2,)}
        calls += [bench.call(mine, mode, args, **more) for mode in MODES]
        branching = adopted(bench, ONE_SAMPLE, "g")
        calls += [bench.call(branching, mode, {"x": [x]}) for mode in MODES for x in (0, 0.3)]
    if bench.name == "jax":
        calls += [bench.call("norm", "forward", {"v": [[1, 2]]}, compiled=True)]
    assert_reproduced(bench.backend, calls)


def test_a_torch_reproducer_keeps_the_zeros_of_its_batch(bench_for, capsys):
    bench = bench_for("torch")
    # The product underflows, so only the formula that does not divide it finds these slopes.
    point = [2.0**-100, 2.0**-100]
    ways = bench.run("prod", "reverse", {"v": [point, [0, 1]]})
    assert ways["beside-zeros"][0, 0].tolist() == point
    for way, answer in ways.items():
        exec(bench.backend.reproducer(bench.call("prod", "reverse", {"v": [point]}), way, 0, 0), {})
        assert list(map(float, capsys.readouterr().out.split())) == answer[0, 0].tolist()


def test_a_safe_ops_reproducer_imports_it(bench):
    safe = bench.implementation("acos", "safe")
    script = bench.backend.reproducer(bench.call(safe, "reverse", {"x": [1]}), "", 0, 0)
    assert f"import gradharness.safe.{bench.name} as safe" in script
    assert "safe.acos" in script
