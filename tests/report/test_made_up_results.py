"""The report of MADE-UP results, in headless Chromium. No GPU ran, and no framework gave them.

They hold what a quick run on a CPU cannot: CUDA cells, many faults, and faults on whole arrays.
"""

from dataclasses import replace

import numpy as np
import pytest

from gradharness.floats import FORMATS
from gradharness.report.folder import write_folder
from gradharness.report.site import build_site, whole_site
from gradharness.results.differences import differences
from gradharness.results.merge import merge
from gradharness.results.model import (
    Answer,
    Cell,
    Culprit,
    Difference,
    ErrorMap,
    Finding,
    OpNote,
    Results,
)
from gradharness.results.plots import plot_data

pytestmark = pytest.mark.xdist_group("browser")

GPU = "a made-up GPU, for a test"
LONG = "a_checked_function_with_a_name_that_is_wider_than_a_phone"
MEND = f"from gradharness.safe import torch as safe\nsafe.acos_clamped({LONG}_cosine, 0.0)"
LAST_BLOCK = Finding(
    *("wrong", {}, "0.0", "1.5", "print(0.0)", "array:v"),
    entry="the gradient of v[0, 96]",
    way="with v of shape (8, 128), with v transposed",
    truth="float64",
    recipe={
        "varied": "layouts",
        "shapes": {"v": [8, 128]},
        "layout": "transposed",
        "targets": ["v"],
    },
    error_map=ErrorMap([8, 128], ["0" * 48 + "9" * 16] * 8),
)
UNMAPPED = replace(
    LAST_BLOCK,
    way="with v of shape (2, 33)",
    truth="differences",
    recipe={"varied": "sizes", "shapes": {"v": [2, 33]}},
    error_map=None,
)


def cell(op, *findings, backend="one", device="cpu", dtype="float32", mode="reverse", **more):
    level = None if "not_run" in more else "failing" if findings else "strict"
    counts = {finding.outcome: 1 for finding in findings}
    key = op, backend, more.pop("impl", "native"), device, dtype, mode, False
    return Cell(*key, level, counts=counts, findings=list(findings), **more)


def nan_at(inputs, region="+medium", **more):
    return Finding("nonfinite", inputs, "nan", "1.0", "print('nan')", region, **more)


def answers(slope, outside="nan"):
    at_the_kink = Answer("tip", {"x": "0.0"}, {}, slope, "0.0", "pass")
    beyond = Answer("outside", {"x": "2.0"}, {}, outside, None, "pass")
    return [
        at_the_kink if slope == "0.0" else replace(at_the_kink, outcome="convention"),
        beyond if outside == "nan" else replace(beyond, outcome="convention"),
    ]


def passing_plot():
    """Of vectors of three entries. The longest gives NaN, which the rule excused."""
    v, got = np.outer([1e-3, 1, 1e3, 1e30], np.ones(3)), np.array([1, 1, 1, np.nan])
    passes = np.zeros(4, np.uint8)
    return plot_data({"v": v}, {}, (), FORMATS["float32"], np.ones(4), got, np.zeros(4), passes)


def made_up():
    cells = [
        cell("kinked", answers=answers("0.0")),
        cell("kinked", backend="two", answers=answers("1.0", outside="0.0")),
        cell("kinked", device="cuda", answers=answers("0.0")),
        cell("kinked", device="cuda", backend="two", answers=answers("0.5")),
        cell("on_gpu"),
        cell("on_gpu", nan_at({"x": "0.5"}), device="cuda"),
        cell("absent", not_run="one has no native absent"),
        cell("missing", not_run="one has no native missing"),
        cell("halved"),
        cell("halved", dtype="float16", not_run="no kernel in half precision"),
        cell("longer", nan_at({"v": ["5e9"] * 4}, "huge"), plot=passing_plot()),
        cell("longer", nan_at({"v": ["1.0"] * 4}, "medium"), mode="second"),
        cell("blocks", nan_at({"v": ["1.0"] * 2}, "medium"), LAST_BLOCK, UNMAPPED),
        *(cell(f"op{k}", nan_at({"x": "1e9"}, "+huge", ordinary=False)) for k in range(40)),
    ]
    facts = {"version": "0+made.up", "devices": {"cpu": "CPU", "cuda": GPU}}
    run = Results(0, {"backends": {"one": facts, "two": facts}}, cells, {"sizes": "all"})
    culprit = Culprit("acos", f"{LONG}.py", 3, {"x": "1.0"}, "its slope is not finite there")
    finding = nan_at({"x": "1.0"}, culprit=culprit, mend=MEND)
    finding.reproducer = f"print({LONG * 4})"
    check = replace(run, cells=[cell(LONG, finding, impl=LONG, kind="user")])
    check.options, check.ops = {"sizes": "ordinary"}, {LONG: OpNote(["x"], "")}
    return merge([run, check])


