"""Custom functions are entered however they are called, and a hook that is dead is refused."""

import re

import jax
import jax.numpy as jnp
import pytest
import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import gradharness
from gradharness.frameworks.jax.recorder import trace as jax_trace
from gradharness.frameworks.jax.recorder.tracer import Recorded
from gradharness.frameworks.jax.watcher import probes as jax_probes
from gradharness.frameworks.torch.recorder import custom
from gradharness.frameworks.torch.watcher import probes as torch_probes
from gradharness.recording import recorder_of
from gradharness.safe._wiring import torch_probes as safe_probes


class Root(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sqrt()

    @staticmethod
    def backward(ctx, cotangent):
        return cotangent / (2 * ctx.saved_tensors[0].sqrt())


class Inherited(Root):
    pass


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(x, weight=1.0):
        return x

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, cotangent):
        return -cotangent, None


root, inherited, reversal = Root.apply, Inherited.apply, Reversal.apply


@pytest.mark.parametrize(
    ("loss", "op", "inputs"),
    [
        (lambda x: root(x - 1), "divide", None),
        (lambda x: inherited(x + 3).sub(2).log(), "log", {"inherited(x + 3).sub(2)": "0.0"}),
        (lambda x: reversal((x * 1).acos()).sum(), "acos", {"x * 1": "1.0"}),
    ],
)
def test_a_watched_step_is_followed_through_a_custom_function(loss, op, inputs):
    before = dict(vars(Root)), dict(vars(Inherited)), dict(vars(BackwardCFunction))
    with pytest.raises(gradharness.NonFiniteGradient) as caught, gradharness.watch():
        loss(torch.ones((), requires_grad=True)).backward()
    culprit = caught.value.diagnosis.culprit
    assert (culprit.op, culprit.file) == (op, __file__)
    assert inputs in (None, culprit.inputs)
    assert (vars(Root), vars(Inherited), vars(BackwardCFunction)) == before


def test_a_function_of_jax_is_blamed_whole():
    assert gradharness.diagnose(lambda x: jnp.linalg.norm(x), jnp.zeros(2)).culprit.op == "norm"


def check_torch():
    gradharness.check(torch.sin, like=(torch.ones(1),))


def check_jax():
    gradharness.check(jnp.sin, like=(jnp.ones(1),))


def watch():
    with gradharness.watch():
        pass


def nothing(*args, **kwargs):
    pass


def skipping(kind):
    return [(kind, "__enter__", nothing), (kind, "__exit__", nothing)]


DEAD = {
    "custom in check": ([(custom._Hook, "arm", nothing)], check_torch, torch),
    "custom in watch": ([(custom._Hook, "arm", nothing)], watch, torch),
    "dispatcher": (skipping(TorchDispatchMode), check_torch, torch),
    "calls in watch": (skipping(TorchFunctionMode), watch, torch),
    "calls in diagnose": (
        skipping(TorchFunctionMode),
        lambda: gradharness.diagnose(torch.sqrt, torch.zeros(1)),
        torch,
    ),
    "transforms in safe ops": (
        [(torch._C, "_are_functorch_transforms_active", nothing)],
        safe_probes.prove_hooks,
        torch,
    ),
    "branches": ([(Recorded, "__bool__", lambda self: True)], check_jax, jax),
    "grad": ([(jax, "grad", lambda function: function)], watch, jax),
    "recorder": (
        [(jax_trace._Trace, "_add", lambda self, op, run, args, **_: [args[0]])],
        lambda: gradharness.diagnose(jnp.sqrt, jnp.zeros(1)),
        jax,
    ),
}


@pytest.mark.parametrize("name", DEAD)
def test_a_dead_hook_is_refused_with_the_version(name, monkeypatch):
    patches, use, framework = DEAD[name]
    for proof in (recorder_of, torch_probes.prove_hooks, jax_probes.prove_watcher):
        proof.cache_clear()
    for patch in patches:
        monkeypatch.setattr(*patch)
    version = re.escape(f"{framework.__name__} {framework.__version__}")
    with pytest.raises(gradharness.UsageError, match=f"cannot work with {version}: the hook on"):
        use()


def test_a_script_cannot_go_on_unwatched(folder):
    folder.write("jax.py", "__version__ = '9.0'")  # a release without the names that we hook
    folder.write("train.py", "try:\n    import jax\nexcept Exception:\n    pass")
    done = folder.run("gradharness watch --json train.py", 2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "cannot work with jax 9.0" in done.stderr


@pytest.mark.slow
def test_watching_jax_starts_no_device(folder):
    lines = "import jax", "jax.config.update('jax_num_cpu_devices', 3)", "print(jax.device_count())"
    folder.write("train.py", "\n".join(lines))
    assert folder.run("gradharness watch train.py", 2).stdout == "3\n"
