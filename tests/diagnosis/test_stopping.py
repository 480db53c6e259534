"""A run that recovers goes on, one whose fault lasts is stopped, and a sound one pays little."""

import gc
import runpy
import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gradharness
from gradharness.frameworks.torch.watcher import gauge

LOOP = """
    net = nn.Sequential(nn.Linear(3, 3, bias=False), nn.Dropout(0.1), nn.Linear(3, 2, bias=False))
    opt = torch.optim.Adam(net.parameters())
    for step in range(6):
        opt.zero_grad()
        x = torch.randn(4, 3) * (step not in BAD)
        loss = net(x).square().sum().{op}()  # guilty: {op}
        {skip_by_loss}
        loss.backward()
        {skip_by_gradient}
        opt.step()
        last = step
    weights = [x.tolist() for x in net.parameters()]
"""
BY_LOSS = LOOP.format(
    op="log", skip_by_loss="if not torch.isfinite(loss): continue", skip_by_gradient=""
)
BY_GRADIENT = LOOP.format(
    op="sqrt",
    skip_by_loss="",
    skip_by_gradient="if not nn.utils.clip_grad_norm_(net.parameters(), 1).isfinite(): continue",
)
UNGUARDED = LOOP.format(op="sqrt", skip_by_loss="", skip_by_gradient="")


@pytest.mark.parametrize("loop", [BY_LOSS, BY_GRADIENT], ids=["by the loss", "by the gradient"])
def test_a_loop_that_skips_bad_batches_ends_with_the_same_bits(torch_script, loop, capsys):
    watched = torch_script.run("BAD = 1, 3, 4", loop, stop="lasting")
    assert watched["weights"] == runpy.run_path(str(torch_script.path))["weights"]
    told = capsys.readouterr().err
    assert "step 1 is not finite" in told
    assert told.count("the run goes on after this:\nstep 1: ") == 1


@pytest.mark.parametrize("loop", [BY_LOSS, BY_GRADIENT], ids=["by the loss", "by the gradient"])
def test_a_run_that_ends_with_no_sound_step_has_failed(torch_script, loop):
    assert torch_script.blamed("BAD = 4, 5", loop, stop="lasting").step == 4


def test_a_fault_that_reaches_a_weight_stops_the_run_in_that_step(torch_script):
    source = UNGUARDED.replace("last = step", "assert step < 2")
    assert torch_script.blamed("BAD = 2,", source, stop="lasting").step == 2


def test_the_fault_that_lasts_is_blamed_and_not_one_that_was_skipped(torch_script):
    source = """
        w = torch.zeros(1, requires_grad=True)
        w.log().sum().backward()
        w.grad = None
        w.sqrt().sum().backward()  # guilty: sqrt
        torch.optim.SGD([w]).step()
    """
    torch_script.blamed(source, stop="lasting")


def test_never_lets_it_run_to_its_end(torch_script, capsys):
    assert torch_script.run("BAD = 2,", UNGUARDED, stop="never")["last"] == 5
    assert capsys.readouterr().err.count("step 2: sqrt at") == 1


def test_an_unknown_stop_is_refused():
    with pytest.raises(gradharness.UsageError, match="did you mean 'lasting'"):
        gradharness.watch("lastng").__enter__()


def test_loss_scaling_by_hand(torch_script):
    source = """
        w, scale, overflows = torch.ones(3, requires_grad=True), 2.0**17, 0
        for _ in range(7):
            (gradient,) = torch.autograd.grad(w.half().square().float().sum() * scale, w)
            is_finite = bool(gradient.isfinite().all())
            scale, overflows = scale * (2 if is_finite else 0.5), overflows + (not is_finite)
    """
    found = torch_script.run(source, stop="lasting")
    assert (found["overflows"], found["is_finite"]) == (5, False)


SKIPPING = """
    opt, w = optax.apply_if_finite(optax.sgd(0.1), 99), jnp.ones(2)
    def loss(w, x):
        return jnp.linalg.norm(w * x)  # guilty: norm
    @jax.jit
    def step(w, state, x):
        updates, state = opt.update(jax.grad(loss)(w, x), state)
        return w + updates, state
    state = opt.init(w)
    for k in range(7):
        w, state = step(w, state, float(k not in BAD))
"""


def test_a_jitted_step_that_skips_goes_on(jax_script):
    assert jax_script.run("BAD = 1, 3", SKIPPING, stop="lasting")["state"].total_notfinite == 2


def test_a_jitted_step_that_skips_to_the_end_has_failed(jax_script):
    jax_script.blamed("BAD = 5, 6", SKIPPING, stop="lasting")


