"""Which function a name in a baseline's cells stands for, since many functions may have one."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from gradharness.results.baseline.model import Row


def row_for(wanted: Row, owner: str, owners: Mapping[Row, str], folder: Path) -> Row:
    """The row that is the owner's already; else the wanted one if it is free, else a new one."""
    alike = {
        row: recorded
        for row, recorded in owners.items()
        if row[:2] == wanted[:2] and wanted.impl in (row.impl, row.impl.rpartition(".")[0])
    }
    own = [row for row, recorded in alike.items() if recorded == owner]
    moved = [row for row, recorded in alike.items() if _has_moved(recorded, owner, folder)]
    if found := own or (moved if len(moved) == 1 else []):
        return found[0]
    if wanted not in owners:
        return wanted
    return wanted._replace(impl=f"{wanted.impl}.{hashlib.sha256(owner.encode()).hexdigest()[:8]}")


def _has_moved(recorded: str, owner: str, folder: Path) -> bool:
    """Whether only the way from the baseline to the function's file has changed."""
    file = recorded.rpartition(":")[0]
    same = recorded.rpartition("/")[2] == owner.rpartition("/")[2]
    return same and not (folder / file).exists()
