"""`pytest --gradharness-gradcheck`. Workers judge the calls, and the main process sums them up."""

# pytest 6 lacks the types that are named here.
from __future__ import annotations

import json
from collections.abc import Generator
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import quote

import msgspec
import pytest
from wrapt import register_post_import_hook

from gradharness import plugins
from gradharness.errors import UsageError
from gradharness.gradchecks import ledger
from gradharness.gradchecks.closing import conclude
from gradharness.gradchecks.swapping import swapped
from gradharness.options import Options
from gradharness.results.gate.gate import Conclusion, Gate
from gradharness.results.io import dumps
from gradharness.results.model import Results

_OPTIONS = ("baseline", "update_baseline", "strict_baseline", "out")


def as_op(test: str) -> str:
    """A test's id, without the spaces, hyphens and `#` that part a baseline's line."""
    return quote(test, safe="/:[]=,+", errors="backslashreplace").replace("-", "%2D")


class GradcheckPlugin:
    def __init__(self, config: pytest.Config) -> None:
        given = {name: config.getoption(f"gradharness_{name}") for name in _OPTIONS}
        for name in (name for name in ("baseline", "out") if given[name]):
            given[name] = config.invocation_params.dir / given[name]  # a test may change folder
        try:
            self._options = Options.given(**given)
            known = Gate(self._options).baseline
        except UsageError as error:
            raise pytest.UsageError(str(error).replace("--", "--gradharness-")) from None
        self._ledger = ledger.Ledger(known, self._options.update_baseline)
        self._calls: list[Results] = []
        self._conclusion: Conclusion | None = None
        self._undo = ExitStack()
        ledger.active.append(self._ledger)
        self._undo.callback(ledger.active.pop)
        for plugin in plugins.plugins().values():
            if plugin.gradchecks:  # a suite of JAX must not pay for importing torch
                theirs, ours = plugin.gradchecks
                register_post_import_hook(partial(self._swap, ours), theirs)

    def _swap(self, ours: str, module: Any) -> None:
        def stand_in(name: str, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return getattr(import_module(ours), name)(*args, **kwargs)

        for name in ("gradcheck", "gradgradcheck", "check_grads"):
            if hasattr(module, name) and self._ledger in ledger.active:
                self._undo.enter_context(swapped(getattr(module, name), partial(stand_in, name)))

    def pytest_unconfigure(self) -> None:
        self._undo.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._ledger.test = as_op(item.nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        """xdist carries a report's attributes to the main process."""
        report = (yield).get_result()
        report.gradharness_calls = [dumps(results) for results in self._ledger.calls]
        self._ledger.calls.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        texts = getattr(report, "gradharness_calls", ())
        self._calls += [msgspec.convert(json.loads(text), Results) for text in texts]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workerinput") or session.config.getoption("collectonly"):
            return
        try:
            self._conclusion = conclude(self._calls, self._options)
        except UsageError as error:
            self._conclusion = Conclusion(False, f"error: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.NO_TESTS_COLLECTED
        if not self._conclusion.conforms:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._conclusion:
            terminalreporter.section("gradharness")
            terminalreporter.write_line(self._conclusion.text)
