"""Functions that share a name and a baseline. Each doubles the slope of abs, which is wrong."""

import re
import threading
from functools import partial, wraps

import pytest

from gradharness import UsageError, assert_conforms
from gradharness.run.identity import identity

torch = pytest.importorskip("torch")

QUICK = {"backend": "torch", "dtype": "float32", "mode": "reverse", "device": "cpu", "examples": 0}


def scaled(x, k):
    return k * x.abs()


def closure(k):
    def f(x):
        return k * x.abs()

    return f


def branch(first):
    if first:

        def f(x):
            return 2 * x.abs()
    else:

        def f(x):
            return 3 * x.abs()

    return f


def decorated(k):
    @wraps(scaled)
    def wrapper(x):
        return scaled(x, k)

    del wrapper.__wrapped__
    return wrapper


def σ(x):
    return 2 * x.abs()


def τ(x):
    return 3 * x.abs()


class Two:
    @staticmethod
    def f(x):
        return 2 * x.abs()


class Three:
    @staticmethod
    def f(x):
        return 3 * x.abs()


class Scale:
    __slots__ = ("_k",)

    def __init__(self, k):
        self._k = k

    def __call__(self, x):
        return self._k * x.abs()


class Layer(torch.nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = torch.nn.Parameter(torch.tensor(float(k)))

    def forward(self, x):
        return self.k * x.abs()


def rule(k):
    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.abs()

        @staticmethod
        def backward(context, gradient):
            return k * gradient

    return Rule


PAIRS = {
    "lambdas on a line": lambda: (lambda x: 2 * x.abs(), lambda x: 3 * x.abs()),
    "defaults": lambda: [lambda x, k=k: k * x.abs() for k in (2, 3)],
    "no source": lambda: [eval(f"lambda x: {k} * x.abs()") for k in (2, 3)],
    "globals": lambda: [eval("lambda x: k * x.abs()", {"k": k}) for k in (2, 3)],
    "closures": lambda: (closure(2), closure(3)),
    "branches": lambda: (branch(True), branch(False)),
    "decorators": lambda: (decorated(2), decorated(3)),
    "partials": lambda: (partial(scaled, k=2), partial(scaled, k=3)),
    "greek": lambda: (σ, τ),
    "classes": lambda: (Two.f, Three.f),
    "instances": lambda: (Scale(2), Scale(3)),
    "methods": lambda: (Scale(2).__call__, Scale(3).__call__),
    "modules": lambda: (Layer(2), Layer(3)),
    "rules": lambda: (rule(2).apply, rule(3).apply),
}


@pytest.fixture
def conform(tmp_path):
    return partial(assert_conforms, spec="abs", baseline=tmp_path / "known.txt", **QUICK)


@pytest.mark.parametrize("kind", PAIRS)
def test_each_keeps_its_own_entries(conform, kind):
    first, second = PAIRS[kind]()
    conform(first, update_baseline=True)
    with pytest.raises(AssertionError, match="0 known"):
        conform(second)
    conform(second, update_baseline=True)
    for made_again in PAIRS[kind]():
        conform(made_again, strict_baseline=True)


def test_a_global_of_its_name_does_not_name_a_closure(tmp_path, monkeypatch):
    found = set()
    for k in (2, 3):
        monkeypatch.setitem(globals(), "f", made := closure(k))
        found.add(identity(made, tmp_path))
    assert len(found) == 2


def test_the_update_of_a_sound_lambda_deletes_nothing(conform, tmp_path):
    conform(lambda x: 2 * x.abs(), update_baseline=True)
    before = (tmp_path / "known.txt").read_text()
    conform(lambda x: x.abs(), update_baseline=True)
    after = (tmp_path / "known.txt").read_text().splitlines()
    # The file gains only the name of the sound lambda, and that it ran.
    (owner,) = [line for line in after if line.startswith("recorded ") and line not in before]
    suffix = owner.split()[1].partition(".")[2]
    rest = [line.removesuffix(f" abs:{suffix}") for line in after if line != owner]
    assert "wrong" in before and rest == before.splitlines()


def test_what_cannot_be_told_apart_needs_a_name(conform, tmp_path):
    lock = threading.Lock()
    with pytest.raises(UsageError, match="give it a name"):
        conform(lambda x: lock and 2 * x.abs(), update_baseline=True)
    conform(lambda x: lock and 2 * x.abs(), update_baseline=True, name="größe")
    assert "abs-torch-größe-cpu " in (tmp_path / "known.txt").read_text(encoding="utf-8")
    with pytest.raises(AssertionError, match="No longer occurring"):
        conform(lambda x: x.abs(), name="größe", strict_baseline=True)


@pytest.mark.parametrize("name", ["", "a b", "a-b", "a#", 3])
def test_a_name_must_fit_in_a_cell_id(conform, name):
    with pytest.raises(UsageError, match="name goes into cell ids"):
        conform(σ, name=name)


@pytest.mark.parametrize("function", [Two.f, σ, lambda x: 2 * x.abs()])
def test_entries_that_name_no_owner_still_match(conform, tmp_path, function):
    conform(function, update_baseline=True)
    file = tmp_path / "known.txt"
    file.write_text(re.sub("recorded .* for .*\n", "", file.read_text(encoding="utf-8")))
    assert conform(function, strict_baseline=True).cells[0].level == "failing"


@pytest.mark.slow
def test_files_are_told_apart_and_an_edit_keeps_the_entries(python, write):
    check = "-m gradharness check --spec abs --dtype float32 --examples 0 --baseline known.txt "
    for folder in "ab":
        write(f"{folder}/ops.py", "import autograd.numpy as np\ndef f(x): return 2 * np.abs(x)")
    python(check + "a/ops.py:f --update-baseline")
    assert "are those of a/ops.py:f" in python(check + "b/ops.py:f", status=1).stdout
    python(check + "a.ops:f --strict-baseline")
    write("a/ops.py", "import autograd.numpy as np\ndef f(x): return np.abs(x)")
    assert "No longer occurring" in python(check + "a/ops.py:f --strict-baseline", status=1).stdout


def test_jax_wrappers_are_told_apart_whether_or_not_they_have_run(tmp_path):
    jax = pytest.importorskip("jax")

    def with_slope(k):
        f = jax.custom_jvp(lambda x: x)
        f.defjvp(lambda x, t: (x[0], k * t[0]))
        return f

    made = [with_slope(2), with_slope(3), jax.jit(with_slope(2)), jax.jit(with_slope(3))]
    made += [jax.vmap(with_slope(2)), jax.vmap(with_slope(3)), jax.numpy.sqrt, jax.lax.sqrt]
    before = [identity(f, tmp_path) for f in made]
    for f in made:
        f(jax.numpy.ones(2))
    assert len(set(before)) == 8 and [identity(f, tmp_path) for f in made] == before
