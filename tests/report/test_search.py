"""The search finds an op of the whole catalogue under the names that people know it by."""

import pytest

from gradharness.backends.registry import load
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.report.folder import write_folder
from gradharness.report.site import build_site
from gradharness.results.model import Cell, ImplementationNote, Results
from gradharness.run.notes import op_note

pytest.importorskip("torch")

pytestmark = pytest.mark.xdist_group("browser")

FOUND = {
    "torch.arccos": ["acos"],
    "jnp.arccos": ["acos"],
    "x.arcsinh()": ["asinh"],
    "F.softmax": ["softmax"],
    "F.cross_entropy(logits, labels)": ["cross_entropy"],
    "torch.nn.CrossEntropyLoss": ["cross_entropy"],
    "nn.BCEWithLogitsLoss": ["binary_cross_entropy_with_logits"],
    "nn.BCELoss": ["binary_cross_entropy"],
    "KLDivLoss": ["kl_div"],
    "NLLLoss": ["cross_entropy"],
    "LayerNorm": ["layer_norm"],
    "nn.LeakyReLU": ["leaky_relu"],
    "lax.igammac": ["gammaincc"],
    "torch.special.expit": ["sigmoid"],
    "sdpa": ["attention"],
    "nn.MultiheadAttention": ["attention"],
    "torch.no_such_thing": [],
}
AMONG = {
    "CrossEntropyLoss": "cross_entropy",
    "cross-entropy": "cross_entropy",
    "Layer Norm": "layer_norm",
    "torch.linalg.": "det",
    "torch.where": "entr",
}


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    """The real specs and torch's real tables, with made-up verdicts."""
    catalogue = Catalogue()
    results = Results(0, {}, [], ops={op: op_note(catalogue.get(op)) for op in catalogue.names()})
    for each in load("torch").implementations():
        names = each.op, "torch", each.name
        texts = each.source, each.preamble, each.why, each.mend
        results.implementations.append(ImplementationNote(*names, each.kind, *texts))
        results.cells.append(
            Cell(*names, "cpu", "float32", "reverse", False, "safe", kind=each.kind)
        )
    folder = tmp_path_factory.mktemp("search")
    write_folder(folder, build_site(results))
    return folder.as_uri()


def found(page, typed):
    page.get_by_label("Search").fill(typed)
    return sorted(page.locator(".op-row:visible .op").all_inner_texts())


def test_a_function_its_class_and_its_spelling_in_prose_find_the_op(site, page):
    page.goto(f"{site}/index.html")
    assert {typed: found(page, typed) for typed in FOUND} == FOUND
    assert [typed for typed, op in AMONG.items() if op not in found(page, typed)] == []


def test_the_box_and_what_it_finds_are_on_the_first_screen(site, page):
    page.goto(f"{site}/index.html")
    assert page.get_by_label("Search").bounding_box()["y"] < 300
    page.mouse.wheel(0, 3000)
    page.wait_for_function("() => scrollY > 0")
    found(page, "LayerNorm")
    assert 0 < page.locator(".op-row:visible").bounding_box()["y"] < page.viewport_size["height"]


@pytest.mark.slow
def test_a_search_from_another_page_leads_to_a_trap(site, page, follow):
    page.goto(f"{site}/ops/sinc.html")
    page.get_by_label("Find an op").fill("torch.where")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    follow(page.get_by_role("link", name="entr where"))
    assert "torch.where(x > 0" in page.locator(".trap:target").inner_text()


def test_the_page_of_entropy_links_to_the_trap_of_its_terms(site, page, follow):
    page.goto(f"{site}/ops/entropy.html")
    follow(page.get_by_role("link", name="entr where"))
    assert "safe.entr(safe.relu(x))" in page.locator(".trap:target").inner_text()
