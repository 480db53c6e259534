"""Whole scripts: the line that is blamed, the mend, and that a sound run is left alone."""

import math
import runpy

import pytest

import gradharness
from benchmarks.scripts import mended, scripts

pytestmark = pytest.mark.slow

SCRIPTS = {script.path.stem: script for script in scripts()}
FURTHER = {script.path.stem: script for script in scripts("further_training")}
MENDS = {
    "quaternions": "safe.acos_clamped(",
    "entropy": "safe.entr(p)",
    "gram": "safe.sqrt(safe.clip(",
}


def diagnosis_of(script, stop="first"):
    with pytest.raises(gradharness.NonFiniteGradient) as caught, gradharness.watch(stop):
        runpy.run_path(str(script.path))
    diagnosis = caught.value.diagnosis
    culprit = diagnosis.culprit
    assert (culprit.op, culprit.file, culprit.line) == (script.op, str(script.path), script.line)
    return diagnosis


@pytest.mark.parametrize("run", MENDS)
def test_a_run_trains_to_the_end_with_its_mend(backend, run, tmp_path, capsys):
    script = SCRIPTS[f"{backend}_{run}"]
    diagnosis = diagnosis_of(script)
    assert MENDS[run] in diagnosis.mend
    (path := tmp_path / "mended.py").write_text(mended(script, diagnosis.as_json()["edits"]))
    runpy.run_path(str(path))
    assert math.isfinite(float(capsys.readouterr().out))


# The steps are those at which each script plants its fault.
@pytest.mark.parametrize(
    ("name", "step", "element"),
    [
        ("torch_padding", 7, [2, 0]),
        ("torch_compiled", 4, [2]),
        ("torch_custom", 5, [3, 0]),
        ("torch_bad_data", 5, [1, 2]),
        ("torch_scaler_fault", 0, None),
        ("torch_penalty", None, None),
        ("torch_in_place", None, [5]),
        ("torch_functional", None, None),
        ("torch_poisson", None, None),
        ("torch_policy", 4, None),
        ("jax_weight_decay", 0, None),
        ("jax_hidden", 0, [0]),
        ("jax_simulation", 0, None),
        ("jax_branching", None, None),
    ],
)
def test_the_line_the_step_and_the_element(name, step, element):
    diagnosis = diagnosis_of(SCRIPTS[name])
    assert step in (None, diagnosis.step)
    assert element in (None, diagnosis.element)


@pytest.mark.parametrize(
    "name", ["jax_ensemble_scan", "torch_own_optimizer", "torch_sparse_graph", "warp_pendulum"]
)
def test_a_fault_that_lasts(name):
    diagnosis_of(FURTHER[name], stop="lasting")


@pytest.mark.parametrize("name", [name for name, script in SCRIPTS.items() if not script.line])
def test_a_sound_run_gives_the_same_bits(name, capsys):
    runpy.run_path(str(SCRIPTS[name].path))
    plain = capsys.readouterr().out
    with gradharness.watch():
        runpy.run_path(str(SCRIPTS[name].path))
    assert capsys.readouterr().out == plain != ""
