"""Results as `report` and `diff` take them: files, or folders of files."""

from collections.abc import Sequence
from pathlib import Path

from gradharness.errors import UsageError
from gradharness.results.io import read_results
from gradharness.results.merge import merge
from gradharness.results.model import Results


def read_sources(sources: Sequence[Path]) -> Results:
    files = {file.resolve(): file for source in sources for file in _files(source)}
    runs = [read_results(file) for file in files.values()]
    return runs[0] if len(runs) == 1 else merge(runs)


def _files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = sorted(file for file in source.rglob("*.json") if file.is_file())
    if not files:
        raise UsageError(f"{source}: this folder holds no results (*.json)")
    return files