def published(folder, results):
    write_folder(folder, build_site(results))
    return folder.as_uri()


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    results = made_up()
    # As earlier releases stored it.
    answered = {
        f"kinked-{x}-native-cpu-float32-reverse": y for x, y in [("one", "nan"), ("two", "0")]
    }
    stored = Difference("kinked", "float32", "outside", {"x": "2.0"}, {}, "backend", answered)
    results.differences.append(stored)
    return published(tmp_path_factory.mktemp("made_up"), results)


def shown_ops(page):
    return sorted(page.locator(".op-row:visible .op").all_inner_texts())


def shown_faults(page):
    return page.locator(".ranked > li:visible h2").all_inner_texts()


def test_a_fault_on_cuda_alone_is_shown_as_one(site, page, follow):
    page.goto(f"{site}/index.html?device=cuda&level=failing")
    assert f"ran on {GPU}" in page.locator(".devices").first.inner_text()
    assert shown_ops(page) == ["on_gpu"]
    follow(page.get_by_role("link", name="on_gpu", exact=True))
    assert page.locator("#findings-setting").inner_text() == "float32 reverse cuda"
    assert page.locator(".finding").count() == page.locator("svg .fault").count() == 1
    page.get_by_label("Device").select_option("cpu")
    assert page.locator(".finding").count() == page.locator("svg .fault").count() == 0
    page.goto(f"{site}/faults.html?device=cuda")
    assert shown_faults(page) == [
        "The gradient of on_gpu is NaN on CUDA at ordinary inputs, such as x = 0.5"
    ]


@pytest.mark.parametrize(("device", "slopes"), [("cpu", ["0", "1"]), ("cuda", ["0", "0.5"])])
def test_the_answers_that_differ_are_the_devices_own_and_admissible(site, page, device, slopes):
    page.goto(f"{site}/ops/kinked.html?device={device}")
    between_backends = page.locator(".differences li", has_text="between backends")
    assert between_backends.locator("dt").all_inner_texts() == slopes
    assert "outside" not in page.locator("#differences").inner_text()


def test_a_number_outside_the_domain_is_not_stored_as_an_admissible_answer():
    assert {found.edge for found in differences(made_up().cells)} == {"tip"}


def test_each_op_that_did_not_run_gives_its_own_reason(site, page):
    page.goto(f"{site}/index.html?level=not+run")
    assert shown_ops(page) == ["absent", "halved", "missing"]
    assert page.locator(".reasons").all_inner_texts() == [
        "one native: one has no native absent",
        "one native (float16): no kernel in half precision",
        "one native: one has no native missing",
    ]
    page.get_by_label("Dtype").select_option("float32")
    assert "for 2 reasons" in page.locator("#shown").inner_text()


def test_a_filter_for_what_did_not_run_says_so(site, page):
    for query, words in {
        "compiled=yes": "None of this ran: the run did not ask for it",
        "dtype=float16&level=failing": "None of this ran: no kernel in half precision",
        "device=cuda&level=not+run": "Every cell that is selected ran",
    }.items():
        page.goto(f"{site}/index.html?{query}")
        assert words in page.locator("#shown").inner_text()


def test_a_filter_for_not_run_reaches_a_device_on_which_nothing_ran(page, tmp_path):
    cells = [cell("a"), cell("a", device="cuda", not_run="no CUDA device")]
    page.goto(f"{published(tmp_path, Results(0, {}, cells))}/index.html?level=not+run")
    assert page.locator(".reasons").inner_text() == "one native (cuda): no CUDA device"


def test_a_plot_shows_a_finding_that_its_stored_points_lack(site, page):
    page.goto(f"{site}/ops/longer.html")
    # Four entries of 5e9 have the length 1e10.
    chart = page.locator('[data-figure="ulp-length"] svg')
    tick = float(chart.get_by_text("1e10", exact=True).get_attribute("x"))
    left, width = (float(chart.locator(".fault rect").get_attribute(x)) for x in ("x", "width"))
    assert left <= tick <= left + width
    nans = page.locator('[data-figure="range"] .point', has_text="observed NaN")
    assert [point.get_attribute("data-tone") for point in nans.all()] == ["failing", "not run"]
    page.get_by_label("Mode").select_option("second")
    assert "nonfinite in the mode second" in page.locator(".unplotted").inner_text()


