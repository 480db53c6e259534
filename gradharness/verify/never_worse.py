"""The rule that a safe op is right wherever the native op is. No baseline excuses a breach.

`python -m gradharness.verify.never_worse FOLDER` holds every results.json below a folder to it.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gradharness.results.io import read_results
from gradharness.results.model import Cell, CellKey
from gradharness.vocabulary import allows


class Breach(NamedTuple):
    cell: CellKey
    region: str
    points: int  # at least this many are right in the native op and not in the safe one


def breaches(cells: Iterable[Cell]) -> Iterator[Breach]:
    """Both ops get the same samples, and results count them by region."""
    by_key = {cell.key: cell for cell in cells if cell.level and not cell.sweep}
    for key, safe in by_key.items():
        native = by_key.get(key._replace(impl="native"))
        if safe.kind != "safe" or native is None:
            continue
        theirs = _faults(native, also="lost")
        for region, count in _faults(safe).items():
            if (excess := count - theirs[region] - theirs["all"]) > 0:
                yield Breach(key, region, excess)


def _faults(cell: Cell, also: str = "") -> Counter[str]:
    """Where the truth overflows, no answer is both finite and right."""
    counts: Counter[str] = Counter()
    for finding in cell.findings:
        if finding.outcome == also or not allows("safe", finding.outcome):
            counts[finding.region] += finding.count - finding.overflows
    return counts


def main(folder: Path) -> int:
    cells = [cell for path in folder.rglob("results.json") for cell in read_results(path).cells]
    found = list(breaches(cells))
    for breach in found:
        print(f"{breach.cell.id}: worse than native at {breach.points} points of {breach.region}")
    judged = sum(cell.kind == "safe" and bool(cell.level) for cell in cells)
    print(f"{len(found)} regions of {judged:,} safe cells are worse than the native op's")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
