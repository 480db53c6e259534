"""Certifying a function from Python, in the caller's process."""

import re
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

from gradharness.diagnosis.attaching import unwatched
from gradharness.errors import UsageError, choose
from gradharness.options import Options
from gradharness.results.gate.gate import Conclusion
from gradharness.results.model import Results
from gradharness.run.executor import Executor
from gradharness.run.progress import progress_bar
from gradharness.run.runner import Like
from gradharness.run.selection import aimed_at, is_traced, traced_defaults

# But for `name`, each means what the option of that name means to `gradharness check`.
_OPTIONS = (
    *("backend", "dtype", "mode", "device", "compiled", "level", "seed", "examples", "params"),
    "sizes",
    *("where", "rtol", "atol", "baseline", "update_baseline", "strict_baseline", "out", "junit"),
    *("name", "like", "spaces", "wrt", "fixed", "truth"),
)


Spec = str | PathLike[str] | Callable[..., Any] | None


def check(function: Any, spec: Spec = None, **options: Any) -> Results:
    """Judge a function, and return the results.

    The spec is an op's name or a path. With `like=(x, y)`, one ordinary example of each argument,
    it is another function, or by default the function itself.

    Raises `UsageError` for a wrong call, and if no point could be judged.
    """
    return _certify(function, spec, options)[0]


def assert_conforms(function: Any, spec: Spec = None, **options: Any) -> Results:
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
    if not callable(function) or not (
        spec is None or callable(spec) or isinstance(spec, str | PathLike)
    ):
        raise UsageError("pass the function first, then the name or path of its spec")
    example, spaces = options.pop("like", None), options.pop("spaces", None) or {}
    if not (
        isinstance(spaces, Mapping) and all(isinstance(x, str) for x in (*spaces, *spaces.values()))
    ):
        raise UsageError('spaces must be a dict such as {"q": "unit"}')
    if is_traced(spec, has_example=example is not None, has_spaces=bool(spaces)):
        like = Like((example,) if isinstance(example, str) else example, spec, spaces)
        chosen = Options.given(**traced_defaults(options))
    else:
        like, chosen = None, aimed_at(spec, Options.given(**options))
    with (
        unwatched(),
        Executor(chosen, function, name=name, like=like) as executor,
        progress_bar() as progress,
    ):
        results = executor.run(progress=progress)
    return results, executor.gate.conclude(results)