def test_a_card_leads_to_its_text_for_upstream(site, page, follow):
    page.goto(f"{site}/index.html")
    card = page.locator(".faults li").nth(2)
    title = card.locator("h3").inner_text()
    follow(card.get_by_role("link", name="Report to file upstream"))
    page.get_by_role("button", name="Copy the report").click()
    page.get_by_role("button", name="Copy the report").get_by_text("Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.replace("`", "").startswith(f"## {title}\n")


@pytest.mark.slow
def test_the_list_of_faults_is_short_and_any_one_can_be_reached(site, page, follow):
    page.goto(f"{site}/faults.html")
    assert len(shown_faults(page)) == 25
    page.locator("#more").click()
    assert len(shown_faults(page)) == 40 + 7
    page.get_by_label("Search").fill("op39")
    assert len(shown_faults(page)) == 1
    page.goto(f"{site}/ops/op9.html#one/native")
    follow(page.get_by_role("link", name="report to file upstream"))
    opened = page.locator(".ranked [open]")
    assert "op9" in opened.locator("h2").inner_text()
    assert 0 <= opened.bounding_box()["y"] < page.viewport_size["height"]


def test_a_dropped_last_block_is_seen_with_its_sizes_layout_and_truth(site, page, follow):
    page.goto(f"{site}/faults.html?q=transposed")
    assert shown_faults(page) == [
        "The gradient of blocks is wrong with v of shape (8, 128), with v transposed"
    ]
    page.locator(".ranked > li:visible summary").click()
    assert page.locator(".error-map").is_visible()
    follow(page.get_by_role("link", name="Finding and plots"))
    finding = page.locator(".finding[open]")
    for words in ("v: 8 × 128", "v transposed", "function in float64", "columns 96 to 127"):
        assert words in finding.inner_text()
    whole = finding.locator("rect.array").bounding_box()
    blocks = [block.bounding_box() for block in finding.locator("rect.wrong").all()]
    assert len(blocks) == 8
    for block in blocks:
        assert (block["x"] - whole["x"]) / whole["width"] == pytest.approx(96 / 128, abs=0.01)
        assert block["width"] / whole["width"] == pytest.approx(32 / 128, abs=0.01)
    assert page.locator('[data-figure="arrays"] .error-map').count() == 1


def test_two_findings_of_one_array_have_a_link_each(site, page):
    page.goto(f"{site}/ops/blocks.html")
    page.get_by_role("link", name="wrong on whole arrays").click()
    text = page.locator(".finding[open]").inner_text()
    assert "v: 2 × 33" in text and "finite differences" in text


@pytest.mark.parametrize(
    "odd",
    [
        ErrorMap([4], []),
        ErrorMap([2, 2], ["1", "11"]),
        ErrorMap([2], ["<b"]),
        ErrorMap([-1], ["9"]),
        ErrorMap([10**400], ["9"]),
        ErrorMap([99, 99], ["9" * 65]),
    ],
)
def test_a_malformed_picture_is_left_out(odd):
    recipe = {"varied": [], "shapes": {"v": 3}, "layout": {}, "targets": 7}
    finding = replace(LAST_BLOCK, error_map=odd, recipe=recipe, truth="<b>")
    results = Results(0, {}, [cell("blocks", finding)])
    earlier = Results(0, {}, [cell("blocks")])
    pages = build_site(results, earlier)
    assert "the gradient of v[0, 96]" in pages["faults.html"]
    assert "data-picture" not in pages["faults.html"] and "<b>" not in pages["faults.html"]


@pytest.mark.parametrize("width", [1280, 390])
def test_a_checked_functions_mend_is_in_view_and_can_be_copied(site, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    for name in ("index.html", "faults.html", f"ops/{LONG}.html#one/{LONG}"):
        page.goto(f"{site}/{name}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
    parts = page.locator(".finding[open] :is(.witness dd, .code)").all()
    boxes = [part.bounding_box() for part in parts]
    assert len(boxes) == 4 + 2
    for k, box in enumerate(boxes):
        for other in boxes[:k]:
            is_below = box["y"] >= other["y"] + other["height"] - 1
            assert is_below or box["x"] >= other["x"] + other["width"]
    page.get_by_role("button", name="Copy the mend").click()
    page.get_by_role("button", name="Copy the mend").get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == MEND


def test_the_options_of_a_check_are_stated_for_it_alone(site, page):
    page.goto(f"{site}/index.html")
    assert (
        page.locator(".notice:visible").inner_text()
        == f"The check of {LONG} was judged with --sizes ordinary."
    )
    page.goto(f"{site}/ops/kinked.html")
    assert page.get_by_text("--sizes").count() == 0


def test_an_audit_has_pages_of_its_own_beside_a_run(page, follow, tmp_path):
    def audit(*cells, **options):
        facts = {"one": {"version": "0+made.up", "devices": {"cpu": "CPU"}}}
        own = [replace(x, impl="audit", kind="native", truth="float64") for x in cells]
        return Results(0, {"backends": facts}, own, {"sizes": "ordinary", **options})

    confirmed, hang = replace(LAST_BLOCK, confirmed=True), Finding("error", {}, None, None, "")
    first = audit(cell("tiled", confirmed), cell("doubted", UNMAPPED), cell("odd", hang))
    second = audit(cell("tiled", mode="second"), samples=2)
    write_folder(tmp_path, whole_site([made_up(), first, second]))
    page.goto(f"{tmp_path.as_uri()}/index.html")
    assert "tiled" not in shown_ops(page)
    follow(page.get_by_role("link", name="Audits"))
    told = page.locator("#one").inner_text()
    assert "judged for 2 of 3 ops: 1 confirmed fault in 1 op" in told
    assert "reverse: every sample of 3 ops" in told and "second: up to 2 samples of 1 op" in told
    follow(page.locator("#one").get_by_role("link", name="Faults"))
    assert len(shown_faults(page)) == 3
    follow(page.get_by_role("link", name="Audits"))
    follow(page.get_by_role("link", name="Every op"))
    assert shown_ops(page) == ["doubted", "odd", "tiled"]
