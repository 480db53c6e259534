import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gradharness.floats import FORMATS
from gradharness.results import model
from gradharness.results.plots import plot_data

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def gradharness():
    def call(*arguments):
        command = [sys.executable, "-m", "gradharness", *map(str, arguments)]
        return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")

    return call


@pytest.fixture
def results_saying():
    """Results with every part filled in, in which each free string is the given text."""

    def build(text, ops=None):
        x, ones = np.linspace(-2, 2, 9), np.ones((9, 1, 1))
        outcomes = np.full(9, 7, np.uint8)
        plot = plot_data({text: x}, {text: 1}, (), FORMATS["float32"], ones, -ones, x**2, outcomes)
        point, params = {text: "0.5"}, {text: "1.0"}
        finding = model.Finding(
            "wrong", point, "1.0", "2.0", text, text, params, 1, {}, text, text, text, "grid", text
        )
        answer = model.Answer(text, point, params, "1.0", "2.0", "wrong")
        edge = model.EdgeNote(text, text, text, text, [text], text)
        note = model.OpNote(
            [text], text, text, text, [text], [], [params], {text: text}, text, {text: text}, [edge]
        )
        facts = {"version": text, "devices": {"cpu": text}, "versions": {"sweep": text + "2"}}
        environment = dict.fromkeys(["gradharness", "python", "platform", "cpu", "date"], text)
        results = model.Results(0, environment | {"backends": {text: facts}}, [], {"where": text})
        sweep = dict.fromkeys(["lo", "hi", "worst_ulp_at", "method"], text) | {"inputs": 1}
        for op in ops or [text]:
            results.ops[op] = note
            for kind in ("native", "safe", "idiom"):
                names = op, text, kind + text
                ran = {"level": "failing", "counts": {"wrong": 1}, "findings": [finding]}
                cpu, cuda = ((*names, on, "float32", "reverse", False) for on in ("cpu", "cuda"))
                results.cells += [
                    model.Cell(*cpu, **ran, kind=kind, answers=[answer], plot=plot),
                    model.Cell(*cpu, **ran, kind=kind, sweep=sweep),
                    model.Cell(*cuda, kind=kind, not_run=text),
                ]
                results.implementations.append(model.ImplementationNote(*names, kind, *[text] * 4))
            results.differences.append(
                model.Difference(op, "float32", text, point, params, "backend", {text: "1.0"})
            )
        return results

    return build


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not path:
        pytest.skip("no Chromium on PATH or in $CHROMIUM")
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=path, args=["--no-first-run", *(f"--disable-{x}" for x in quiet)]
        )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page that fails its test on a console error or a request beyond the file system."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("file:") or faults.append(sent.url))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def follow(page):
    """Click a link to another page, and wait until that page's scripts have run."""

    def click(link):
        with page.expect_navigation():
            link.click()

    return click
