"""Faults that begin in an update, a buffer or a batch, and what else a diagnosis says."""

import pytest

MODEL = """
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.attn, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        def forward(self, x):
            return self.norm(self.attn(x))
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(Block(), Block())
        def forward(self, x):
            return self.layers(x)
"""


@pytest.mark.parametrize("steps", [1, 3])
def test_adam_on_float16_weights(torch_script, steps):
    source = f"""
        def main():
            net = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 1)).half()
            opt = torch.optim.Adam(net.parameters())
            for _ in range({steps}):
                opt.zero_grad()
                net(torch.arange(3)).sum().backward()
                opt.step()  # guilty: Adam.step
        main()
        import gc; gc.collect()
    """
    found = torch_script.blamed(source, stop="lasting")
    assert (found.parameter, found.step) == ("0.weight", 0)
    assert "eps = 1e-08 is 0 in float16" in found.culprit.edge


def test_a_moment_that_overflows_and_freezes_its_weight(torch_script):
    source = """
        w = nn.Parameter(torch.ones(2))
        opt = torch.optim.Adam([w])
        for scale in (1, 1e25, 1):
            opt.zero_grad()
            (scale * w).sum().backward()
            opt.step()  # guilty: Adam.step
    """
    found = torch_script.blamed(source, stop="lasting")
    assert (found.parameter, found.step) == ("w", 1)
    assert "exp_avg_sq" in found.culprit.edge


@pytest.mark.parametrize(
    "update",
    [
        "with torch.no_grad(): w -= w.grad / w.grad.norm()  # guilty: divide",
        "w.data = w.data - w.grad / w.grad.norm()  # guilty: divide",
        "w.grad /= w.grad.norm()  # guilty: divide\n    torch.optim.SGD([w], 1.0).step()",
    ],
)
def test_an_update_by_hand(torch_script, update):
    source = "w = torch.tensor([2.0], requires_grad=True)\nfor _ in range(4):\n    w.grad = None\n"
    found = torch_script.blamed(
        f"{source}    (w * w).sum().backward()\n    {update}", stop="lasting"
    )
    assert found.parameter == "w"
    # It divides 0 by 0, and a write in place has lost the first of them.
    assert set(found.culprit.inputs.values()) == {"0.0"}


@pytest.mark.parametrize("rate", ["float('nan')", "torch.tensor(float('nan'))"])
def test_a_schedule_that_gives_nan(torch_script, rate):
    source = f"""
        w = nn.Parameter(torch.ones(2))
        opt = torch.optim.Adam([w])
        for rate in (0.1, {rate}):
            opt.param_groups[0]["lr"] = rate
            opt.zero_grad()
            w.square().sum().backward()
            opt.step()  # guilty: Adam.step
    """
    assert "its lr is NaN" in torch_script.blamed(source, stop="lasting").culprit.edge


@pytest.mark.parametrize("step", [0, 2])
def test_a_batch_norm_whose_variance_overflows(torch_script, step):
    model = MODEL.replace(
        "self.norm(self.attn(x))", "self.norm(self.attn(x))  # guilty: batch_norm"
    )
    source = f"""
        model = Model()
        for step in range(4):
            model(torch.randn(8, 4) * (1e20 if step == {step} else 1)).sum().backward()
    """
    found = torch_script.blamed(model, source, stop="lasting")
    assert (found.parameter, found.module) == ("layers.0.norm.running_var", "layers.0.norm")
    assert found.step == step


@pytest.mark.parametrize(
    "update",
    ["self.spread.mul_(0.9).add_(spread)", "self.spread = 0.9 * self.spread + spread"],
)
def test_a_running_statistic_of_one_row(torch_script, update):
    source = f"""
        class Tracked(nn.Linear):
            def forward(self, x):
                spread = x.std(0)  # guilty: std
                {update}
                return super().forward(x)
        net = Tracked(2, 1)
        net.register_buffer("spread", torch.ones(2))
        for rows in (4, 4, 1):
            net(torch.randn(rows, 2)).sum().backward()
    """
    with pytest.warns(UserWarning):
        assert torch_script.blamed(source, stop="lasting").parameter == "spread"


