import dataclasses
import json
import re
from html.parser import HTMLParser
from itertools import product
from xml.etree import ElementTree

import pytest

from gradharness.errors import UsageError
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.floats import FORMATS
from gradharness.report.folder import write_folder
from gradharness.report.headline import badge_parts, headlines
from gradharness.report.site import build_site
from gradharness.results.model import Cell, Finding, Results
from gradharness.vocabulary import DEVICES, LEVELS, MODES, OUTCOMES

MARKUP = """</script></title>"'><marquee onclick=x>&amp;]]><!--"""


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.text += data


def written(out):
    return {p.relative_to(out).as_posix(): p.read_text("utf-8") for p in out.rglob("*.*")}


def cell(
    op, level, *findings, backend="torch", kind="native", device="cpu", mode="reverse", **more
):
    key = op, backend, kind, device, "float32", mode, False
    return Cell(*key, level, kind=kind, findings=list(findings), **more)


def results_of(*cells, **facts):
    return Results(0, {"backends": {"torch": {"version": "2"} | facts}}, list(cells))


def test_markup_in_any_string_adds_no_element(results_saying):
    def pages(text):
        earlier = results_saying(text)
        earlier.cells[0] = dataclasses.replace(earlier.cells[0], findings=[], counts={"pass": 1})
        site = build_site(results_saying(text), earlier)
        return [Tags(page) for name, page in site.items() if name.endswith((".html", ".svg"))]

    plain, hostile = pages("no formula"), pages(MARKUP)
    assert len(plain) == 6
    for expected, found in zip(plain, hostile, strict=True):
        assert found.names == expected.names
        assert MARKUP in found.text


def test_a_badge_is_well_formed_whatever_its_name(results_saying, tmp_path):
    write_folder(tmp_path, build_site(results_saying("<a>&\x01\ud800")))
    (badge,) = (tmp_path / "badges").iterdir()
    assert "<a>&" in "".join(ElementTree.parse(badge).getroot().itertext())


def test_every_op_gets_its_own_file_inside_the_folder(results_saying, tmp_path):
    ops = ["../../x", str(tmp_path / "x"), "..\\x", "..", "", "abs", "Abs", "ABS", "con", "x" * 300]
    write_folder(tmp_path / "a" / "site", build_site(results_saying("../../b", ops)))
    names = list(written(tmp_path))
    assert all(re.fullmatch(r"a/site/(\w+/)?[a-z0-9_-]{1,60}\.\w+", name) for name in names)
    assert len([name for name in names if "/ops/" in name]) == len(ops)
    assert "a/site/ops/con.html" not in names


def test_writing_again_removes_our_stale_pages_and_nothing_else(results_saying, tmp_path):
    write_folder(tmp_path, build_site(results_saying("a", ["abs", "log"])))
    theirs = {"CNAME.txt": "mine", "ops/notes.html": "mine"}
    theirs["ops/log-copy.html"] = (tmp_path / "ops/log.html").read_text("utf-8")
    for name, text in theirs.items():
        (tmp_path / name).write_text(text, "utf-8")
    write_folder(tmp_path, build_site(results_saying("a", ["abs"])))
    files = written(tmp_path)
    assert "ops/abs.html" in files
    assert "ops/log.html" not in files
    assert {name: files[name] for name in theirs} == theirs


def test_somebody_elses_page_is_not_overwritten(results_saying, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UsageError, match=r"index\.html.*not overwritten"):
        write_folder(tmp_path, build_site(results_saying("a")))
    assert written(tmp_path) == {"index.html": "mine"}


@pytest.mark.parametrize(
    "odd", [None, 3, "text", [1], {"version": 1, "profiles": [{}], "inputs": []}]
)
def test_odd_free_form_parts_do_not_stop_the_report(results_saying, odd):
    results = results_saying("a")
    results.environment = {"date": odd, "backends": {"a": {"devices": odd, "versions": odd}}}
    results.cells[0].plot = results.cells[1].sweep = odd
    assert "ops/a.html" in build_site(results, results)


