"""How a run is watched. A child process learns it from its environment."""

import os
import sys
from contextlib import suppress
from enum import StrEnum

from gradharness.errors import UsageError

SECONDS = "GRADHARNESS_DIAGNOSIS_SECONDS"
GIBIBYTES = "GRADHARNESS_DIAGNOSIS_GIB"
_DEFAULT_SECONDS = 120


class StopRule(StrEnum):
    FIRST = "first"
    LASTING = "lasting"
    NEVER = "never"


def _positive(variable: str) -> float | None:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    with suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise UsageError(f"{variable} must be a number above 0, not {text!r}")


def seconds_allowed() -> float:
    return _positive(SECONDS) or _DEFAULT_SECONDS


def bytes_allowed() -> int:
    """By default, this rank's share of half the free memory."""
    if chosen := _positive(GIBIBYTES):
        return int(chosen * 2**30)
    import psutil

    ranks = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    return int(psutil.virtual_memory().available // (2 * ranks))


def check_limits() -> None:
    """Now, and not after hours of training."""
    _positive(SECONDS)
    _positive(GIBIBYTES)


def say(text: str) -> None:
    """In one write, so that the lines of several processes do not mix."""
    with suppress(OSError, ValueError, AttributeError):  # the script may have closed it
        sys.stderr.write(f"gradharness: {text}\n")
        sys.stderr.flush()