def test_state_that_is_infinite_by_design_is_no_fault(torch_script):
    source = """
        class Masked(nn.Linear):
            def forward(self, x):
                self.queue[0] = x[0, 0]
                self.mask = torch.full((len(x), 2), -torch.inf).triu(1)
                return (super().forward(x) + self.mask + self.transitions).softmax(-1)
        net = Masked(2, 2)
        net.transitions = nn.Parameter(torch.tensor([0, -torch.inf]))
        net.register_buffer("queue", torch.full((3,), torch.nan))
        net.register_buffer("mask", torch.zeros(1))
        opt = torch.optim.SGD(net.parameters())
        for _ in range(3):
            net(torch.randn(3, 2))[:, 0].sum().backward()
            opt.step()
    """
    assert torch_script.run(source)["net"].weight.isfinite().all()


def test_the_batch_its_element_and_the_module(torch_script):
    model = MODEL.replace("self.norm(self.attn(x))", "self.norm(self.attn(x))  # guilty: input")
    source = """
        model = Model()
        opt = torch.optim.SGD(model.parameters())
        for step in range(5):
            batch = {"features": torch.from_numpy(torch.randn(8, 4).numpy().copy())}
            batch["features"].numpy()[5, 2] = float("nan") if step == 3 else 0
            model(batch["features"]).sum().backward()
            opt.step()
    """
    found = torch_script.blamed(model, source, stop="lasting")
    assert (found.step, found.element, found.module) == (3, [5, 2], "layers.0.attn")
    assert "batch['features'] of shape (8, 4)" in found.culprit.edge


def test_a_fault_in_a_frozen_backbone(torch_script):
    source = """
        backbone, head = nn.Linear(4, 4, bias=False).requires_grad_(False), nn.Linear(4, 1)
        with torch.no_grad():
            features = backbone(torch.eye(5, 4)).relu_()
            features /= features.norm(dim=1, keepdim=True)  # guilty: divide
            features = features.tanh()
        head(features).sum().backward()
    """
    torch_script.blamed(source)


def test_a_checkpointed_block_is_replayed_with_its_former_weights(torch_script):
    source = """
        from torch.utils.checkpoint import checkpoint
        net = nn.Linear(2, 2, bias=False)
        def block(x):
            return net(x).abs().sqrt()  # guilty: sqrt
        checkpoint(block, torch.zeros(2, requires_grad=True), use_reentrant=True).sum().backward()
        torch.optim.SGD(net.parameters()).step()
    """
    torch_script.blamed(source, stop="lasting")


def test_a_script_that_raises_at_a_nan(torch_script):
    source = """
        w = torch.tensor([1.0, -1.0], requires_grad=True)
        scale = w.sqrt()  # guilty: sqrt
        torch.distributions.Normal(0, scale + 1).log_prob(w).sum().backward()
    """
    torch_script.blamed(source)


@pytest.mark.parametrize(
    "source",
    [
        """
        w = torch.ones(1, requires_grad=True)
        for _ in range(99):
            (gradient,) = torch.autograd.grad((w * w).sum(), w)
            with torch.no_grad():
                w -= 5.5 * gradient
        """,
        """
        step = jax.jit(lambda w: (w - 5.5 * jax.grad(lambda w: w @ w)(w), w @ w))
        w = jnp.ones(1)
        for _ in range(99):
            w, loss = step(w)
        """,
    ],
    ids=["torch", "jax"],
)
def test_a_run_that_diverged_leads_with_its_growth(torch_script, jax_script, source):
    script = torch_script if "torch" in source else jax_script
    first, second = str(script.diagnosis(source, stop="lasting")).splitlines()[:2]
    # Each step multiplies the weight by -10.
    assert first == "the run diverged"
    assert second.startswith("  the loss grew: 1 at step 0, ")
    assert second.endswith("1e+38 at step 19") or "torch" not in source


@pytest.mark.parametrize("steps", [1, 3])
def test_adam_without_an_eps_in_jax(jax_script, steps):
    source = f"""
        opt, weights = optax.adam(1e-3, eps=0.0), {{"table": jnp.ones(3)}}
        @jax.jit
        def step(weights, state):
            gradient = jax.grad(lambda w: w["table"][0] ** 2)(weights)
            updates, state = opt.update(gradient, state)  # guilty: divide
            return optax.apply_updates(weights, updates), state
        state = opt.init(weights)
        for _ in range({steps}):
            weights, state = step(weights, state)
    """
    found = jax_script.diagnosis(source, stop="lasting")
    assert (found.culprit.op, found.called_from.rpartition(":")[2]) == ("divide", "9")
    assert found.parameter == ("weights['table']" if steps > 1 else None)


