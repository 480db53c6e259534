"""Known behaviour of the pinned frameworks, which the harness must find by its own sampling.

Right values are from calculus or from mpmath at high precision. Outcomes are model-labelled.
"""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest

from gradharness import plugins
from gradharness.backends import registry
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.judge.grader import Grader
from gradharness.options import Options
from gradharness.results.model import CellKey
from gradharness.results.regions import region_name
from gradharness.run.runner import Job, Runner
from gradharness.run.trial import Trial
from gradharness.vocabulary import Outcome

INF, NAN, PI = math.inf, math.nan, math.pi
F16, F64 = "float16", "float64"


@dataclass
class Case:
    backend: str
    op: str
    at: list  # the arguments' entries in order
    outcome: str
    seen: list | None = None
    right: list | None = None
    dtype: str = "float32"
    mode: str = "reverse"
    impl: str = "native"
    params: dict = field(default_factory=dict)
    compiled: bool = False
    way: str = ""  # how the name of the way to a Hessian starts

    @property
    def key(self):
        return CellKey(
            self.op, self.backend, self.impl, "cpu", self.dtype, self.mode, self.compiled
        )

    @property
    def program(self):
        spec = Catalogue().get(self.op)
        axes = len(spec.args[0].axes)
        return one_program(spec, self.params, round(len(self.at) ** (1 / axes)) if axes else None)

    @property
    def point(self):
        return FORMATS[self.dtype].round([self.at])

    def __str__(self):
        return f"{self.key.id}-at-{','.join(f'{x:g}' for x in self.at)}"


FIRST_FIVE = [
    Case("jax", "atan2", [0, 0], "hazard", [NAN, NAN]),
    Case("torch", "atan2", [0, 0], "hazard", [NAN, NAN], mode="forward"),
    Case("torch", "acos", [1], "hazard", [-INF]),
    Case("torch", "acos", [-1], "hazard", [-INF]),
    Case("torch", "acos", [1], "hazard", [-INF], impl="idiom.clamp"),
    Case(
        "torch", "acos_clamped", [1], "hazard", [-INF], impl="idiom.eps_1e_8", params={"eps": 1e-8}
    ),
    Case(
        "torch",
        "sinc",
        [2**-135],
        "nonfinite",
        [NAN],
        [-(PI**2) / 3 * 2**-135],
        impl="idiom.guarded",
    ),
    Case("jax", "sinc", [1e-30], "nonfinite", [-INF], [-(PI**2) * 1e-30 / 3], impl="idiom.guarded"),
    Case("warp", "sqrt", [0.0], "hazard", [INF]),
    Case("warp", "sqrt", [-0.0], "hazard", [-INF]),
    Case("warp", "norm", [0, 0, 0], "nonfinite", [NAN] * 3, [0, 0, 0], impl="idiom.sqrt_dot"),
    Case("torch", "entr", [0], "nonfinite", [NAN], [0], impl="idiom.where"),
]

