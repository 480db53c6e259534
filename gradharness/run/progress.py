"""A progress bar, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gradharness.results.model import CellKey


class Advance(NamedTuple):
    """Within the cells of one dtype, which end together."""

    done: int
    total: int
    key: CellKey


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, CellKey], None] | None]:
    """Gives a function of how much is done, out of how much, and the latest cell."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda done, total, key: bar.update(
            task, completed=done, total=total, description=f"{key.backend} {key.op} {key.dtype}"
        )