def test_an_op_counts_at_its_lowest_level_and_second_order_apart():
    (headline,) = headlines(
        results_of(
            cell("abs", "strict"),
            cell("abs", "correct", mode="masked"),
            cell("log", "strict"),
            cell("log", "failing", mode="second"),
            cell("log", "failing", kind="idiom"),
            cell("erf", None, not_run="no such op"),
        )
    )
    (native,) = headline.standings
    assert native.first_order.level == "correct"
    assert native.first_order.ops == {"strict": 1, "safe": 0, "correct": 1, "failing": 0}
    assert native.second_order.level == "failing"


def test_a_level_from_part_of_the_dtypes_or_modes_says_so_for_its_own_kind():
    whole = [
        dataclasses.replace(cell("abs", "safe", mode=m), dtype=d) for d in FORMATS for m in MODES
    ]
    (headline,) = headlines(results_of(*whole, cell("abs", "strict", kind="safe")))
    assert headline.notes[0] == "Safe ops ran only in float32; reverse."


def test_the_front_page_says_whether_cuda_ran_on_what_and_with_which_version():
    def front(*cells, **facts):
        page = build_site(results_of(cell("abs", "safe"), *cells, **facts))["index.html"]
        return " ".join(Tags(page).text.split())

    assert "CUDA not run: not asked for" in front()
    absent = cell("abs", None, device="cuda", not_run="no CUDA device")
    assert "CUDA not run: no CUDA device" in front(absent, devices={"cuda": "Model X"})
    text = front(
        cell("abs", "safe", device="cuda"), devices={"cuda": "Model X"}, versions={"cuda": "1"}
    )
    assert "CUDA ran on Model X" in text
    assert "CUDA cells ran on version 1." in text


def test_a_failing_sweep_lowers_the_level_of_a_cell_whose_samples_pass():
    sweep = {"inputs": 4_278_190_082, "whole": True, "by_mpmath": 7}
    results = results_of(
        cell("abs", "strict"), cell("abs", "failing", counts={"wrong": 1}, sweep=sweep)
    )
    site = build_site(results)
    assert "4,278,190,082 inputs: every float32" in Tags(site["ops/abs.html"]).text
    assert "native ops: 0/1 correct" in site["badges/torch.svg"]


def test_a_badge_is_marked_partial_unless_every_op_dtype_and_mode_was_asked_for():
    whole = [
        dataclasses.replace(cell(op, "correct", mode=mode), dtype=dtype)
        for op, dtype, mode in product(Catalogue().names(), FORMATS, MODES)
    ]

    def badge(cells, **options):
        (headline,) = headlines(dataclasses.replace(results_of(*cells), options=options))
        return badge_parts(headline)[1][0]

    count = len(Catalogue().names())
    assert badge(whole) == f"native ops: {count}/{count} correct"
    assert badge(whole[:1]) == "native ops: 1/1 correct (partial)"
    assert badge(whole[1:]).endswith("(partial)")
    assert badge([each for each in whole if each.op != "sinc"]).endswith("(partial)")
    assert badge(whole, sizes="ordinary").endswith("(partial)")


def test_with_no_cell_in_common_no_page_counts_regressions():
    site = build_site(results_of(cell("abs", "safe")), results_of(cell("exp", "safe")))
    for name in ("index.html", "changes.html"):
        text = Tags(site[name]).text.lower()
        assert "nothing was compared" in text and "0 regressed" not in text


def test_the_matrix_of_a_whole_catalogue_leaves_the_front_page_well_under_a_megabyte():
    implementations = product(["torch", "jax", "warp"], ["native", "safe", "idiom"])
    settings = product(DEVICES, FORMATS, MODES, [False, True])
    cells = [
        Cell("op", *names, *setting, LEVELS[i % 4], counts={OUTCOMES[i % 9]: i}, kind=names[1])
        for i, (names, setting) in enumerate(product(implementations, settings))
    ]
    one, two = (
        len(build_site(results_of(*more))["index.html"].encode())
        for more in (
            cells,
            cells + [dataclasses.replace(c, op="other", level="safe") for c in cells],
        )
    )
    assert one + 100 * (two - one) < 1_000_000


def test_a_line_that_reproducers_share_is_stored_once():
    findings = [Finding("wrong", {}, None, None, f"import torch\nprint({i})") for i in range(50)]
    page = build_site(results_of(cell("abs", "failing", *findings)))["ops/abs.html"]
    entries = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert entries.count("import torch") == 1
    assert "print(49)" in entries
