"""The shipped suite as generated unittest cases."""

import re
import sys
import unittest
from collections.abc import Callable
from typing import Any, ClassVar

from gradharness.results.model import CellKey
from gradharness.suite.cases import Cases


class ConformanceCase(unittest.TestCase):
    """A subclass gets a test for each cell that its class keywords select.

    class TestGradients(ConformanceCase, backend="warp", baseline=HERE / "gradients.txt"):
        pass
    """

    _cases: ClassVar[Cases]
    _cells: ClassVar[dict[str, CellKey]] = {}  # by the name of their test

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__()
        if cls._cells and not settings:
            return
        for inherited in cls._cells:
            setattr(cls, inherited, None)
        cls._cases = Cases(settings)
        cls._cases.close()  # importing a test module must leave no process behind
        cls._cells = {"test_" + re.sub(r"\W", "_", cell.id): cell for cell in cls._cases.cells}
        for name, cell in cls._cells.items():
            setattr(cls, name, _test_of(cell, name))

    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)
        self._name = methodName
        # A loader makes instances of the tests that it selects, and of no others.
        if methodName in self._cells:
            self._cases.select(self._cells[methodName])

    def run(self, result: unittest.TestResult | None = None) -> unittest.TestResult | None:
        # unittest must know beforehand that a failure is expected, and only the verdict says so.
        if self._name in self._cells and not getattr(self, "__unittest_skip__", False):
            self.addClassCleanup(self._cases.close)
            if self._cases.case(self._cells[self._name]).status == "expected failure":
                test = getattr(self, self._name)
                setattr(self, self._name, unittest.expectedFailure(lambda: test()))
        return super().run(result)


def _test_of(cell: CellKey, name: str) -> Callable[[ConformanceCase], None]:
    def test(self: ConformanceCase) -> None:
        case = self._cases.case(cell)
        if case.remarks:
            print(case.remarks, file=sys.stderr)
        if case.status == "skipped":
            # unittest has no status for a run of skipped tests.
            self.assertTrue(self._cases.judges_anything(), f"nothing was judged: {case.headline}")
            self.skipTest(case.headline)
        if case.status != "passed":
            self.fail(f"{cell.id}: {case.headline}\n{case.details}")

    test.__name__ = name
    return test
