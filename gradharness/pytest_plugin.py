"""The options of `pytest --pyargs gradharness.suite` and of `pytest --gradharness-gradcheck`.

Every pytest run loads this file, so it imports nothing of the harness.
"""

# pytest 6 lacks the types that are named here.
from __future__ import annotations

import pytest

# Names of test properties, which reach the main process under xdist too.
REMARKS = "gradharness_remarks"
NOT_RUN = "gradharness_not_run"
HAS_GRADIENT = "gradharness_has_gradient"  # of a cell that asks for one


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gradharness")

    def add(name: str, text: str, **settings: object) -> None:
        group.addoption(f"--gradharness-{name}", help=text, default=None, **settings)

    for name in ("backend", "op", "impl", "dtype", "mode", "device"):
        add(name, f"Only this {name}; repeatable.", action="append", metavar="NAME")
    add("specs", "A folder of more specs; repeatable.", action="append", metavar="DIR")
    add("compiled", "Run through the framework's compiler.", action="store_true")
    add("level", "The level to demand: strict, safe or correct.", metavar="LEVEL")
    add("seed", "The seed of the random search.", type=int, metavar="N")
    add("examples", "How many random points to try.", type=int, metavar="N")
    add("sizes", "Which inputs to judge: all, or ordinary.", metavar="SIZES")
    add("lengths", "Long vectors and matrices: few, all or none.", metavar="LENGTHS")
    add("timeout", "The limit for one call of an op.", type=float, metavar="SECONDS")
    add("baseline", "Known findings, which become expected failures.", metavar="FILE")
    add("strict-baseline", "Fail where an entry no longer occurs.", action="store_true")
    add("gradcheck", "Stand in for gradcheck, gradgradcheck and check_grads.", action="store_true")
    add("update-baseline", "With gradcheck: record the faults.", action="store_true")
    add("out", "With gradcheck: a folder that gets results.json.", metavar="DIR")


def pytest_configure(config: pytest.Config) -> None:
    # The host repository may name its own tests otherwise.
    if "gradharness.suite" in getattr(config, "args", ()):
        config.addinivalue_line("python_files", "test_cells.py")
        config.addinivalue_line("python_functions", "test_cell")
    if config.getoption("gradharness_gradcheck"):
        from gradharness.gradchecks.pytest_hooks import GradcheckPlugin

        config.pluginmanager.register(GradcheckPlugin(config))
    elif config.getoption("gradharness_update_baseline") or config.getoption("gradharness_out"):
        raise pytest.UsageError(
            "--gradharness-update-baseline and --gradharness-out need --gradharness-gradcheck"
        )


def pytest_sessionfinish(session: pytest.Session) -> None:
    """A run that judged no point, or no gradient, must not look like one that passed."""
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    if terminal is None or session.exitstatus:
        return
    kinds = ("passed", "xfailed", "skipped")
    reports = [report for kind in kinds for report in terminal.stats.get(kind, ())]
    tests = [dict(getattr(report, "user_properties", ())) for report in reports]
    gradients = [test[HAS_GRADIENT] for test in tests if HAS_GRADIENT in test]
    if tests and all(NOT_RUN in test for test in tests):
        problem = "no point was judged: every cell was skipped"
    elif gradients and not any(gradients):
        problem = "no gradient was judged: every cell of one was skipped"
    else:
        return
    terminal.write_line(f"\nerror: {problem} (-rs says why)")
    session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if not config.getoption("gradharness_baseline"):
        return
    remarks = [
        text
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "call"
        for name, text in report.user_properties
        if name == REMARKS
    ]
    if remarks:
        terminalreporter.section("gradharness baseline")
        terminalreporter.write_line("\n".join(sorted(remarks)))
