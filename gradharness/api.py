"""Certifying a function from Python, in the caller's process."""

import re
from os import PathLike
from typing import Any

from gradharness.errors import UsageError, choose
from gradharness.gate.gate import Conclusion
from gradharness.options import Options
from gradharness.results.model import Results
from gradharness.run.executor import Executor
from gradharness.run.selection import aimed_at

# But for `name`, each means what the option of that name means to `gradharness check`.
_OPTIONS = (
    *("backend", "dtype", "mode", "device", "compiled", "level", "seed", "examples", "params"),
    "sizes",
    *("where", "rtol", "atol", "baseline", "update_baseline", "strict_baseline", "out", "junit"),
    "name",
)


def check(function: Any, spec: str | PathLike[str], **options: Any) -> Results:
    """Judge a function against a spec, given by name or path, and return the results.

    Raises `UsageError` for a wrong call, and if no point could be judged.
    """
    return _certify(function, spec, options)[0]


def assert_conforms(function: Any, spec: str | PathLike[str], **options: Any) -> Results:
    """Like `check`, but raise `AssertionError` with the findings where the command exits 1."""
    __tracebackhide__ = True
    results, conclusion = _certify(function, spec, options)
    if not conclusion.conforms:
        raise AssertionError(conclusion.text)
    return results


def _certify(function: Any, spec: Any, options: dict[str, Any]) -> tuple[Results, Conclusion]:
    for option in options:
        choose("option", option, _OPTIONS)
    name = options.pop("name", None)
    if name is not None and not (isinstance(name, str) and re.fullmatch(r"[\w.]{1,200}", name)):
        raise UsageError("name goes into cell ids, so use up to 200 letters, digits, _ and .")
    if not callable(function) or not isinstance(spec, str | PathLike):
        raise UsageError("pass the function first, then the name or path of its spec")
    with Executor(aimed_at(spec, Options.given(**options)), function, name=name) as executor:
        results = executor.run()
    return results, executor.gate.conclude(results)
