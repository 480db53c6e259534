"""Auditing a framework from the command line, and handing its faults over."""

import re

import pytest

pytestmark = pytest.mark.slow


def by_cell(results):
    return {(cell["op"], cell["mode"]): cell for cell in results["cells"]}


def run_alone(folder, test):
    """It must fail by its assertion, with nothing of ours to import."""
    folder.write("site/gradharness/__init__.py", "raise ImportError")
    output = folder.run(f"python {test}", 1).stderr
    assert "AssertionError" in output and "float64 gives" in output, output


def test_opinfo_finds_a_wrong_tangent_and_writes_its_test(folder):
    ops = "--op scatter_reduce.prod --op fft.rfft"
    cells = by_cell(folder.results(f"gradharness opinfo {ops} --samples 2 --jobs 1 --out run", 1))
    assert {cells["fft.rfft", mode]["level"] for mode in ("reverse", "second")} <= {
        "strict",
        "safe",
    }
    # The tangent of a product lacks the term of its base: pytorch#196702.
    assert any(x["confirmed"] for x in cells["scatter_reduce.prod", "forward"]["findings"])
    told = folder.run("gradharness faults run --top 1 --tests tests").stdout
    assert "wrote 1 test" in told and "A person must" in told
    assert "new or empty" in folder.run("gradharness faults run --tests tests", 2).stderr
    run_alone(folder, "tests/torch/test_001_scatter_reduce_prod.py")


def test_a_repeated_eigenvalue_owes_no_one_tangent(folder):
    """A row of equal numbers is planted as a whole matrix, whose eigenvalue 0 is fourfold."""
    folder.run("gradharness opinfo --op linalg.eig --mode forward --samples 16 --jobs 1")


def test_opinfo_adds_the_exact_truth_to_every_sample(folder):
    cells = by_cell(folder.results("gradharness opinfo --op acos --mode reverse --jobs 1"))
    hazards = [x for x in cells["acos", "reverse"]["findings"] if x["outcome"] == "hazard"]
    assert {x["truth"] for x in hazards} == {"exact", "float64"}


def test_the_tables_of_jax_and_warp_are_audited_in_shards(folder):
    ops = "--op jax.numpy.linalg.norm --op wp.cross --backend jax --backend warp --mode reverse"
    first = by_cell(folder.results(f"gradharness audit {ops} --shard 1/2 --out runs/1", 1))
    second = by_cell(folder.results(f"gradharness audit {ops} --shard 2/2 --out runs/2"))
    assert (len(first), len(second)) == (1, 1)
    assert first["jax.numpy.linalg.norm", "reverse"]["level"] == "failing"
    assert second["wp.cross", "reverse"]["level"] == "strict"
    assert (
        "did you mean 'wp.cross'"
        in folder.run("gradharness audit --backend warp --op wp.cros", 2).stderr
    )
    folder.run("gradharness faults runs --tests tests")
    run_alone(folder, "tests/jax/test_001_jax_numpy_linalg_norm.py")


PLANTED = """\
import os
if os.environ.get("GRADHARNESS_WORKER"):
    import torch
    own = torch.{name}
    torch.{name} = lambda x, *rest, **options: {body}
"""
TWICE = """\
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or own(x))
        backward = staticmethod(lambda ctx, g: 2 * g / ctx.saved_tensors[0].cos() ** 2)
"""
NO_LOWERING = """\
    from torch._inductor import config, lowering
    config.fx_graph_cache = False
    lowering.lowerings[torch.ops.aten.sinh.default] = lambda x: 1 / 0
"""


def test_a_crash_costs_one_sample(folder):
    body = "os._exit(3) if x.shape == (10, 1, 5) else own(x, *rest)"
    folder.write("site/sitecustomize.py", PLANTED.format(name="atan2", body=body))
    command = "gradharness opinfo --op atan2 --mode reverse --samples 99 --jobs 1"
    (cell,) = folder.results(command, 1)["cells"]
    assert cell["counts"]["pass"] > 0
    assert "it crashed" in cell["findings"][0]["message"]


def test_an_entry_at_a_pole_does_not_excuse_the_others(folder):
    """OpInfo's sample of tan holds an entry at which the slope is 6e7."""
    folder.write("site/sitecustomize.py", PLANTED.format(name="tan", body="Twice.apply(x)") + TWICE)
    command = "gradharness opinfo --op tan --mode reverse --samples 1 --jobs 1"
    (cell,) = folder.results(command, 1)["cells"]
    (finding,) = (x for x in cell["findings"] if x["recipe"]["varied"] == "example")
    assert finding["confirmed"]
    assert float(finding["got"]) == pytest.approx(2 * float(finding["expected"]), rel=1e-4)


def test_what_goes_wrong_only_when_compiled_is_found(folder):
    twice = "own(2 * x - x.detach() if torch.compiler.is_compiling() else x)"
    folder.write("site/sitecustomize.py", PLANTED.format(name="sin", body=twice) + NO_LOWERING)
    command = "gradharness opinfo --op sin --op sinh --op masked.amax --compiled --samples 1"
    cells = by_cell(folder.results(f"{command} --jobs 1", 1))
    assert "wrapper" in cells["masked.amax", "reverse"]["not_run"]
    assert cells["sin", "value"]["level"] == "strict"
    assert cells["sin", "reverse"]["findings"][0]["confirmed"]
    assert "ZeroDivisionError" in cells["sinh", "reverse"]["findings"][0]["message"]


@pytest.mark.parametrize(
    ("body", "mode"),
    [
        ("own(x if x.shape[-1] < 32 else 2 * x - x.detach(), **options)", "reverse"),
        ("own(x, **options) * (1 if x.shape[-1] < 32 else 1.01)", "value"),
    ],
    ids=["its gradient", "its value"],
)
def test_an_op_that_is_wrong_from_32_entries_up_fails_a_run(folder, body, mode):
    folder.write("site/sitecustomize.py", PLANTED.format(name="log_softmax", body=body))
    command = (
        f"gradharness run --backend torch --impl native --op log_softmax --dtype float32 "
        f"--mode {mode} --sizes ordinary --examples 0 --jobs 1 --device cpu"
    )
    (cell,) = folder.results(command, 1)["cells"]
    assert any(re.search(r"@n=33$", x["region"]) for x in cell["findings"])
    folder.run(f"{command} --lengths none")


def test_all_lengths_reach_past_the_rows_that_a_spec_can_take(folder):
    command = "gradharness run --backend torch --impl safe --op det --dtype float32 --mode value"
    command += " --sizes ordinary --examples 0 --jobs 1 --device cpu --lengths"
    short, long = (folder.results(f"{command} {x}")["cells"][0]["counts"] for x in ("none", "all"))
    assert long["pass"] > short["pass"]


def test_a_long_product_stays_within_float16(folder):
    command = "gradharness run --backend torch --impl safe --op prod --dtype float16 --mode reverse"
    folder.run(f"{command} --sizes ordinary --examples 0 --jobs 1 --device cpu --lengths all")


def test_a_fault_of_the_catalogue_becomes_a_test_with_a_float64_baseline(folder):
    command = "gradharness run --backend torch --impl native --op det --dtype float32"
    folder.run(f"{command} --mode reverse --examples 0 --lengths none --jobs 1 --out run", 1)
    folder.run("gradharness faults run --top 1 --tests tests")
    run_alone(folder, "tests/torch/test_001_det.py")
