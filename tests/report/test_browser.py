"""The real report of a real run, in headless Chromium."""

import math
import subprocess
import sys
from importlib.util import find_spec

import pytest

from gradharness.report.folder import write_folder
from gradharness.report.site import build_site

# One worker then makes the run, where pytest-xdist is told to keep groups together.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]


@pytest.fixture(scope="module")
def site(browser, gradharness, tmp_path_factory):
    """Two backends, each run on its own and merged, as the jobs of a workflow are."""
    if not (find_spec("torch") and find_spec("jax")):
        pytest.skip("needs torch and JAX")
    folder = tmp_path_factory.mktemp("report")
    ops = [word for op in ("abs", "sinc", "atan2", "norm") for word in ("--op", op)]
    for backend in ("torch", "jax"):
        ran = gradharness(
            *("run", "--backend", backend, *ops, "--dtype", "float32", "--mode", "reverse"),
            *("--examples", 0, "--jobs", 1, "--out", folder / "runs" / backend),
        )
        assert ran.returncode in (0, 1), ran.stderr
    built = gradharness("report", folder / "runs", "--out", folder / "site")
    assert built.returncode == 0, built.stderr
    return (folder / "site").as_uri()


def shown_ops(page):
    return sorted(page.locator(".op-row:visible .op").all_inner_texts())


def matrix_cell(page, op, column):
    row = page.locator(".op-row", has=page.get_by_role("link", name=op, exact=True))
    return row.locator(f'[data-column="{column}"] .cell')


def test_search_and_filters_narrow_the_matrix_and_survive_in_the_url(site, page):
    page.goto(f"{site}/index.html")
    assert shown_ops(page) == ["abs", "atan2", "norm", "sinc"]
    page.get_by_label("Search").fill("ARCTAN")
    assert shown_ops(page) == ["atan2"]
    page.get_by_label("Search").fill("n")
    page.get_by_label("Implementation").select_option("idiom")
    assert shown_ops(page) == ["norm", "sinc"]
    assert page.url.endswith("?q=n&impl=idiom")
    page.goto(page.url)
    assert shown_ops(page) == ["norm", "sinc"]
    assert page.get_by_label("Search").input_value() == "n"


def test_only_where_they_differ(site, page):
    page.goto(f"{site}/index.html?impl=native")
    page.get_by_label("Only where they differ").check()
    # At 0, torch's abs has the slope 0 and JAX's has 1.
    assert "abs" in shown_ops(page)
    assert "sinc" not in shown_ops(page)
    page.get_by_label("Implementation").select_option("safe")
    assert shown_ops(page) == []


def test_what_did_not_run_never_looks_like_a_pass(results_saying, page, tmp_path):
    write_folder(tmp_path, build_site(results_saying("no GPU")))
    page.goto(f"{tmp_path.as_uri()}/index.html?device=cuda")
    cells = page.locator("#matrix .cell")
    assert [" ".join(text.split()) for text in cells.all_inner_texts()] == ["– not run"] * 2
    assert "None of this ran: no GPU" in page.locator("#shown").inner_text()
    cells.first.click()
    assert "not run" in page.locator(".cell-group.target").inner_text()


def test_a_cell_leads_to_its_finding_whose_copied_reproducer_prints_the_number(site, page):
    page.goto(f"{site}/index.html")
    cell = matrix_cell(page, "sinc", "jax native")
    assert "failing" in cell.inner_text()
    cell.click()
    group = page.locator(".cell-group.target")
    assert group.locator("h3").inner_text() == "jax native"
    finding = group.locator(".finding[open]")
    assert 0 < finding.bounding_box()["y"] < page.viewport_size["height"]
    finding.get_by_role("button", name="Copy the reproducer").click()
    finding.get_by_text("Copied").wait_for()
    script = page.evaluate("navigator.clipboard.readText()")
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert float(printed) == pytest.approx(float(finding.locator(".got").inner_text()), nan_ok=True)


def test_the_grid_of_levels_selects_a_cell_and_back_undoes_it(site, page):
    page.goto(f"{site}/ops/abs.html")
    page.get_by_role("link", name="jax safe float32 reverse: strict").click()
    assert page.locator(".cell-group.target h3").inner_text() == "jax safe"
    assert page.get_by_label("Implementation").input_value() == "safe"
    page.go_back()
    page.wait_for_selector(".cell-group.target", state="detached")
    assert page.get_by_label("Implementation").input_value() == "native"