LIVE_FAULTS = [
    Case("torch", "sinc", [1e-4], "wrong", [-9.264e-4], [-3.289868e-4]),
    Case("jax", "sinc", [1.467468e-20], "nonfinite", [-INF], [-4.827776e-20]),
    Case("torch", "sinc", [0], "nonfinite", [NAN], [-(PI**2) / 3], F64, "second", way="reverse"),
    Case("torch", "sinc", [0], "wrong", [0], [-(PI**2) / 3], F64, "second", way="forward"),
    Case("torch", "atan2", [0.002, 0.002], "nonfinite", [INF, -INF], [249.899, -249.899], F16),
    Case("torch", "norm", [1e20, 1, 1], "wrong", [0, 0, 0], [1, 1e-20, 1e-20]),
    Case("jax", "norm", [0, 0, 0], "nonfinite", [NAN] * 3, [0, 0, 0]),
    Case("torch", "hypot", [0, 0], "nonfinite", [NAN, NAN], [0, 0]),
    Case("jax", "logaddexp", [1e8, 1e8], "wrong", [1, 1], [0.5, 0.5]),
    Case("torch", "rsqrt", [1.98267e-26], "nonfinite", [-INF], [-1.790995e38]),
    Case("torch", "sinh", [89], "nonfinite", [INF], [2.244806e38]),
    Case("torch", "hardshrink", [0], "wrong", [0], [1], params={"lambd": 0}),
    Case("jax", "i0", [0], "wrong", [1], [0], F64, impl="native.scipy"),
    Case(
        "torch",
        "erfinv",
        [1 - 2**-53],
        "imprecise",
        [5.86395],
        [5.8635847],
        F64,
        "value",
        compiled=True,
    ),
    Case("torch", "sigmoid", [40], "lost", [0], [4.248354e-18], F64),
    Case("jax", "asinh", [1e22], "lost", [0], [1e-22]),
    Case("warp", "pow", [0, 2], "nonfinite", [0, NAN], [0, 0]),
    Case("warp", "fmod", [5.5, 2], "wrong", [1, 0], [1, -2]),
]

IN_MODELS = [
    Case("torch", "det", [1, 2, 2, 4], "wrong", [0, 0, 0, 0], [4, -2, -2, 1], F64),
    Case("torch", "ldexp", [0.5], "wrong", [0], [0.5], params={"n": -1}),
    Case("jax", "gammainc", [1, 0], "nonfinite", [0, NAN], [0, 1], F64),
    Case("jax", "complex_abs", [INF, 0], "nonfinite", [NAN, NAN], [1, 0], F64),
    Case("warp", "svd", np.eye(3).ravel().tolist(), "wrong", None, np.eye(9).ravel().tolist(), F64),
]

NOT_FAULTS = [
    Case("jax", "abs", [0], "convention", [1]),
    Case("warp", "abs", [0], "convention", [1]),
    Case("warp", "maximum", [2, 2], "convention", [0, 1]),
    Case("jax", "hypot", [0, 0], "convention", [0.5, 0.5]),
    Case("warp", "acos", [1.5], "convention", [0]),
    Case("warp", "acos", [1.5], "convention", [0], mode="value"),
    Case("torch", "hardshrink", [0.3], "convention", [0], params={"lambd": 0.3}),
    Case("torch", "pow", [-2, 2], "hazard", [-4, NAN]),
    Case("jax", "pow", [-2, 2], "hazard", [-4, NAN]),
    Case("jax", "sqrt", [5e-324], "hazard", [INF], dtype=F64),
]

# Finite differences reject the first three, and the last two are what mended the first five.
RIGHT_ANSWERS = [
    Case("torch", "log", [1e-300], "pass", [1e300], dtype=F64),
    Case("torch", "sqrt", [1e-8], "pass", [5000], dtype=F64),
    Case("torch", "sin", [1e15], "pass", [-0.5131937377869702], dtype=F64),
    Case("torch", "atan2", [0, 0], "pass", [0, 0]),
    Case("torch", "acos_clamped", [1], "pass", [0], impl="idiom.eps_1e_7", params={"eps": 1e-7}),
]

WANTED = [
    ("atan2", [0, 0], [0, 0]),
    ("acos", [1], [0]),
    ("acos", [-1], [0]),
    ("acos_clamped", [1], [0]),
    ("acos_extrapolated", [1], [-1 / math.sqrt(1 - 0.9999**2)]),
    ("sinc", [1e-30], [-(PI**2) * 1e-30 / 3]),
    ("sqrt", [0.0], [0]),
    ("sqrt", [-0.0], [0]),
    ("sqrt", [-1], [NAN]),
    ("norm", [0, 0, 0], [0, 0, 0]),
    ("norm", [3, 4, 0], [0.6, 0.8, 0]),
    ("entr", [0], [0]),
]
SAFE_ANSWERS = [
    Case(backend, op, at, "pass", seen, impl="safe")
    for backend in ("torch", "jax", "warp")
    for op, at, seen in WANTED
]


