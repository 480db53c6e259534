"""The error that means "the call or its input is wrong", and help in wording it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause; commands exit with status 2."""


@contextmanager
def within(subject: str) -> Iterator[None]:
    """Prefix any complaint with the file, field or option that it concerns."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{subject}: {error}") from None


def unknown(what: str, name: str, choices: Iterable[str]) -> UsageError:
    """An error for a name that is not among the choices, pointing to the nearest one."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    shown = name if len(name) <= 60 else name[:57] + "..."
    nearest = get_close_matches(shown.lower(), by_lowercase, n=1, cutoff=0.0)
    hint = f" (did you mean {by_lowercase[nearest[0]]!r}?)" if nearest else ""
    return UsageError(f"unknown {what} {shown!r}{hint}")


def choose(what: str, name: str, choices: Iterable[str]) -> str:
    """The name itself, if it is one of the choices."""
    choices = list(choices)
    if name not in choices:
        raise unknown(what, name, choices)
    return name


def describe(error: BaseException) -> str:
    """Somebody else's exception, in one short line."""
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")[:400]
