"""What `--out` saves replays the step in another folder, without the script and without us."""

import pytest

from tests.diagnosis.runs import blamed_by_the_command, source_of
from tests.diagnosis.test_ways import AT_A_ROOT

pytestmark = pytest.mark.slow

SOURCES = {
    "torch": """
        from helper import Halve
        net = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5))
        with torch.autocast("cpu", torch.bfloat16):
            y = Halve.apply(net(torch.randn(3, 4))).T[1:, [0, 2]]
        y[0] *= 2
        y.float().square().sqrt().sum().backward()  # guilty: sqrt
    """,
    "jax": """
        def loss(w, x, key):
            y = jax.nn.relu(x @ w["dense"]) * jax.random.randint(key, (3, 2), 0, 2)
            return jnp.sqrt(y * y).sum()  # guilty: sqrt
        weights = {"dense": jnp.ones((4, 2), jnp.bfloat16)}
        jax.jit(jax.grad(loss))(weights, jnp.ones((3, 4)), jax.random.key(0))
    """,
    "warp": AT_A_ROOT,
}
HELPER = """
    class Halve(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x / 2)
        backward = staticmethod(lambda ctx, g: g / 2)
"""


@pytest.mark.parametrize("backend", SOURCES)
def test_the_step_is_replayed_elsewhere(folder, new_folder, backend):
    folder.write("helper.py", source_of("torch", HELPER))
    blamed_by_the_command(folder, source_of(backend, SOURCES[backend]), "--out out train.py")
    elsewhere = new_folder()
    (folder.path / "out").rename(elsewhere.path / "step")
    assert str(folder.path) not in elsewhere.read("step/replay.py")
    ban = "import runpy, sys; sys.modules['gradharness'] = None; runpy.run_path('step/replay.py')"
    *_, loss, gradients = elsewhere.run(f'python -c "{ban}"').stdout.splitlines()
    assert loss.startswith("loss:")
    assert "nan" not in loss
    assert "nan" in gradients
