"""Filters, links and pages lead a reader to the right place, in headless Chromium."""

import copy
import re

import pytest

import gradharness as api
from gradharness.report.folder import write_folder
from gradharness.report.site import build_site
from gradharness.results.io import read_results

torch = pytest.importorskip("torch")
pytest.importorskip("jax")

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

OPS = ("acos", "entr", "hardshrink", "norm", "sinc")


@pytest.fixture(scope="module")
def results(browser, gradharness, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finding")
    ran = gradharness(
        *("run", "--backend", "torch", "--backend", "jax", *(f"--op={op}" for op in OPS)),
        *("--dtype", "float32", "--mode", "reverse", "--examples", 0, "--out", folder),
    )
    assert ran.returncode in (0, 1), ran.stderr
    return read_results(folder / "results.json")


@pytest.fixture(scope="module")
def site(results, tmp_path_factory):
    return published(tmp_path_factory.mktemp("site"), results)


def published(folder, *runs):
    write_folder(folder, build_site(*runs))
    return folder.as_uri()


def shown_ops(page):
    return sorted(page.locator(".op-row:visible .op").all_inner_texts())


def test_one_backends_failing_cells_are_a_filter_that_the_url_keeps(site, page):
    page.goto(f"{site}/index.html")
    page.get_by_label("Backend").select_option("jax")
    page.get_by_label("Level").select_option("failing")
    assert page.url.endswith("?backend=jax&level=failing")
    page.goto(page.url)
    # JAX has no hardshrink, and its norm is NaN at the zero vector.
    assert "norm" in shown_ops(page) and "hardshrink" not in shown_ops(page)
    assert page.locator('[data-column^="torch"]').count() == 0
    for row in page.locator(".op-row:visible").all():
        assert row.locator('[data-tone="failing"]').count()


@pytest.mark.parametrize(
    ("typed", "found", "absent"),
    [
        ("torch.acos", "acos", "sinc"),
        ("jax.numpy.sinc", "sinc", "acos"),
        ("linalg.norm", "norm", "acos"),
        ("entropy", "entr", "norm"),
        ("where", "entr", "norm"),
        ("NaN", "norm", "hardshrink"),
        ("wrong", "hardshrink", "acos"),
    ],
)
def test_search_knows_names_summaries_traps_and_outcomes(site, page, typed, found, absent):
    page.goto(f"{site}/index.html")
    page.get_by_label("Search").fill(typed)
    assert found in shown_ops(page) and absent not in shown_ops(page)


def test_each_backends_reader_is_advised_in_their_own_framework(site, page):
    page.goto(f"{site}/ops/acos.html")
    for backend, other in [("torch", "jax"), ("jax", "torch")]:
        advice = page.locator(f'.offer[data-backend="{backend}"]').inner_text()
        assert f"from gradharness.safe import {backend} as safe" in advice
        assert other not in advice


def test_an_ops_name_carries_the_filters_to_its_page(site, page, follow):
    page.goto(f"{site}/index.html?backend=jax&impl=safe&dtype=float32&mode=reverse")
    follow(page.get_by_role("link", name="sinc", exact=True))
    assert page.get_by_label("Implementation").input_value() == "safe"
    assert {text.split()[0] for text in page.locator(".cell-group h3").all_inner_texts()} == {"jax"}
    page.get_by_role("link", name="jax native float32 reverse").click()
    assert page.get_by_label("Backend").input_value() == "jax"


@pytest.mark.parametrize("link", ["Legend", "Ops"])
def test_a_filter_survives_a_jump_within_the_page(site, page, link):
    page.goto(f"{site}/index.html")
    page.get_by_label("Search").fill("hardshrink")
    page.get_by_role("link", name=link, exact=True).click()
    page.wait_for_url(f"**/index.html?q=hardshrink#{link.lower()}")
    assert shown_ops(page) == ["hardshrink"]


def test_the_plot_is_for_the_parameters_that_fail(site, page):
    page.goto(f"{site}/ops/hardshrink.html")
    assert page.locator("#plots-setting").inner_text().endswith("lambd = 0")
    assert page.locator('[data-figure="ulp-value"] .fault').count()
    page.get_by_label("Parameters").select_option("lambd = 0.5")
    assert page.locator("svg.chart").count() and not page.locator("svg.chart .fault").count()


@pytest.mark.parametrize("name", ["ops/sinc", "traps"])
def test_a_page_that_offers_a_safe_import_says_how_to_install_it(site, page, name):
    page.goto(f"{site}/{name}.html")
    assert page.get_by_text("pip install").is_visible()


def test_on_a_phone_every_header_of_the_matrix_is_a_whole_word(results, page, tmp_path):
    crowded = copy.deepcopy(results)
    third = [copy.copy(cell) for cell in crowded.cells if cell.backend == "jax"]
    for cell in third:
        cell.backend = "warp"
    crowded.cells += third
    page.set_viewport_size({"width": 375, "height": 720})
    page.goto(f"{published(tmp_path, crowded)}/index.html?impl=all")
    headers = page.locator("#matrix thead th").all()
    assert len(headers) == 1 + 3 + 9
    for header in headers:
        assert header.evaluate("""(th) => {
            const range = document.createRange();
            range.selectNodeContents(th);
            const [text, ...more] = range.getClientRects(), box = th.getBoundingClientRect();
            return !more.length && text.left >= box.left - 1 && text.right <= box.right + 1;
        }"""), header.inner_text()


@pytest.mark.parametrize("is_regression", [True, False])
def test_a_change_links_to_the_finding_that_changed(results, page, tmp_path, is_regression):
    without = copy.deepcopy(results)
    key = ("sinc", "torch", "native", "cpu")
    (cell,) = (cell for cell in without.cells if cell.key[:4] == key)
    assert cell.findings[0].region != "-tiny"
    cell.findings = [finding for finding in cell.findings if finding.region != "-tiny"]
    runs = (results, without) if is_regression else (without, results)
    page.goto(f"{published(tmp_path, *runs)}/changes.html")
    page.locator(".changes a.op").click()
    page.wait_for_selector(".cell-group.target")
    opened = [each.get_attribute("data-region") for each in page.locator(".finding[open]").all()]
    assert opened == (["-tiny"] if is_regression else [])


def test_an_edge_at_which_the_function_raises_says_so(page, tmp_path):
    def picky(x):
        if (x == 0).any():
            raise ValueError("no zeros")
        return x.abs()

    checked = api.check(picky, "abs", backend="torch", dtype="float32", examples=0)
    page.goto(f"{published(tmp_path, checked)}/ops/abs.html")
    text = page.locator('.answers[data-edge="zero"]').inner_text()
    assert re.search("raised here: .*no zeros", text)