def test_a_metric_that_is_nan_is_no_fault(jax_script):
    source = """
        step = jax.jit(lambda w: (w - jax.grad(jnp.sin)(w), jnp.log(-1 - w * w)))
        w = jnp.ones(())
        for _ in range(3):
            w, metric = step(w)
    """
    assert jax_script.run(source)["metric"] != 0


def test_a_failure_of_our_own_is_told_only_once_the_run_has_ended(torch_script, monkeypatch):
    monkeypatch.setattr(gauge, "norms", lambda tensors: 1 / 0)
    with pytest.raises(gradharness.UsageError, match=r"failed to watch a step \(ZeroDivisionError"):
        torch_script.run("BAD = ()", UNGUARDED, "torch.reached = last")
    assert vars(torch).pop("reached") == 5


def test_a_block_without_a_gradient_warns():
    with pytest.warns(RuntimeWarning, match="saw no gradient"), gradharness.watch():
        torch.ones(1).sqrt()


@pytest.mark.parametrize(
    ("variable", "words"),
    [("GRADHARNESS_DIAGNOSIS_SECONDS", "s allowed"), ("GRADHARNESS_DIAGNOSIS_GIB", "memory")],
)
def test_a_diagnosis_keeps_to_its_limits(torch_script, monkeypatch, variable, words):
    monkeypatch.setenv(variable, "1e-9")
    source = """
        y = x = torch.zeros(9, requires_grad=True)
        for _ in range(500):
            y = y.sin()
        y.sqrt().sum().backward()  # guilty: unknown
    """
    found = torch_script.blamed(source)
    assert words in found.culprit.edge
    assert variable in found.advice


class Reads(TorchDispatchMode):
    """Counts what would wait for a GPU. `tolist` and `numpy` never reach the dispatcher."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.count = 0
        for name in ("tolist", "numpy"):
            monkeypatch.setattr(torch.Tensor, name, self._counted(getattr(torch.Tensor, name)))

    def _counted(self, method):
        def counted(tensor):
            self.count += 1
            return method(tensor)

        return counted

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += func.overloadpacket.__name__ in ("_local_scalar_dense", "equal", "nonzero")
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(("is_capturing", "most"), [(False, 1), (True, 0)])
def test_the_reads_of_a_sound_step(monkeypatch, is_capturing, most):
    frozen = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(20))).requires_grad_(False)
    head = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.SGD(head.parameters(), momentum=0.9)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: is_capturing)
    with gradharness.watch("lasting"), Reads(monkeypatch) as reads:
        for _ in range(3):
            x = torch.randn(8, 4, requires_grad=True)
            y = head(frozen(x.detach()) + x).square().sum()
            loss = y + torch.autograd.grad(y, x, create_graph=True)[0].square().sum()
            loss.isfinite()
            loss.backward()
            optimizer.step()
        assert reads.count == 3 * most
        monkeypatch.undo()
        head(x).sum().backward()


def test_no_model_is_kept_alive_by_what_it_computed_without_a_gradient():
    with gradharness.watch():
        model = torch.nn.Linear(2, 2)
        weight = weakref.ref(model.weight)
        model(torch.ones(2)).sum().backward()
        torch.optim.SGD(model.parameters()).step()
        with torch.no_grad():
            features = model(torch.ones(2)).relu()
        del model
        gc.collect()
        assert weight() is None
        assert features.shape == (2,)


def test_a_running_mean_keeps_only_the_latest_batches():
    batches, mean = [], torch.zeros(())
    with gradharness.watch():
        torch.ones((), requires_grad=True).backward()
        for _ in range(40):
            batches.append(weakref.ref(batch := torch.empty(1 << 21).zero_()))
            mean = 0.9 * mean + batch[0]
        assert sum(x() is not None for x in batches) <= 10  # of 8 MB each


class Graph:
    """Stands for `torch.cuda.CUDAGraph`. Its replay writes what a kernel would."""

    def capture_end(self):
        pass

    def replay(self):
        self.x.data.zero_()
        self.x.grad.data.fill_(torch.inf)


def test_the_replays_of_a_simulated_cuda_graph_are_screened(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    graph = Graph()
    with pytest.raises(gradharness.NonFiniteGradient) as caught, gradharness.watch():
        with monkeypatch.context() as capture:
            capture.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
            graph.x = torch.ones(2, requires_grad=True)
            graph.x.sqrt().sum().backward()
        graph.capture_end()
        graph.replay()
    assert caught.value.diagnosis.culprit.op == "sqrt"
