"""The error that means "the call or its input is wrong", and help in wording it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# Some are subclasses of what validation raises, and a framework's errors may derive from both.
_BUGS = (
    AttributeError,
    ImportError,
    LookupError,
    NameError,
    NotImplementedError,
    RecursionError,
    TypeError,
    ZeroDivisionError,
)


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause; commands exit with status 2."""


class Unsupported(UsageError):
    """A private hook does not work on this release of a framework."""


@contextmanager
def within(subject: str) -> Iterator[None]:
    """Prefix any complaint with the file, field or option that it concerns."""
    try:
        yield
    except UsageError as error:
        raise type(error)(f"{subject}: {error}") from None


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


def is_validation(error: BaseException) -> bool:
    """Whether code raises this on purpose, to reject its input. Any other exception is a bug.

    The frameworks' errors of linear algebra are a `ValueError` or a `RuntimeError`. A bare
    `Exception` counts too, as does a class that derives from nothing more specific.
    """
    if isinstance(error, _BUGS):
        return False
    if isinstance(error, ValueError | AssertionError | RuntimeError | ArithmeticError):
        return True
    nearest_builtin = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return nearest_builtin is Exception