def test_each_leading_fault_links_to_its_witness(site, page):
    page.goto(f"{site}/index.html")
    cards = [
        (
            card.get_by_text("Finding and").get_attribute("href"),
            card.locator("dd").first.inner_text(),
        )
        for card in page.locator(".faults li").all()
    ]
    assert len(cards) >= 3
    assert page.locator("main h2").first.inner_text().startswith("Faults")
    for link, witness in cards:
        page.goto(f"{site}/{link}")
        assert page.locator(".finding[open] dd").first.inner_text() == witness


def test_the_keyboard_alone_reaches_a_finding(site, page):
    page.goto(f"{site}/index.html")
    page.keyboard.press("/")
    page.keyboard.type("atan2")
    for key in ["Tab"] * 9 + ["ArrowRight", "Enter"]:
        page.keyboard.press(key)
    page.wait_for_url("**/ops/atan2.html*#torch/native")
    assert page.locator(".finding[open] > summary:focus").count() == 1


def test_an_ops_page_has_its_import_formula_edges_and_plots(site, page):
    page.goto(f"{site}/ops/abs.html")
    assert "from gradharness.dropin.jax.numpy import abs" in page.locator("#safe").inner_text()
    assert page.locator(".formulas math").first.is_visible()
    table = page.locator(".answer-table").first
    assert table.locator("thead th").all_inner_texts() == ["torch", "jax"]
    assert table.locator("tbody tr").first.locator("samp").all_inner_texts() == ["0", "1"]
    assert "jax native" in page.locator("#differences").inner_text()
    for op, figures in {
        "sinc": ["curve", "range", "ulp-value"],
        "atan2": ["map", "range", "ulp-size"],
        "norm": ["arrays", "range", "ulp-length"],  # the first is of its long vectors
    }.items():
        page.goto(f"{site}/ops/{op}.html")
        assert [f.get_attribute("data-figure") for f in page.locator("figure").all()] == figures
        assert page.locator("svg.chart").count() == 2 * len({*figures} - {"arrays"})


def test_the_plot_marks_sincs_failing_region_near_zero_and_none_for_the_safe_op(site, page):
    page.goto(f"{site}/ops/sinc.html")
    chart = page.locator('[data-figure="ulp-value"] svg').first
    ticks = {t.text_content(): float(t.get_attribute("x")) for t in chart.locator("text").all()}
    spans = [
        (float(box.get_attribute("x")), float(box.get_attribute("width")))
        for box in chart.locator('.fault[data-tone="failing"] rect').all()
    ]
    assert any(left <= ticks["1e-4"] <= left + width for left, width in spans)
    assert not any(left <= ticks["1e10"] <= left + width for left, width in spans)
    page.get_by_label("Implementation").select_option("safe")
    assert chart.locator(".bar").count() > 100
    assert chart.locator(".fault").count() == 0


def test_the_angle_axis_is_labelled_in_radians(site, page):
    page.goto(f"{site}/ops/norm.html")
    axis = "logAxis([-20, -10, 0, 10, 20], 0, 2000, {signed: false, angle: true})"
    ticks = {label: pixel for pixel, label in page.evaluate(f"{axis}.ticks")}
    for label, angle in {
        "0": 0,
        "0.01": 0.01,
        "π/2": math.pi / 2,
        "π−0.01": math.pi - 0.01,
    }.items():
        at = page.evaluate(f"{axis}.at({math.tan(angle / 2)})")
        assert ticks[label] == pytest.approx(at, abs=0.01)


def test_a_trap_shows_its_code_where_it_breaks_and_the_mend(site, page):
    page.goto(f"{site}/traps.html")
    attempt = page.locator(".trap", has_text="norm").locator(".attempt").first
    assert "torch.sqrt" in attempt.inner_text()
    assert "from gradharness.safe.torch import norm" in attempt.inner_text()
    at_zero = attempt.locator(".break", has_text="nonfinite")
    assert "nan" in at_zero.inner_text()
    at_zero.click()
    assert page.locator(".finding[open]").get_attribute("data-outcome") == "nonfinite"


def test_no_page_is_wider_than_a_phone(site, page):
    page.set_viewport_size({"width": 360, "height": 720})
    for name in ("index", "faults", "traps", "ops/atan2", "ops/norm", "ops/sinc"):
        page.goto(f"{site}/{name}.html")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name


def test_markup_in_results_stays_text_once_the_scripts_have_run(results_saying, page, tmp_path):
    markup = "\"'></script><marquee>/#?%"
    write_folder(tmp_path, build_site(results_saying(markup)))
    page.goto(f"{tmp_path.as_uri()}/index.html")
    assert page.locator("marquee").count() == 0
    page.locator("#matrix a.cell").first.click()
    assert page.locator(".finding[open] pre").inner_text().strip() == markup
    assert page.locator("svg.chart").count() == 3
    assert page.locator("marquee").count() == 0
