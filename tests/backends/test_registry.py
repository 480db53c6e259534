import subprocess
import sys
from pathlib import Path

import pytest

from gradharness import plugins
from gradharness.backends import registry
from gradharness.errors import UsageError


@pytest.fixture
def register(tmp_path, monkeypatch):
    def install(line):
        info = tmp_path / "theirs-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[gradharness.backends]\n{line}\n")
        monkeypatch.syspath_prepend(tmp_path)
        plugins.plugins.cache_clear()

    yield install
    plugins.plugins.cache_clear()


def test_listing_backends_imports_no_framework():
    code = (
        "import sys; from gradharness import plugins as r;"
        "[r.installed(name) for name in r.names()];"
        "print(r.names()[:3], {'torch', 'jax', 'warp'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert printed.decode().strip() == "['torch', 'jax', 'warp'] set()"


def test_an_unknown_backend_names_the_nearest():
    with pytest.raises(UsageError, match="did you mean 'torch'"):
        registry.load("pytorch")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("broken = no_such_module:Backend", "No module named 'no_such_module'"),
        ("broken = json:JSONDecoder", "not a subclass"),
        ("broken = gradharness.backends.base:Backend", "abstract"),
        ("bro-ken = json:JSONDecoder", "only letters"),
    ],
)
def test_a_broken_entry_point_says_why(register, line, cause):
    register(line)
    name = line.split()[0]
    assert name in plugins.names()
    assert plugins.install_hint(name) == "pip install theirs"
    with pytest.raises(UsageError, match=cause):
        registry.load(name)


def test_a_function_without_a_framework_cannot_be_guessed():
    with pytest.raises(UsageError, match="--backend"):
        registry.guess(lambda x: x * x)


def test_the_framework_is_guessed_through_a_library():
    optax = pytest.importorskip("optax")
    assert registry.guess(lambda v: optax.safe_norm(v, 0.0)) == "jax"
    assert registry.guess(lambda x: optax.losses.huber_loss(x)) == "jax"


def test_the_framework_is_guessed_from_what_the_code_uses():
    torch, jax, wp = (pytest.importorskip(name) for name in ("torch", "jax", "warp"))
    jnp = pytest.importorskip("jax.numpy")

    class Twice(torch.autograd.Function):
        pass

    def helper(x):
        return jnp.sqrt(x)

    def imports_late(x):
        import torch

        return torch.sqrt(x)

    for function in (torch.sqrt, Twice, Twice.apply, torch.nn.ReLU(), imports_late):
        assert registry.guess(function) == "torch"
    for function in (jnp.sqrt, jax.nn.relu, jax.jit(abs), helper, lambda x: helper(x)):
        assert registry.guess(function) == "jax"
    assert registry.guess(wp.sqrt) == "warp"
    with pytest.raises(UsageError, match="jax and torch"):
        registry.guess(lambda x: torch.sqrt(jnp.sqrt(x)))
