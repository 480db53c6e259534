"""Libraries that take the gradient themselves, several devices, and notebooks."""

import json
import sys

import pytest

from tests.diagnosis.runs import blamed_by_the_command, source_of

pytestmark = pytest.mark.slow

MESH = """
    jax.config.update("jax_num_cpu_devices", 2)
    from jax.sharding import NamedSharding, PartitionSpec as P
    mesh = jax.make_mesh((2,), ("batch",))
    x = jax.device_put(jnp.array([[1.0, 2.0], [0.0, 0.0]]), NamedSharding(mesh, P("batch")))
    def own(w, x):
        y = w * x
        return jax.lax.pmean((y / y.sum()).max(), "batch")  # guilty: divide
    def sharded(f):
        return jax.shard_map(f, mesh=mesh, in_specs=(P(), P("batch")), out_specs=P())
    jax.set_mesh(mesh)
"""


@pytest.mark.parametrize(
    "way",
    [
        "jax.jit(jax.grad(sharded(own)))(jnp.ones(2), x)",
        "jax.grad(sharded(own))(jnp.ones(2), x)",
        "jax.jit(sharded(jax.value_and_grad(own)))(jnp.ones(2), x)",
        "jax.set_mesh(None)\nimport numpy\n"
        "jax.pmap(jax.value_and_grad(own), 'batch')(numpy.ones((2, 2)), numpy.asarray(x))",
    ],
)
def test_within_shard_map(folder, way):
    blamed_by_the_command(folder, source_of("jax", MESH, way), "train.py")


def test_a_guide_of_numpyro(jax_script):
    pytest.importorskip("numpyro")
    source = """
        import numpyro
        from numpyro import distributions as d, infer
        def model():
            numpyro.sample("y", d.Normal(numpyro.sample("z", d.Normal()), 0.01), obs=0.0)
        def guide():
            scale = jnp.sqrt(numpyro.param("variance", 0.25))  # guilty: sqrt
            numpyro.sample("z", d.Normal(0.0, scale))
        svi = infer.SVI(model, guide, numpyro.optim.Adam(0.1), infer.Trace_ELBO())
        svi.run(jax.random.key(0), 50, progress_bar=False)
    """
    jax_script.blamed(source, stop="lasting")


def test_a_sampler_that_diverges_ends_as_it_would(jax_script):
    pytest.importorskip("numpyro")
    source = """
        import numpyro
        from numpyro import distributions as d, infer
        def model():
            numpyro.factor("root", jnp.log(jnp.sqrt(numpyro.sample("z", d.Normal()))))
        mcmc = infer.MCMC(infer.NUTS(model), num_warmup=30, num_samples=30)
        mcmc.run(jax.random.key(0))
    """
    assert jax_script.run(source, stop="lasting")["mcmc"].get_extra_fields()["diverging"].any()


def test_within_a_solve_of_diffrax(jax_script):
    pytest.importorskip("diffrax")
    source = """
        import diffrax, equinox as eqx
        def field(t, y, rate):
            return rate - jnp.sqrt(y)  # guilty: sqrt
        @eqx.filter_jit
        @eqx.filter_grad
        def step(start):
            term, solver = diffrax.ODETerm(field), diffrax.Euler()
            return diffrax.diffeqsolve(term, solver, 0, 1, 0.1, start, 1.0).ys.sum()
        step(jnp.zeros(2))
    """
    assert jax_script.diagnosis(source).source.endswith("# guilty: sqrt")


def test_the_trainer_of_hugging_face(folder):
    pytest.importorskip("transformers")
    source = """
        import transformers as hf
        sizes = dict(hidden_size=16, intermediate_size=16, num_attention_heads=2, vocab_size=32)
        model = hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=2, **sizes))
        model.model.layers[1].post_attention_layernorm.variance_epsilon = -1e3
        rows = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 16
        hf.Trainer(model, hf.TrainingArguments("out", use_cpu=True), train_dataset=rows).train()
    """
    folder.write("train.py", source_of("torch", source))
    found = json.loads(folder.run("gradharness watch --json train.py", 1).stdout)
    assert (found["culprit"]["op"], found["called_from"]) == ("rsqrt", "train.py:11")
    assert found["module"] == "model.layers.1.post_attention_layernorm"


CELLS = [
    "import torch\nw = torch.zeros(2, requires_grad=True)",
    "y = w + 0\ny.sqrt().sum().backward()",
]


def test_in_ipython(folder):
    pytest.importorskip("IPython")
    cells = ["%load_ext gradharness", *CELLS, "%unload_ext gradharness", CELLS[1]]
    shell = "import IPython\nshell = IPython.InteractiveShell.instance()\n"
    folder.write(
        "cells.py", f"{shell}for cell in {cells}: shell.run_cell(cell, store_history=True)"
    )
    folder.env["IPYTHONDIR"] = str(folder.path)
    printed = folder.run("python cells.py").stdout
    assert printed.count("sqrt at Cell In[3], line 2\n    y.sqrt().sum().backward()") == 1
    assert "In[5]" not in printed


def test_a_notebook_that_jupyter_runs(folder):
    nbformat = pytest.importorskip("nbformat")
    cells = [*map(nbformat.v4.new_code_cell, CELLS)]
    folder.write("train.ipynb", nbformat.writes(nbformat.v4.new_notebook(cells=cells)))
    folder.env["IPYTHONDIR"] = str(folder.path)
    run = "from nbclient.cli import main; main()"
    printed = folder.run(f"gradharness watch -- {sys.executable} -c '{run}' train.ipynb", 1).stdout
    assert "sqrt at Cell In[2], line 2\n    y.sqrt().sum().backward()" in printed
