"""Warp's native library and compiler write straight to the standard error descriptor."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile


@contextmanager
def captured_errors() -> Iterator[list[str]]:
    """The list holds the lines written meanwhile, once the block has ended."""
    lines: list[str] = []
    with TemporaryFile() as file:
        sys.stderr.flush()
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
            file.seek(0)
            lines += file.read().decode(errors="replace").splitlines(keepends=True)