@pytest.mark.parametrize(
    "update", ["g / jnp.linalg.norm(g)  # guilty: divide", "jnp.log(g * g)  # guilty: log"]
)
def test_an_unused_weight_whose_gradient_is_a_constant(jax_script, update):
    source = f"""
        def scaled(g):
            return {update}
        @jax.jit
        def step(weights):
            gradient = jax.grad(lambda w: w["used"].sum())(weights)
            return optax.apply_updates(weights, jax.tree.map(scaled, gradient))
        step(step({{"used": jnp.ones(3), "unused": jnp.ones(2)}}))
    """
    found = jax_script.blamed(source, stop="lasting")
    assert found.parameter == "weights['unused']"
    assert "count" not in found.culprit.edge


def test_a_metric_that_is_nan_is_announced_and_then_cleared(jax_script, capsys):
    source = """
        step = jax.jit(lambda w, hits: (w - jax.grad(jnp.sin)(w), hits / hits))
        w = jnp.array(1.0)
        for _ in range(3):
            w, recall = step(w, 0)
    """
    jax_script.run(source, stop="lasting")
    printed = capsys.readouterr().err
    assert printed.count("step 0 returns numbers that are not finite") == 1
    assert printed.count("is sound") == 1


def test_a_bad_batch_of_a_jitted_step_has_its_name(jax_script):
    source = """
        def loss(w, x):
            return (w * x).sum()  # guilty: input
        @jax.jit
        def step(w, batch):
            return w - jax.grad(loss)(w, batch["x"])
        step(jnp.ones(3), {"x": jnp.array([1, jnp.nan, 2])})
    """
    found = jax_script.blamed(source)
    assert found.element == [1]
    assert found.culprit.edge.startswith("batch['x'] of shape")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "F.cross_entropy(z, torch.full((3,), -100))  # guilty: cross_entropy",
            "every label is ignored (-100)",
        ),
        (
            "nn.NLLLoss(ignore_index=0)(z, torch.zeros(3).long())  # guilty: nll_loss",
            "every label is ignored (0)",
        ),
        ("z[mask].mean()  # guilty: mean", "its input is empty"),
        ("(z.sum(1) * mask).sum() / mask.sum()  # guilty: divide", "a count of 0"),
    ],
)
def test_a_mean_over_no_tokens(torch_script, line, words):
    source = "z, mask = torch.randn(3, 5, requires_grad=True), torch.zeros(3).bool()"
    found = torch_script.blamed(source, f"loss = {line}", "loss.backward()")
    assert words in found.culprit.edge
    assert "divide it by the count or by 1" in found.advice
    assert "z" not in found.culprit.inputs


@pytest.mark.parametrize(
    ("dtype", "line", "words"),
    [
        (
            "bfloat16",
            "x.clamp(-1 + 1e-7, 1 - 1e-7).atanh()  # guilty: atanh",
            "the clamp to 0.9999999 at",
        ),
        ("float16", "(1 - x + 1e-8).log()  # guilty: log", "the constant 1e-08 at"),
    ],
)
def test_a_margin_that_rounding_erases(torch_script, dtype, line, words):
    source = f"x = torch.ones(2, dtype=torch.{dtype}, requires_grad=True)"
    edge = torch_script.blamed(source, f"y = {line}", "y.sum().backward()").culprit.edge
    assert words in edge
    assert f"does nothing there, as rounding erases it in {dtype}" in edge


def test_a_nan_that_a_validation_turns_into_a_mask(jax_script):
    source = """
        def log_density(variance):
            x = jnp.sqrt(variance)  # guilty: sqrt
            return jnp.where(jnp.isfinite(x) & (x > 0), -x, -jnp.inf).sum()
        jax.grad(log_density)(jnp.array([1.0, -1.0]))
    """
    jax_script.blamed(source)