def each(cases):
    """One op's cases go to one worker, which then computes its truth once."""

    def marks(case):
        is_slow = case.key.compiled or case.op == "gammainc"
        return [pytest.mark.xdist_group(case.op), *([pytest.mark.slow] if is_slow else [])]

    marked = [pytest.param(case, id=str(case), marks=marks(case)) for case in cases]
    return pytest.mark.parametrize("case", marked)


def backend_of(key):
    if not plugins.installed(key.backend):
        pytest.skip(f"{key.backend} is not installed")
    return registry.load(key.backend)


@cache
def certified(key, params):
    """The cell from the fixed grid alone, which is told of no input."""
    request = Options(ops=(key.op,), params=dict(params), examples=0, compiled=key.compiled)
    (cell,) = Runner(Job(request), backend_of(key), None).run([key])
    return cell


def judged(case):
    """The verdict on the case's own input, and that input's region."""
    backend, program = backend_of(case.key), case.program
    runner = Runner(Job(Options(ops=(case.op,))), backend, None)
    implementation = runner.implementations[case.op, case.impl]
    grader = Grader(program, FORMATS[case.dtype], persistent=False)
    trial = Trial(backend, implementation, case.key, grader)
    if case.way:
        ways = {
            way: got
            for way, got in trial.evaluate(trial.call(case.point)).items()
            if way.startswith(case.way)
        }
        trial.evaluate = lambda call: ways
    result = trial.judge(case.point)
    return result, region_name(program, int(result.regions[0]), grader.oracle.locations)


def covers(finding, case):
    return all(
        float(finding.extent[name][0]) <= np.abs(numbers).max() <= float(finding.extent[name][1])
        for name, numbers in case.program.args.split(case.point[0]).items()
    )


def needs_vector_units(case):
    """torch's sinh overflows early only in its vectorised code."""
    if case.op == "sinh":
        capability = pytest.importorskip("torch").backends.cpu.get_cpu_capability()
        if not capability.startswith("AVX"):
            pytest.skip("the fault is in torch's AVX code")


@each(FIRST_FIVE + LIVE_FAULTS + IN_MODELS + NOT_FAULTS + RIGHT_ANSWERS + SAFE_ANSWERS)
def test_the_listed_input_gets_the_listed_outcome(case):
    needs_vector_units(case)
    result, _ = judged(case)
    assert Outcome(result.verdicts.outcomes[0]).word == case.outcome
    if case.seen is not None:
        np.testing.assert_allclose(result.verdicts.got.ravel(), case.seen, rtol=1e-4)
    if case.right is not None:
        np.testing.assert_allclose(result.verdicts.expected.ravel(), case.right, rtol=3e-6)


@each(FIRST_FIVE + LIVE_FAULTS + IN_MODELS + NOT_FAULTS)
@pytest.mark.slow
def test_the_grid_finds_it_unaided(case):
    needs_vector_units(case)
    _, region = judged(case)
    cell = certified(case.key, tuple(case.params.items()))
    found = [f for f in cell.findings if (f.outcome, f.region) == (case.outcome, region)]
    assert found, [(f.outcome, f.region) for f in cell.findings]
    assert covers(found[0], case)
    if case.outcome in ("wrong", "nonfinite"):
        assert cell.level == "failing"


@each(NOT_FAULTS + RIGHT_ANSWERS[:3])
def test_what_is_no_fault_fails_no_cell(case):
    _, region = judged(case)
    cell = certified(case.key, tuple(case.params.items()))
    faults = [f for f in cell.findings if f.outcome in ("wrong", "nonfinite")]
    assert cell.level is not None
    assert "error" not in cell.counts
    # pow has real faults elsewhere on the same edge, such as a lost sign where y - 1 rounds.
    assert [f for f in faults if f.region == region and covers(f, case)] == []
