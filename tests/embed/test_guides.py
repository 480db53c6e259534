"""The guides' files are written and their commands run, in order, and print what is shown."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gradharness.results.baseline.file import parse, render

ROOT = Path(__file__).resolve().parents[2]


def blocks(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def without_numbers(text):
    """The last digits depend on the processor."""
    return re.sub(r"-?\d[\d.]*(e[+-]?\d+)?", "N", text)


def follow(page, folder, stream="stdout"):
    outputs = []
    for language, text in blocks(page):
        if language != "console":
            if name := re.match(r"# (\S+)\n", text):
                folder.write(name[1], text)
            continue
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            line, *shown = step.splitlines()
            command, _, status = line.partition("  # exits ")
            done = folder.run(command, int(status or 0))
            for expected in set(shown) - {"..."}:
                assert without_numbers(expected) in without_numbers(getattr(done, stream))
            outputs.append(done.stdout + done.stderr)
    return outputs


@pytest.mark.slow
def test_the_guide_to_checking_a_function(folder):
    _, tests, _ = follow("check-a-function.md", folder)
    assert "2 passed" in tests


@pytest.mark.slow
def test_the_guide_to_checking_without_a_spec(folder):
    own, tests, port = follow("without-a-spec.md", folder)
    assert "sqrt at losses.py:6," in own
    assert "1 passed" in tests
    assert "exp at ports.py:11," in port


@pytest.mark.slow
def test_the_guide_for_kernel_authors(folder):
    (printed,) = follow("kernels.md", folder)
    assert "gradient of weight" in printed


def test_the_readmes_first_screen(folder):
    (printed,) = follow("../README.md", folder, "stderr")
    assert "sqrt at norms.py:13," in printed


@pytest.mark.slow
def test_the_guide_to_a_frameworks_ci(folder):
    _, with_pytest, with_unittest, with_neither = follow("framework-ci.md", folder)
    assert " xfailed" in with_pytest
    assert "expected failures=" in with_unittest
    assert ", 0 new" in with_neither
    assert ElementTree.parse(folder.path / "gradients.xml").find(".//testcase") is not None

    job = folder.read(".github/workflows/gradients.yml")
    command = re.search(r"run: >-\n(.*?)\n +- ", job, re.DOTALL)[1]
    folder.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "0"  # each worker would import torch
    narrow = "--gradharness-op=sinc --gradharness-dtype=float32 --gradharness-mode=reverse"
    assert "1 xfailed" in folder.run(f"{command} {narrow} -k cpu").stdout


@pytest.mark.slow
def test_the_guide_to_replacing_gradcheck(folder):
    failing, adopted = follow("gradcheck.md", folder)
    assert "sqrt at test_lengths.py:8" in failing
    assert "1 added" in adopted


@pytest.mark.slow
def test_the_guide_to_faults(folder):
    assert "```python" in follow("faults.md", folder)[-1]


def test_every_link_in_the_docs_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
            assert not anchor or anchor in anchors, (page.name, file, anchor)


@pytest.mark.slow
def test_the_guide_to_adding_a_backend(folder):
    example = Path("examples", "autograd_backend")
    shutil.copytree(ROOT / example, folder.path / example)
    # pip reads a 0 here as --no-build-isolation.
    offline = {"PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_DEPS": "1", "PIP_NO_INDEX": "1"}
    folder.env |= offline | {"PIP_TARGET": str(folder.site)}
    _, _, checked, watched = follow("adding-a-backend.md", folder)
    assert "sqrt at fit.py:8," in checked
    assert "step 2: sqrt at fit.py:8" in watched
    (entry_point,) = (
        text for language, text in blocks("adding-a-backend.md") if language == "toml"
    )
    assert entry_point in folder.read(example / "pyproject.toml")


def test_the_baseline_shown_is_as_an_update_would_write_it():
    ((_, text),) = blocks("baselines.md")
    assert render(parse(text)) == text
