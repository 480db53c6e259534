"""Proving that a private hook of a framework still fires.

A patch that a new release no longer reaches installs without complaint, and then gives wrong
answers. This lies among the safe ops since they need it too, and import nothing else of ours.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager


def prove(framework: str, probes: Mapping[str, Callable[[], object]]) -> None:
    """Each probe, named after what is hooked, uses its hook and tells whether that fired."""
    for name, probe in probes.items():
        try:
            has_fired = bool(probe())
        except Exception as error:
            raise _refusal(framework, f"the hook on {name} fails", error) from error
        if not has_fired:
            raise _refusal(framework, f"the hook on {name} does not fire")


class _Reached(BaseException):
    pass


def reaches(owner: object, name: str, use: Callable[[], object]) -> bool:
    """Whether a public call goes through this attribute. It is stopped there."""
    from unittest.mock import patch  # slow to import, and the safe ops do without

    def stop(*args: object, **kwargs: object) -> None:
        raise _Reached

    try:
        with patch.object(owner, name, stop):
            use()
    except _Reached:
        return True
    return False


@contextmanager
def reaching_into(framework: str) -> Iterator[None]:
    """For imports and patches of its private names."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise _refusal(framework, "a private name is gone", error) from error


def _refusal(framework: str, reason: str, cause: Exception | None = None) -> Exception:
    from gradharness.errors import Unsupported, describe

    version = getattr(sys.modules.get(framework), "__version__", "of this version")
    detail = f" ({describe(cause)})" if cause else ""
    return Unsupported(f"gradharness cannot work with {framework} {version}: {reason}{detail}")
