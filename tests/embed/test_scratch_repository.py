"""A framework's repository that embeds the suite: green as it is, and red on a regression."""

import re
import shutil
from xml.etree import ElementTree

import pytest

from gradharness.results.baseline.file import parse

FRAMEWORK = """\
import re
import autograd.numpy as np
from gradharness.backends.base import Implementation
from gradharness_autograd import AutogradBackend


def sinc(x):
    return np.sinc(x)


def tanh(x):
    return np.tanh(x)


class Backend(AutogradBackend):
    name = "toy"

    def version(self):
        return "1.0"

    def implementations(self):
        return [
            Implementation(op.__name__, op, source=f"toy.{op.__name__}", preamble="import toy")
            for op in (sinc, tanh)
        ]
"""
FILTERS = {"backend": "toy", "dtype": "float32", "mode": "reverse", "device": "cpu"}
RUN = "gradharness run --op sinc --op tanh --baseline known.txt " + " ".join(
    f"--{name} {value}" for name, value in FILTERS.items()
)
SUITE = (
    "pytest --pyargs gradharness.suite --junitxml=suite.xml --gradharness-baseline=known.txt "
    "--gradharness-op=sinc --gradharness-op=tanh "
) + " ".join(f"--gradharness-{name}={value}" for name, value in FILTERS.items())
UNITTEST = f"""\
import re
import gradharness

class Test(gradharness.ConformanceCase, op=["sinc", "tanh"], baseline="known.txt", **{FILTERS}):
    pass
"""
OFF_GRID = "~np.isin(getattr(x, '_value', x), np.load('grid.npy'))"
SINC, TANH = "sinc-toy-native-cpu-float32-reverse", "tanh-toy-native-cpu-float32-reverse"


def build(folder):
    folder.write("site/toy.py", FRAMEWORK)
    folder.write("pytest.ini", "[pytest]\npython_files = *_test.py\nfilterwarnings = error\n")
    folder.register("toy", "toy:Backend")
    return folder


@pytest.fixture(scope="module")
def recorded(new_folder):
    folder = build(new_folder())
    # The grid's inputs are kept, so that a planted fault can avoid them all.
    plant(folder, tanh="np.save('grid', getattr(x, '_value', x)); return np.tanh(x)")
    folder.run(f"{RUN} --update-baseline --examples 0")
    return [folder.path / "known.txt", folder.path / "grid.npy"]


@pytest.fixture
def repository(folder, recorded):
    for file in recorded:
        shutil.copy(file, folder.path)
    # Only the plugins under test, which saves a second a run.
    folder.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return build(folder)


def plant(repository, **bodies):
    source = FRAMEWORK
    for op, body in bodies.items():
        source = source.replace(f"return np.{op}(x)", body)
    repository.write("site/toy.py", source)


def known_regions(repository, cell):
    entries = parse(repository.read("known.txt")).entries
    wrong = (entry for entry in entries if (entry.cell.id, entry.outcome) == (cell, "wrong"))
    return {region for entry in wrong for region in entry.regions}


def outcomes(repository):
    """For each native cell: how its test ended, and the message."""
    found = {}
    for case in ElementTree.parse(repository.path / "suite.xml").iter("testcase"):
        name = case.get("name").removeprefix("test_cell[").removesuffix("]")
        ends = [end for end in case if end.tag in ("failure", "skipped", "error")]
        found[name] = (ends[0].get("type", ends[0].tag), ends[0].get("message")) if ends else "pass"
    return found


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 5])
def test_it_is_green_under_any_seed(repository, seed):
    repository.run(f"{SUITE} --gradharness-seed={seed} --gradharness-strict-baseline")
    found = outcomes(repository)
    assert (found[SINC][0], found[TANH]) == ("pytest.xfail", "pass")
    assert found[SINC.replace("native", "safe")] == ("pytest.skip", "not run: toy has no safe sinc")


@pytest.mark.slow
def test_regressions_turn_it_red_also_in_a_cell_that_already_fails(repository):
    assert {"+small", "+medium"} & known_regions(repository, SINC) == {"+small"}
    plant(
        repository,
        sinc="return np.sinc(x) * np.where((1 < x) & (x < 2), 2, 1).astype(x.dtype)",
        tanh="return np.tanh(x) * np.where(x == 0, 0, 1).astype(x.dtype)",
    )
    repository.run(f"{SUITE} -p xdist -n 2", status=1)
    found = outcomes(repository)
    assert found[SINC][0] == found[TANH][0] == "failure"
    assert found[SINC][1].splitlines()[0].endswith("not correct: wrong +medium")
    assert "at x = 0   got 0, expected 1" in found[TANH][1]

    repository.write("test_gradients.py", UNITTEST)
    printed = repository.run("python -m unittest test_gradients", status=1).stderr
    assert "FAILED (failures=2, skipped=2)" in printed


def test_only_the_selected_cells_run_and_reasons_are_shown(repository):
    plant(repository, tanh="return open('tanh was called', 'w')")
    known = re.sub("(edge:zero .*)", r"\1  # 0/0", repository.read("known.txt"))
    repository.write("known.txt", known)
    repository.run(f"{SUITE} -k 'sinc and native'")
    ((cell, (_, reasons)),) = outcomes(repository).items()
    assert cell == SINC
    assert "0/0" in reasons.split("; ")
    assert not (repository.path / "tanh was called").exists()


@pytest.mark.parametrize("failure", ["1 / 0", "__import__('os')._exit(1)"])
def test_an_error_that_only_the_search_meets_is_reported_and_does_not_fail(repository, failure):
    plant(repository, tanh=f"return {failure} if ({OFF_GRID}).any() else np.tanh(x)")
    printed = repository.run(f"{RUN} --strict-baseline").stdout
    assert re.search(rf"New from random search, not failed \(\d+\):\n  {TANH} error", printed)


@pytest.mark.slow
def test_a_fault_that_only_the_search_meets_is_reported_and_then_kept_by_its_witness(repository):
    plant(repository, tanh=f"return np.tanh(x) + x * ({OFF_GRID})")
    assert "New from random search" in repository.run(SUITE).stdout
    repository.run(f"{RUN} --update-baseline")
    assert known_regions(repository, TANH)
    again = repository.run(f"{RUN} --examples 0 --strict-baseline").stdout
    assert ", 0 new" in again


def test_a_run_of_skips_alone_is_not_green(repository):
    assert "no point was judged" in repository.run(f"{SUITE} -k safe", status=5).stdout


def test_a_truncated_baseline_stops_the_suite_with_one_line(repository):
    repository.write("known.txt", repository.read("known.txt")[:-30])
    printed = repository.run(SUITE, status=2).stdout
    assert "\nerror: known.txt: truncated" in printed
    assert "Traceback" not in printed
