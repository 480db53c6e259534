"""The shipped suite: `pytest --pyargs gradharness.suite`."""

# pytest 6 lacks the types that are named here, and a stash.
from __future__ import annotations

from collections.abc import Iterator

import pytest

from gradharness.errors import UsageError
from gradharness.pytest_plugin import HAS_GRADIENT, NOT_RUN, REMARKS
from gradharness.results.model import CellKey
from gradharness.suite.cases import OPTIONS, Cases

_CASES: dict[pytest.Config, Cases] = {}


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    config = metafunc.config
    given = {name: config.getoption(f"gradharness_{name}", None) for name in OPTIONS}
    try:
        cases = Cases(given, shares_work=hasattr(config, "workerinput"))
    except UsageError as error:
        raise pytest.Collector.CollectError(f"error: {error}") from None
    _CASES[config] = cases
    config.add_cleanup(cases.close)
    metafunc.parametrize("cell", cases.cells, ids=[cell.id for cell in cases.cells])


@pytest.fixture(scope="module")
def cases(request: pytest.FixtureRequest) -> Iterator[Cases]:
    cases = _CASES[request.config]
    for item in request.session.items:
        if isinstance(item, pytest.Function) and item.function is test_cell:
            cell = item.callspec.params["cell"]
            assert isinstance(cell, CellKey)
            cases.select(cell)
    yield cases
    cases.close()


def test_cell(cell: CellKey, cases: Cases, request: pytest.FixtureRequest) -> None:
    case = cases.case(cell)
    if case.remarks:
        request.node.user_properties.append((REMARKS, case.remarks))
    if case.has_gradient is not None:
        request.node.user_properties.append((HAS_GRADIENT, case.has_gradient))
    if case.status == "failed":
        pytest.fail(f"{case.headline}\n{case.details}", pytrace=False)
    if case.status == "expected failure":
        pytest.xfail(case.headline)
    if case.status == "skipped":
        request.node.user_properties.append((NOT_RUN, True))
        pytest.skip(case.headline)
